//! The one place that writes to the table. A record, its audit entry and its messages go in one commit, or not at all.
//!
//! Read, decide, add the writes, and commit. If another writer came first, read again and decide again.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_run::records::{audit::AuditEntry, outbox::Message};
use plangate_store::{
    Attempts, Stored, Write,
    schema::{Key, Record},
};

use super::Control;

/// DynamoDB's limit.
pub const MOST_WRITES: usize = 100;

pub struct Transaction<'a> {
    control: &'a Control,
    writes: Vec<Write>,
    /// By their keys, since a commit may not have a key twice.
    messages: BTreeMap<Key, Message>,
    attempts: Attempts,
}

impl Transaction<'_> {
    /// Saves what has changed since the record was read, with all that follows from the change.
    pub fn save<T: Record>(&mut self, record: &mut Stored<T>) -> Result<()> {
        self.send(record.follow_up(self.control.now()));
        self.writes.extend(record.write()?);
        Ok(())
    }

    /// Adds a record whose key must be free.
    pub fn insert<T: Record>(&mut self, record: T) -> Result<()> {
        self.save(&mut Stored::new(record))
    }

    /// Saves a record whatever was there.
    pub fn overwrite<T: Record>(&mut self, record: &T) -> Result<()> {
        let write = Write::of(record, None)?;
        self.writes.extend(write.map(Write::whatever_is_there));
        Ok(())
    }

    pub fn delete<T: Record>(&mut self, record: &Stored<T>) {
        self.writes.extend(record.delete());
    }

    /// For the writes of a run's transition, which carry their own versions.
    pub fn add(&mut self, write: Option<Write>) {
        self.writes.extend(write);
    }

    /// A message that is in the outbox already takes its own place.
    pub fn send(&mut self, messages: impl IntoIterator<Item = Message>) {
        let keyed = messages.into_iter().map(|message| (message.key(), message));
        self.messages.extend(keyed);
    }

    pub fn audit(
        &mut self,
        by: &str,
        action: &str,
        subject: impl ToString,
        detail: impl ToString,
    ) -> Result<()> {
        self.overwrite(&AuditEntry::new(
            self.control.now(),
            by,
            action,
            subject,
            detail,
        ))
    }

    /// Returns false, after a pause, if another writer came first. Either way, it is then empty.
    pub async fn commit(&mut self) -> Result<bool> {
        let messages = std::mem::take(&mut self.messages);
        for message in messages.values() {
            self.overwrite(message)?;
        }
        let writes = std::mem::take(&mut self.writes);
        let is_written = self
            .control
            .records
            .commit(writes, &mut self.attempts)
            .await?;
        if is_written && !messages.is_empty() {
            self.control.call_dispatcher().await;
        }
        Ok(is_written)
    }
}

impl Control {
    pub fn transaction(&self) -> Transaction<'_> {
        Transaction {
            control: self,
            writes: Vec::new(),
            messages: BTreeMap::new(),
            attempts: Attempts::default(),
        }
    }

    /// Commits writes that depend on nothing that was read.
    pub async fn write(&self, add: impl Fn(&mut Transaction<'_>) -> Result<()>) -> Result<()> {
        let mut transaction = self.transaction();
        loop {
            add(&mut transaction)?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// Puts any number of messages in the outbox.
    pub async fn send(&self, messages: &[Message]) -> Result<()> {
        for batch in messages.chunks(MOST_WRITES) {
            self.write(|transaction| {
                transaction.send(batch.to_vec());
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Changes the record that has the key of `blank`, starting from `blank` if there is none.
    pub async fn change<T: Record, R>(
        &self,
        blank: T,
        change: impl Fn(&mut T, &mut Transaction<'_>) -> Result<R>,
    ) -> Result<(T, R)> {
        let mut transaction = self.transaction();
        loop {
            let mut record = self.records.get_or(blank.clone()).await?;
            let result = change(&mut record, &mut transaction)?;
            transaction.save(&mut record)?;
            if transaction.commit().await? {
                return Ok((record.into_inner(), result));
            }
        }
    }

    /// Changes a record only if it exists, so that one that has been erased stays so.
    pub async fn update<T: Record>(&self, key: Key, change: impl Fn(&mut T)) -> Result<Option<T>> {
        let mut transaction = self.transaction();
        while let Some(mut record) = self.records.get::<T>(key.clone()).await? {
            change(&mut record);
            transaction.save(&mut record)?;
            if transaction.commit().await? {
                return Ok(Some(record.into_inner()));
            }
        }
        Ok(None)
    }

    pub async fn erase<T: Record>(&self, key: Key) -> Result<()> {
        let mut transaction = self.transaction();
        while let Some(record) = self.records.get::<T>(key.clone()).await? {
            transaction.delete(&record);
            if transaction.commit().await? {
                break;
            }
        }
        Ok(())
    }
}
