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
use aws_sdk_dynamodb::{
    Client, Error,
    error::{ProvideErrorMetadata, SdkError},
};
use backon::{BackoffBuilder, ExponentialBuilder};
use plangate_run::commit::Versioned;

use crate::{
    document,
    schema::{Collection, Key, Record},
    stored::{self, Stored, Write, text},
    unavailable::{ServiceResult, Unavailable},
};

#[derive(Clone)]
pub struct Records {
    pub(crate) client: Client,
    pub(crate) table: String,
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
    pub fn new(config: &SdkConfig, table: String) -> Self {
        Self {
            client: Client::new(config),
            table,
            new_messages: Arc::default(),
        }
    }

    /// The sort keys of the messages that this process has written since it last asked.
    pub fn take_new_messages(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.new_messages())
    }

    fn new_messages(&self) -> MutexGuard<'_, BTreeSet<String>> {
        (self.new_messages.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn get<T: Record>(&self, key: Key) -> Result<Option<Stored<T>>> {
        self.get_body(key).await?.map(Stored::decode).transpose()
    }

    pub(crate) async fn get_body(&self, key: Key) -> Result<Option<Versioned<String>>> {
        let request = self
            .client
            .get_item()
            .table_name(&self.table)
            .set_key(Some(key.item()))
            .consistent_read(true);
        request
            .send()
            .await
            .blame("DynamoDB")
            .context("reading a record")?
            .item
            .as_ref()
            .map(stored::body)
            .transpose()
    }

    /// Whether the item is kept from these credentials. A VPC with no way to DynamoDB keeps it from them too.
    pub async fn refuses(&self, key: Key) -> Result<bool> {
        match self
            .client
            .get_item()
            .table_name(&self.table)
            .set_key(Some(key.item()))
            .send()
            .await
        {
            Err(error) if error.code() == Some("AccessDeniedException") => Ok(true),
            Err(SdkError::DispatchFailure(failure)) if failure.is_timeout() => Ok(true),
            answer => answer
                .blame("DynamoDB")
                .map(|_| false)
                .context("reading a record"),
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
    pub async fn commit(
        &self,
        writes: Vec<Option<Write>>,
        attempts: &mut Attempts,
    ) -> Result<bool> {
        let writes: Vec<Write> = writes.into_iter().flatten().collect();
        let messages: Vec<String> = writes.iter().filter_map(Write::message).collect();
        match self.send(writes).await {
            Ok(()) => {
                self.new_messages().extend(messages);
                return Ok(true);
            }
            Err(error) if error.downcast_ref().is_some_and(is_contention) => {}
            Err(error) => {
                let unavailable = Unavailable::new(
                    "DynamoDB",
                    error.downcast_ref::<Error>().and_then(Error::code),
                );
                return Err(error.context(unavailable).context("writing records"));
            }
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

    /// A transaction costs twice as much, so one write goes without.
    async fn send(&self, mut writes: Vec<Write>) -> Result<()> {
        if let [write @ Write { item: Some(_), .. }] = writes.as_mut_slice() {
            let (condition, values) = write.condition();
            let put = self
                .client
                .put_item()
                .table_name(&self.table)
                .set_item(write.item.take());
            put.set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .send()
                .await
                .map_err(Error::from)?;
        } else if let [write] = writes.as_slice() {
            let (condition, values) = write.condition();
            let delete = self.client.delete_item().table_name(&self.table);
            (delete.set_key(Some(write.key.item())))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .send()
                .await
                .map_err(Error::from)?;
        } else if !writes.is_empty() {
            let items = writes
                .into_iter()
                .map(|write| write.into_transaction(&self.table))
                .collect::<Result<_>>()?;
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
        while !self
            .commit(vec![Stored::new(value.clone()).write()?], &mut attempts)
            .await?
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
        let (bodies, next) = self.page_of_bodies(listing).await?;
        Ok((decode_all(&bodies)?, next))
    }

    async fn page_of_bodies(&self, listing: Listing<'_>) -> Result<(Vec<String>, Option<String>)> {
        let Listing {
            collection: Collection { index, partition },
            after,
            limit,
            newest_first,
        } = listing;
        let (attribute, value) = index.clone().unwrap_or(("pk", partition.clone()));
        let start = after.map(|sort| {
            let mut start = Key {
                partition,
                sort: sort.to_owned(),
            }
            .item();
            start.insert(attribute.to_owned(), text(&value));
            start
        });
        let page = (self.client.query().table_name(&self.table))
            .set_index_name(index.as_ref().map(|(name, _)| (*name).to_owned()))
            .consistent_read(index.is_none())
            .key_condition_expression(format!("{attribute} = :partition"))
            .expression_attribute_values(":partition", text(value))
            .set_exclusive_start_key(start)
            .scan_index_forward(!newest_first)
            .limit(limit)
            .send()
            .await
            .blame("DynamoDB")
            .context("listing records")?;
        let next = page
            .last_evaluated_key()
            .and_then(|key| key.get("sk")?.as_s().ok())
            .cloned();
        Ok((
            page.items()
                .iter()
                .map(|item| Ok(stored::body(item)?.value))
                .collect::<Result<_>>()?,
            next,
        ))
    }

    /// The first records of a partition whose keys sort before `end`.
    pub async fn before<T: Record>(
        &self,
        collection: Collection,
        end: String,
        limit: i32,
    ) -> Result<Vec<Stored<T>>> {
        let page = (self
            .client
            .query()
            .table_name(&self.table)
            .consistent_read(true)
            .limit(limit))
        .key_condition_expression("pk = :partition AND sk < :end")
        .expression_attribute_values(":partition", text(collection.partition))
        .expression_attribute_values(":end", text(end))
        .send()
        .await
        .blame("DynamoDB")
        .context("listing records")?;
        page.items()
            .iter()
            .map(|item| Stored::decode(stored::body(item)?))
            .collect()
    }

    pub async fn all<T: Record>(&self, collection: Collection) -> Result<Vec<T>> {
        decode_all(&self.all_bodies(collection, None).await?)
    }

    /// The records of a collection that come after the one with `key`, whether or not that exists.
    pub async fn all_after<T: Record>(&self, collection: Collection, key: Key) -> Result<Vec<T>> {
        decode_all(&self.all_bodies(collection, Some(key.sort)).await?)
    }

    pub(crate) async fn all_bodies(
        &self,
        collection: Collection,
        mut after: Option<String>,
    ) -> Result<Vec<String>> {
        let mut bodies = Vec::new();
        loop {
            let listing = Listing {
                collection: collection.clone(),
                after: after.as_deref(),
                limit: 500,
                newest_first: false,
            };
            let (page, next) = self.page_of_bodies(listing).await?;
            bodies.extend(page);
            after = next;
            if after.is_none() {
                return Ok(bodies);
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

fn decode_all<T: Record>(bodies: &[String]) -> Result<Vec<T>> {
    bodies
        .iter()
        .map(|body| document::decode(body.as_bytes()))
        .collect()
}
