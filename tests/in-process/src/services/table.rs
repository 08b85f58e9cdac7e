//! DynamoDB. Its indexes never lag, and nothing expires.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::Unavailable;
use plangate_store::{
    ports::{Condition, Item, Page, Query, Table, Write},
    schema::Key,
};

use super::{Client, Service, refusal};
use crate::{faults::Acknowledgement, template::Access};

const DYNAMODB: Service = ("dynamodb", "DynamoDB");
const ITEM_BYTES: usize = 400 << 10;
const PAGE_BYTES: usize = 1 << 20;
const MOST_WRITES: usize = 100;

/// A page that is full has a next, even if nothing follows it.
fn page<'a>(found: impl Iterator<Item = &'a Item>, limit: usize) -> Page {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for item in found {
        items.push(item.clone());
        bytes += item.body.len();
        if items.len() == limit || bytes >= PAGE_BYTES {
            return Page {
                items,
                next: Some(item.key.clone()),
            };
        }
    }
    Page { items, next: None }
}

fn is_valid(writes: &[Write]) -> bool {
    let keys: BTreeSet<&Key> = writes.iter().map(|write| &write.key).collect();
    let mut items = writes.iter().filter_map(|write| write.item.as_ref());
    keys.len() == writes.len()
        && writes.len() <= MOST_WRITES
        && items.all(|item| item.body.len() < ITEM_BYTES)
}

#[async_trait]
impl Table for Client {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let account = self.reach(DYNAMODB, "GetItem", &key.to_string()).await?;
        self.authorize(
            DYNAMODB,
            Access::to_table("dynamodb:GetItem", [key.partition.clone()]),
        )?;
        Ok(account.state().data.items.get(key).cloned())
    }

    async fn query(&self, query: Query<'_>) -> Result<Page> {
        let (index, partition) = (&query.collection.index, &query.collection.partition);
        let account = self.reach(DYNAMODB, "Query", partition).await?;
        let access = match index {
            Some((name, _)) => Access::to_index(name),
            None => Access::to_table("dynamodb:Query", [partition.clone()]),
        };
        self.authorize(DYNAMODB, access)?;

        let is_wanted = |item: &&Item| {
            let sort = item.key.sort.as_str();
            let is_past = |after: &str| {
                if query.descending {
                    sort < after
                } else {
                    sort > after
                }
            };
            index
                .as_ref()
                .is_none_or(|(name, value)| item.indexes.get(name) == Some(value))
                && query.after.is_none_or(is_past)
                && query.below.is_none_or(|end| sort < end)
        };
        let start_of = |partition: String| Key {
            partition,
            sort: String::new(),
        };
        let state = account.state();
        let of_partition = state
            .data
            .items
            .range(start_of(partition.clone())..start_of(format!("{partition}\0")));
        let found = of_partition.map(|(_, item)| item).filter(is_wanted);
        let limit = query.limit.try_into()?;
        Ok(if query.descending {
            page(found.rev(), limit)
        } else {
            page(found, limit)
        })
    }

    async fn write(&self, writes: Vec<Write>) -> Result<bool> {
        let action = |write: &Write| {
            if write.item.is_some() {
                "dynamodb:PutItem"
            } else {
                "dynamodb:DeleteItem"
            }
        };
        let operation = match &writes[..] {
            [] => return Ok(true),
            [only] => action(only).trim_start_matches("dynamodb:"),
            _ => "TransactWriteItems",
        };
        let keys = Vec::from_iter(writes.iter().map(|write| write.key.to_string()));
        let account = self.reach(DYNAMODB, operation, &keys.join(", ")).await?;
        for action in BTreeSet::from_iter(writes.iter().map(action)) {
            let partitions = writes.iter().map(|write| write.key.partition.clone());
            self.authorize(DYNAMODB, Access::to_table(action, partitions))?;
        }
        if !is_valid(&writes) {
            return Err(refusal(DYNAMODB, 400, "ValidationException"));
        }
        {
            let items = &mut account.state().data.items;
            let holds = |write: &Write| match (&write.condition, items.get(&write.key)) {
                (Condition::None, _) => true,
                (Condition::Absent, stored) => stored.is_none(),
                (Condition::HasVersion(read), stored) => {
                    stored.is_some_and(|item| item.version == *read)
                }
            };
            if !writes.iter().all(holds) {
                return Ok(false);
            }
            for Write { key, item, .. } in &writes {
                match item {
                    Some(item) => items.insert(key.clone(), item.clone()),
                    None => items.remove(key),
                };
            }
        }
        match account.faults.written(&writes) {
            Acknowledgement::Given => Ok(true),
            Acknowledgement::Lost => Err(Unavailable::new(DYNAMODB.1, None).into()),
            Acknowledgement::LostAndTriedAgain => Ok(false),
        }
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Page> {
        let account = self.reach(DYNAMODB, "Scan", "").await?;
        self.authorize(DYNAMODB, Access::to_table("dynamodb:Scan", []))?;
        let state = account.state();
        let items = state.data.items.values();
        Ok(page(
            items.filter(|item| after.is_none_or(|after| item.key > *after)),
            usize::MAX,
        ))
    }
}
