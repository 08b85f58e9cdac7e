//! A record as it was read, and the conditional write that saves it.

use std::ops::{Deref, DerefMut};

use anyhow::Result;
use plangate_base::Time;
use plangate_run::records::outbox::Message;

use crate::{
    document,
    ports::{Condition, Item, Write},
    schema::{Collection, Key, Record},
    versioned::{RecordVersion, Versioned},
};

/// A record, with its version and what it was when read.
#[derive(Clone)]
pub struct Stored<T> {
    value: T,
    read: Option<(String, T)>,
}

impl<T: Record> Stored<T> {
    /// A record that the table must not yet hold.
    pub fn new(value: T) -> Self {
        Self { value, read: None }
    }

    pub(crate) fn decode(item: Item) -> Result<Self> {
        let value: T = document::decode(item.body.as_bytes())?;
        Ok(Self {
            read: Some((item.version, value.clone())),
            value,
        })
    }

    pub fn into_inner(self) -> T {
        self.value
    }

    pub fn into_versioned(self) -> Versioned<T> {
        Versioned {
            version: self.version(),
            value: self.value,
        }
    }

    fn version(&self) -> RecordVersion {
        self.read.as_ref().map(|(version, _)| version.clone())
    }

    /// See [`Record::follow_up`].
    pub fn follow_up(&mut self, now: Time) -> Vec<Message> {
        let before = self.read.as_ref().map(|(_, before)| before);
        self.value.follow_up(before, now)
    }

    /// The write that saves what has changed, if anything has.
    pub fn write(&self) -> Result<Option<Write>> {
        if self
            .read
            .as_ref()
            .is_some_and(|(_, before)| *before == self.value)
        {
            return Ok(None);
        }
        Write::of(&self.value, self.version())
    }

    pub fn delete(&self) -> Option<Write> {
        Write::deleting(self.value.key(), self.version())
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
    /// Saves a record that was read with `version`.
    pub fn of<T: Record>(record: &T, version: RecordVersion) -> Result<Option<Self>> {
        if record.is_vacant() {
            return Ok(Self::deleting(record.key(), version));
        }
        let indexes = record.indexes().into_iter();
        let item = Item {
            indexes: indexes.filter_map(|collection| collection.index).collect(),
            expires: record.expires().map(|time| time.0.as_second()),
            ..Item::new(record.key(), document::encode_item(record)?)
        };
        Ok(Some(Self::of_item(item, version)))
    }

    pub(crate) fn of_item(item: Item, version: RecordVersion) -> Self {
        Self {
            key: item.key.clone(),
            condition: version.map_or(Condition::Absent, Condition::HasVersion),
            item: Some(item),
        }
    }

    fn deleting(key: Key, version: RecordVersion) -> Option<Self> {
        Some(Self {
            key,
            condition: Condition::HasVersion(version?),
            item: None,
        })
    }

    /// Deletes a record that another write of the same commit guards.
    pub fn removing(key: Key) -> Self {
        Self {
            key,
            condition: Condition::None,
            item: None,
        }
    }

    /// For a record that another write of the same commit guards.
    pub fn whatever_is_there(self) -> Self {
        Self {
            condition: Condition::None,
            ..self
        }
    }

    /// Its sort key, if it puts a message in the outbox.
    pub(crate) fn message(&self) -> Option<String> {
        let is_message = self.key.partition == Collection::outbox().partition;
        (is_message && self.item.is_some()).then(|| self.key.sort.clone())
    }
}

impl Item {
    /// With a new version, and in no index.
    pub fn new(key: Key, body: String) -> Self {
        Self {
            key,
            version: format!("{:032x}", rand::random::<u128>()),
            body,
            indexes: Default::default(),
            expires: None,
        }
    }
}
