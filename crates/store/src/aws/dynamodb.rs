//! The table in DynamoDB.

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::SdkConfig;
use plangate_aws::{Client, Refusal, Service, cause, idempotency_token};
use serde_json::{Value, json};

use crate::{
    ports::{Condition, INDEXES, Item, Page, Query, Table, Write},
    schema::Key,
};

pub struct DynamoDb {
    client: Client,
    table: String,
}

impl DynamoDb {
    pub fn new(config: &SdkConfig, table: String) -> Self {
        Self {
            client: Client::new(Service::DYNAMODB, config),
            table,
        }
    }

    /// `Put` or `Delete`, with its input.
    fn action(&self, write: Write) -> (&'static str, Value) {
        let mut input = json!({"TableName": self.table});
        match write.condition {
            Condition::Absent => input["ConditionExpression"] = "attribute_not_exists(pk)".into(),
            Condition::HasVersion(version) => {
                input["ConditionExpression"] = "version = :read".into();
                input["ExpressionAttributeValues"] = json!({":read": {"S": version}});
            }
            Condition::None => {}
        }
        match write.item {
            Some(item) => {
                input["Item"] = attributes(item);
                ("Put", input)
            }
            None => {
                input["Key"] = key_attributes(&write.key);
                ("Delete", input)
            }
        }
    }

    async fn page(&self, operation: &str, input: Value) -> Result<Page> {
        let answer: Value = self.client.call(operation, input).await?;
        let items = answer["Items"].as_array().into_iter().flatten();
        Ok(Page {
            items: items.map(item).collect::<Result<_>>()?,
            next: present(&answer["LastEvaluatedKey"]).map(key).transpose()?,
        })
    }
}

#[async_trait]
impl Table for DynamoDb {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let input =
            json!({"TableName": self.table, "Key": key_attributes(key), "ConsistentRead": true});
        let answer: Value = self.client.call("GetItem", input).await?;
        present(&answer["Item"]).map(item).transpose()
    }

    async fn query(&self, query: Query<'_>) -> Result<Page> {
        let (index, partition) = (&query.collection.index, &query.collection.partition);
        let (attribute, value) = index
            .as_ref()
            .map_or(("pk", partition), |(name, value)| (name, value));
        let mut condition = format!("{attribute} = :partition");
        let mut values = json!({":partition": {"S": value}});
        if let Some(end) = query.below {
            condition += " AND sk < :end";
            values[":end"] = json!({"S": end});
        }
        let start = query.after.map(
            |sort| json!({"pk": {"S": partition}, "sk": {"S": sort}, attribute: {"S": value}}),
        );
        let input = json!({
            "TableName": self.table,
            "IndexName": index.as_ref().map(|(name, _)| name),
            "ConsistentRead": index.is_none(),
            "KeyConditionExpression": condition,
            "ExpressionAttributeValues": values,
            "ExclusiveStartKey": start,
            "ScanIndexForward": !query.descending,
            "Limit": query.limit,
        });
        self.page("Query", input).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<bool> {
        let mut actions: Vec<_> = writes.into_iter().map(|write| self.action(write)).collect();
        // A transaction costs twice as much, so one write goes without.
        let (operation, input) = match actions.as_mut_slice() {
            [] => return Ok(true),
            [(action, input)] => (format!("{action}Item"), input.take()),
            _ => {
                let items: Value = actions
                    .into_iter()
                    .map(|(action, input)| json!({action: input}))
                    .collect();
                let input =
                    json!({"TransactItems": items, "ClientRequestToken": idempotency_token()});
                ("TransactWriteItems".to_owned(), input)
            }
        };
        match self.client.call::<Value>(&operation, input).await {
            Err(error) if is_contention(&error) => Ok(false),
            written => written.map(|_| true),
        }
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Page> {
        let input = json!({"TableName": self.table, "ConsistentRead": true, "ExclusiveStartKey": after.map(key_attributes)});
        self.page("Scan", input).await
    }
}

/// The SDK's runtime does not retry a cancelled transaction, not even a throttled one.
fn is_contention(error: &anyhow::Error) -> bool {
    const PASSING: [&str; 5] = [
        "None",
        "ConditionalCheckFailed",
        "TransactionConflict",
        "ThrottlingError",
        "ProvisionedThroughputExceeded",
    ];
    let will_pass = |Refusal { body, .. }: &Refusal| {
        let mut reasons = body["CancellationReasons"].as_array().into_iter().flatten();
        reasons.all(|reason| PASSING.contains(&reason["Code"].as_str().unwrap_or("None")))
    };
    match cause(error) {
        Some(
            "ConditionalCheckFailedException"
            | "TransactionConflictException"
            | "TransactionInProgressException",
        ) => true,
        Some("TransactionCanceledException") => error.downcast_ref().is_some_and(will_pass),
        _ => false,
    }
}

fn key_attributes(key: &Key) -> Value {
    json!({"pk": {"S": key.partition}, "sk": {"S": key.sort}})
}

fn attributes(item: Item) -> Value {
    let mut attributes = key_attributes(&item.key);
    let own = [("version", item.version), ("body", item.body)];
    for (name, text) in own.into_iter().chain(item.indexes) {
        attributes[name]["S"] = text.into();
    }
    if let Some(second) = item.expires {
        attributes["expires"]["N"] = second.to_string().into();
    }
    attributes
}

/// DynamoDB may give an empty map for what is not there.
fn present(attributes: &Value) -> Option<&Value> {
    Some(attributes).filter(|attributes| attributes.get("pk").is_some())
}

fn text(attributes: &Value, name: &str) -> Result<String> {
    let text = attributes[name]["S"].as_str();
    text.map(str::to_owned)
        .with_context(|| format!("an item has no `{name}`"))
}

fn key(attributes: &Value) -> Result<Key> {
    Ok(Key {
        partition: text(attributes, "pk")?,
        sort: text(attributes, "sk")?,
    })
}

fn item(attributes: &Value) -> Result<Item> {
    let listed = |index: &'static str| Some((index, attributes[index]["S"].as_str()?.to_owned()));
    Ok(Item {
        key: key(attributes)?,
        version: text(attributes, "version")?,
        body: text(attributes, "body")?,
        indexes: INDEXES.into_iter().filter_map(listed).collect(),
        expires: attributes["expires"]["N"]
            .as_str()
            .map(str::parse)
            .transpose()?,
    })
}
