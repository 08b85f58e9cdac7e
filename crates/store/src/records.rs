//! Read, decide, write if nothing has changed since.
//!
//! Reads by key are strongly consistent. A commit is all or nothing, so after a
//! crash the table holds either every record of it or none. A commit whose
//! answer is lost may be tried again on what it wrote: rules are safe to repeat.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use backon::{BackoffBuilder, ExponentialBuilder};
use plangate_aws::{Unavailable, Unreachable, cause};

use crate::{
    aws::DynamoDb,
    document,
    ports::{Item, Page, Query, Table, Write},
    schema::{Collection, Key, Record},
    stored::Stored,
};

#[derive(Clone)]
pub struct Records {
    pub(crate) table: Arc<dyn Table>,
    /// The sort keys of the messages that have been put in the outbox through it, and not yet asked for.
    new_messages: Arc<Mutex<BTreeSet<String>>>,
}

/// Counts the tries of one read-and-commit loop.
#[derive(Default)]
pub struct Attempts(pub u32);

pub struct Listing<'a> {
    pub collection: Collection,
    /// The `next` of the page before.
    pub after: Option<&'a str>,
    pub limit: i32,
    pub newest_first: bool,
}

impl Records {
    pub fn new(table: Arc<dyn Table>) -> Self {
        Self {
            table,
            new_messages: Arc::default(),
        }
    }

    pub fn in_dynamodb(config: &SdkConfig, table: String) -> Self {
        Self::new(Arc::new(DynamoDb::new(config, table)))
    }

    /// The sort keys of the messages that this process has written since it last asked.
    pub fn take_new_messages(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.new_messages())
    }

    fn new_messages(&self) -> MutexGuard<'_, BTreeSet<String>> {
        (self.new_messages.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn get<T: Record>(&self, key: Key) -> Result<Option<Stored<T>>> {
        self.get_item(key).await?.map(Stored::decode).transpose()
    }

    pub(crate) async fn get_item(&self, key: Key) -> Result<Option<Item>> {
        self.table.get(&key).await.context("reading a record")
    }

    /// Whether the item is kept from these credentials. A VPC with no way to DynamoDB keeps it from them too.
    pub async fn refuses(&self, key: Key) -> Result<bool> {
        match self.get_item(key).await {
            Err(error) if cause(&error) == Some("AccessDeniedException") => Ok(true),
            Err(error) if error.is::<Unreachable>() => Ok(true),
            answer => answer.map(|_| false),
        }
    }

    /// Makes `value` the record of its key, whatever was there. It is for a restore, which has no running stack.
    pub async fn replace<T: Record>(&self, value: T) -> Result<()> {
        let write = Write::of(&value, None)?.map(Write::whatever_is_there);
        let mut attempts = Attempts::default();
        while !self
            .commit(Vec::from_iter(write.clone()), &mut attempts)
            .await?
        {}
        Ok(())
    }

    /// The stored record that has the key of `blank`, or else `blank`.
    pub async fn get_or<T: Record>(&self, blank: T) -> Result<Stored<T>> {
        Ok(self.get(blank.key()).await?.unwrap_or(Stored::new(blank)))
    }

    /// Returns false, after a pause, if another writer came first: read again and decide again.
    pub async fn commit(&self, writes: Vec<Write>, attempts: &mut Attempts) -> Result<bool> {
        let messages: Vec<String> = writes.iter().filter_map(Write::message).collect();
        if self.table.write(writes).await.context("writing records")? {
            self.new_messages().extend(messages);
            return Ok(true);
        }
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(5))
            .with_max_delay(Duration::from_millis(400))
            .with_max_times(40)
            .with_jitter();
        let contended = || Unavailable::new("DynamoDB", Some("TransactionConflict"));
        tokio::time::sleep(
            pauses
                .build()
                .nth(attempts.0 as usize)
                .ok_or_else(contended)?,
        )
        .await;
        attempts.0 += 1;
        Ok(false)
    }

    /// A page may be short, or even empty, and still have a next.
    pub async fn page<T: Record>(&self, listing: Listing<'_>) -> Result<(Vec<T>, Option<String>)> {
        let query = Query {
            collection: &listing.collection,
            after: listing.after,
            below: None,
            limit: listing.limit,
            descending: listing.newest_first,
        };
        let Page { items, next } = self.query(query).await?;
        Ok((decode_all(&items)?, next.map(Key::into_cursor)))
    }

    async fn query(&self, query: Query<'_>) -> Result<Page> {
        self.table.query(query).await.context("listing records")
    }

    /// The first records of a partition whose keys sort before `end`.
    pub async fn before<T: Record>(
        &self,
        collection: Collection,
        end: String,
        limit: i32,
    ) -> Result<Vec<Stored<T>>> {
        let query = Query {
            collection: &collection,
            after: None,
            below: Some(&end),
            limit,
            descending: false,
        };
        self.query(query)
            .await?
            .items
            .into_iter()
            .map(Stored::decode)
            .collect()
    }

    pub async fn all<T: Record>(&self, collection: Collection) -> Result<Vec<T>> {
        decode_all(&self.all_items(collection, None).await?)
    }

    /// The records of a collection that come after the one with `key`, whether or not that exists.
    pub async fn all_after<T: Record>(&self, collection: Collection, key: Key) -> Result<Vec<T>> {
        decode_all(&self.all_items(collection, Some(key)).await?)
    }

    /// The records whose keys come after `first`, up to and with `last`.
    pub async fn range<T: Record>(
        &self,
        collection: Collection,
        first: Key,
        last: Key,
    ) -> Result<Vec<Stored<T>>> {
        // No key has a space, and all that it may have sorts after one.
        let end = format!("{} ", last.sort);
        let items = self
            .items_between(collection, Some(first), Some(&end))
            .await?;
        items.into_iter().map(Stored::decode).collect()
    }

    pub(crate) async fn all_items(
        &self,
        collection: Collection,
        after: Option<Key>,
    ) -> Result<Vec<Item>> {
        self.items_between(collection, after, None).await
    }

    async fn items_between(
        &self,
        collection: Collection,
        mut after: Option<Key>,
        below: Option<&str>,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            let query = Query {
                collection: &collection,
                after: after.as_ref().map(|key| key.sort.as_str()),
                below,
                limit: 2000,
                descending: false,
            };
            let page = self.query(query).await?;
            items.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(items);
            }
        }
    }
}

fn decode_all<T: Record>(items: &[Item]) -> Result<Vec<T>> {
    items
        .iter()
        .map(|item| document::decode(item.body.as_bytes()))
        .collect()
}
