//! Read, decide, write if nothing has changed since.
//!
//! Reads by key are strongly consistent. A commit is all or nothing, so after a
//! crash the table holds either every record of it or none. A commit whose
//! answer is lost may be tried again on what it wrote: rules are safe to repeat.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_dynamodb::{
    Client, Error,
    error::{ProvideErrorMetadata, SdkError},
    types::{AttributeValue, Delete, Put, TransactWriteItem},
};

use crate::{
    document,
    schema::{Collection, Key, Record},
};

type Item = HashMap<String, AttributeValue>;

#[derive(Clone)]
pub struct Records {
    client: Client,
    table: String,
}

/// A record, with what it was when read.
#[derive(Clone)]
pub struct Stored<T> {
    value: T,
    /// Versions are random, so a record that is deleted and made again is not mistaken for its old self.
    read: Option<(String, T)>,
}

/// One conditional write of a commit.
#[derive(Clone)]
pub struct Write {
    key: Key,
    expected: Option<String>,
    /// `None` deletes.
    item: Option<Item>,
}

/// Counts the tries of one read-and-commit loop.
#[derive(Default)]
pub struct Attempts(u32);

pub struct Listing<'a> {
    pub collection: Collection,
    /// The `next` of the page before.
    pub after: Option<&'a str>,
    pub limit: i32,
    pub newest_first: bool,
}

fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

impl Key {
    fn item(&self) -> Item {
        Item::from([("pk".to_owned(), text(&self.partition)), ("sk".to_owned(), text(&self.sort))])
    }
}

impl<T: Record> Stored<T> {
    /// A record that the table must not yet hold.
    pub fn new(value: T) -> Self {
        Self { value, read: None }
    }

    fn decode(item: &Item) -> Result<Self> {
        let field = |name: &str| {
            item.get(name)
                .and_then(|value| value.as_s().ok())
                .with_context(|| format!("an item has no `{name}`"))
        };
        let value: T = document::decode(field("body")?.as_bytes())?;
        Ok(Self { read: Some((field("version")?.clone(), value.clone())), value })
    }

    pub fn into_inner(self) -> T {
        self.value
    }

    /// The write that saves what has changed, if anything has.
    pub fn write(&self) -> Result<Option<Write>> {
        if self.value.is_vacant() {
            return Ok(self.delete());
        }
        if self.read.as_ref().is_some_and(|(_, before)| *before == self.value) {
            return Ok(None);
        }
        let key = self.value.key();
        let mut item = key.item();
        item.insert("version".to_owned(), text(format!("{:032x}", rand::random::<u128>())));
        item.insert("body".to_owned(), text(document::encode(&self.value)?));
        item.extend(
            self.value
                .indexes()
                .into_iter()
                .filter_map(|collection| collection.index)
                .map(|(name, value)| (name.to_owned(), text(value))),
        );
        item.extend(
            self.value
                .expires()
                .map(|time| ("expires".to_owned(), AttributeValue::N(time.0.as_second().to_string()))),
        );
        Ok(Some(Write {
            key,
            expected: self.read.as_ref().map(|(version, _)| version.clone()),
            item: Some(item),
        }))
    }

    pub fn delete(&self) -> Option<Write> {
        self.read.as_ref().map(|(version, _)| Write {
            key: self.value.key(),
            expected: Some(version.clone()),
            item: None,
        })
    }
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Stored<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl Write {
    fn condition(&self) -> (&'static str, Option<Item>) {
        match &self.expected {
            Some(version) => ("version = :read", Some(Item::from([(":read".to_owned(), text(version))]))),
            None => ("attribute_not_exists(pk)", None),
        }
    }

    fn into_transaction(self, table: &str) -> Result<TransactWriteItem> {
        let (condition, values) = self.condition();
        let entry = TransactWriteItem::builder();
        let entry = match self.item {
            Some(item) => {
                let put = Put::builder().table_name(table).set_item(Some(item));
                entry.put(
                    put.condition_expression(condition).set_expression_attribute_values(values).build()?,
                )
            }
            None => {
                let delete = Delete::builder().table_name(table).set_key(Some(self.key.item()));
                entry.delete(
                    delete.condition_expression(condition).set_expression_attribute_values(values).build()?,
                )
            }
        };
        Ok(entry.build())
    }
}

impl Records {
    pub fn new(config: &SdkConfig, table: String) -> Self {
        Self { client: Client::new(config), table }
    }

    pub async fn get<T: Record>(&self, key: Key) -> Result<Option<Stored<T>>> {
        let request =
            self.client.get_item().table_name(&self.table).set_key(Some(key.item())).consistent_read(true);
        request.send().await.context("reading a record")?.item.as_ref().map(Stored::decode).transpose()
    }

    /// Whether the item is kept from these credentials. A VPC with no way to DynamoDB keeps it from them too.
    pub async fn refuses(&self, key: Key) -> Result<bool> {
        match self.client.get_item().table_name(&self.table).set_key(Some(key.item())).send().await {
            Err(error) if error.code() == Some("AccessDeniedException") => Ok(true),
            Err(SdkError::DispatchFailure(failure)) if failure.is_timeout() => Ok(true),
            answer => answer.map(|_| false).context("reading a record"),
        }
    }

    /// Makes `value` the record of its key, whatever was there.
    pub async fn replace<T: Record>(&self, value: T) -> Result<()> {
        let replace = |record: &mut T| {
            *record = value.clone();
            Ok(())
        };
        self.change(value.clone(), replace).await.map(drop)
    }

    /// The stored record that has the key of `blank`, or else `blank`.
    pub async fn get_or<T: Record>(&self, blank: T) -> Result<Stored<T>> {
        Ok(self.get(blank.key()).await?.unwrap_or(Stored::new(blank)))
    }

    /// Returns false, after a pause, if another writer came first: read again and decide again.
    pub async fn commit(&self, writes: Vec<Option<Write>>, attempts: &mut Attempts) -> Result<bool> {
        match self.send(writes.into_iter().flatten().collect()).await {
            Ok(()) => return Ok(true),
            Err(error) if error.downcast_ref().is_some_and(is_contention) => {}
            Err(error) => return Err(error.context("writing records")),
        }
        attempts.0 += 1;
        ensure!(attempts.0 < 40, "a record kept changing while it was being written");
        let ceiling = 10 << attempts.0.min(6);
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..ceiling))).await;
        Ok(false)
    }

    async fn send(&self, mut writes: Vec<Write>) -> Result<()> {
        if let [write @ Write { item: Some(_), .. }] = writes.as_mut_slice() {
            let (condition, values) = write.condition();
            let put = self.client.put_item().table_name(&self.table).set_item(write.item.take());
            put.condition_expression(condition)
                .set_expression_attribute_values(values)
                .send()
                .await
                .map_err(Error::from)?;
        } else if !writes.is_empty() {
            let items =
                writes.into_iter().map(|write| write.into_transaction(&self.table)).collect::<Result<_>>()?;
            self.client
                .transact_write_items()
                .set_transact_items(Some(items))
                .send()
                .await
                .map_err(Error::from)?;
        }
        Ok(())
    }

    /// Adds a record under a key that is its alone, so that finding it there already means that this has been done.
    pub async fn append<T: Record>(&self, value: T) -> Result<()> {
        let mut attempts = Attempts::default();
        while !self.commit(vec![Stored::new(value.clone()).write()?], &mut attempts).await?
            && self.get::<T>(value.key()).await?.is_none()
        {}
        Ok(())
    }

    /// Changes the record that has the key of `blank`, starting from `blank` if there is none.
    pub async fn change<T: Record, R>(
        &self,
        blank: T,
        change: impl Fn(&mut T) -> Result<R>,
    ) -> Result<(T, R)> {
        let mut attempts = Attempts::default();
        loop {
            let mut record = self.get_or(blank.clone()).await?;
            let result = change(&mut record)?;
            if self.commit(vec![record.write()?], &mut attempts).await? {
                return Ok((record.into_inner(), result));
            }
        }
    }

    /// A page may be short, or even empty, and still have a next.
    pub async fn page<T: Record>(&self, listing: Listing<'_>) -> Result<(Vec<T>, Option<String>)> {
        let Listing { collection: Collection { index, partition }, after, limit, newest_first } = listing;
        let (attribute, value) = index.clone().unwrap_or(("pk", partition.clone()));
        let start = after.map(|sort| {
            let mut start = Key { partition, sort: sort.to_owned() }.item();
            start.insert(attribute.to_owned(), text(&value));
            start
        });
        let page = (self.client.query().table_name(&self.table))
            .set_index_name(index.as_ref().map(|(name, _)| (*name).to_owned()))
            .consistent_read(index.is_none())
            .key_condition_expression(format!("{attribute} = :shelf"))
            .expression_attribute_values(":shelf", text(value))
            .set_exclusive_start_key(start)
            .scan_index_forward(!newest_first)
            .limit(limit)
            .send()
            .await
            .context("listing records")?;
        let next = page.last_evaluated_key().and_then(|key| key.get("sk")?.as_s().ok()).cloned();
        Ok((page.items().iter().map(|item| Ok(Stored::decode(item)?.value)).collect::<Result<_>>()?, next))
    }

    /// The first records of a partition whose keys sort before `end`.
    pub async fn before<T: Record>(
        &self,
        collection: Collection,
        end: String,
        limit: i32,
    ) -> Result<Vec<Stored<T>>> {
        let page = (self.client.query().table_name(&self.table).consistent_read(true).limit(limit))
            .key_condition_expression("pk = :shelf AND sk < :end")
            .expression_attribute_values(":shelf", text(collection.partition))
            .expression_attribute_values(":end", text(end))
            .send()
            .await
            .context("listing records")?;
        page.items().iter().map(Stored::decode).collect()
    }

    pub async fn all<T: Record>(&self, collection: Collection) -> Result<Vec<T>> {
        let (mut records, mut after) = (Vec::new(), None);
        loop {
            let (page, next) = self
                .page(Listing {
                    collection: collection.clone(),
                    after: after.as_deref(),
                    limit: 500,
                    newest_first: false,
                })
                .await?;
            records.extend(page);
            after = next;
            if after.is_none() {
                return Ok(records);
            }
        }
    }
}

/// The SDK retries none of these, not even a throttled transaction.
fn is_contention(error: &Error) -> bool {
    const PASSING: [&str; 5] = [
        "None",
        "ConditionalCheckFailed",
        "TransactionConflict",
        "ThrottlingError",
        "ProvisionedThroughputExceeded",
    ];
    match error {
        Error::ConditionalCheckFailedException(_)
        | Error::TransactionConflictException(_)
        | Error::TransactionInProgressException(_) => true,
        Error::TransactionCanceledException(cancelled) => cancelled
            .cancellation_reasons()
            .iter()
            .all(|reason| PASSING.contains(&reason.code().unwrap_or("None"))),
        _ => false,
    }
}
