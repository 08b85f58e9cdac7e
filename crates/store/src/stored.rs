//! A record as it was read, and the conditional write that saves it.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
};

use anyhow::{Context, Result};
use aws_sdk_dynamodb::types::{AttributeValue, Delete, Put, TransactWriteItem};
use plangate_run::commit::{Version, Versioned};

use crate::{
    document,
    schema::{Collection, Key, Record},
};

pub(crate) type Item = HashMap<String, AttributeValue>;

/// A record, with what it was when read.
#[derive(Clone)]
pub struct Stored<T> {
    value: T,
    /// Versions are random, so a record that is deleted and made again is not mistaken for its old self.
    read: Option<(String, T)>,
}

/// One write of a commit.
#[derive(Clone)]
pub struct Write {
    pub(crate) key: Key,
    condition: Condition,
    /// `None` deletes.
    pub(crate) item: Option<Item>,
}

#[derive(Clone)]
enum Condition {
    Absent,
    HasVersion(String),
    None,
}

pub(crate) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

/// An item's body and version.
pub(crate) fn body(item: &Item) -> Result<Versioned<String>> {
    let field = |name: &str| {
        item.get(name)
            .and_then(|value| value.as_s().ok())
            .cloned()
            .with_context(|| format!("an item has no `{name}`"))
    };
    Ok(Versioned {
        value: field("body")?,
        version: Some(field("version")?),
    })
}

impl Key {
    pub(crate) fn item(&self) -> Item {
        Item::from([
            ("pk".to_owned(), text(&self.partition)),
            ("sk".to_owned(), text(&self.sort)),
        ])
    }
}

impl<T: Record> Stored<T> {
    /// A record that the table must not yet hold.
    pub fn new(value: T) -> Self {
        Self { value, read: None }
    }

    pub(crate) fn decode(body: Versioned<String>) -> Result<Self> {
        let value: T = document::decode(body.value.as_bytes())?;
        Ok(Self {
            read: body.version.map(|version| (version, value.clone())),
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

    fn version(&self) -> Version {
        self.read.as_ref().map(|(version, _)| version.clone())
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
    pub fn of<T: Record>(record: &T, version: Version) -> Result<Option<Self>> {
        if record.is_vacant() {
            return Ok(Self::deleting(record.key(), version));
        }
        let mut write = Self::of_body(record.key(), document::encode(record)?, version);
        let indexes = record
            .indexes()
            .into_iter()
            .filter_map(|collection| collection.index)
            .map(|(name, value)| (name, text(value)));
        let expiry = record
            .expires()
            .map(|time| ("expires", AttributeValue::N(time.0.as_second().to_string())));
        write.item.get_or_insert_default().extend(
            indexes
                .chain(expiry)
                .map(|(name, value)| (name.to_owned(), value)),
        );
        Ok(Some(write))
    }

    pub(crate) fn of_body(key: Key, body: String, version: Version) -> Self {
        let mut item = key.item();
        item.insert(
            "version".to_owned(),
            text(format!("{:032x}", rand::random::<u128>())),
        );
        item.insert("body".to_owned(), text(body));
        Self {
            key,
            condition: version.map_or(Condition::Absent, Condition::HasVersion),
            item: Some(item),
        }
    }

    fn deleting(key: Key, version: Version) -> Option<Self> {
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

    /// Its condition's expression and values.
    pub(crate) fn condition(&self) -> (Option<String>, Option<Item>) {
        match &self.condition {
            Condition::HasVersion(version) => (
                Some("version = :read".to_owned()),
                Some(Item::from([(":read".to_owned(), text(version))])),
            ),
            Condition::Absent => (Some("attribute_not_exists(pk)".to_owned()), None),
            Condition::None => (None, None),
        }
    }

    pub(crate) fn into_transaction(self, table: &str) -> Result<TransactWriteItem> {
        let (condition, values) = self.condition();
        let entry = TransactWriteItem::builder();
        let entry = match self.item {
            Some(item) => {
                let put = Put::builder().table_name(table).set_item(Some(item));
                entry.put(
                    put.set_condition_expression(condition)
                        .set_expression_attribute_values(values)
                        .build()?,
                )
            }
            None => {
                let delete = Delete::builder()
                    .table_name(table)
                    .set_key(Some(self.key.item()));
                entry.delete(
                    delete
                        .set_condition_expression(condition)
                        .set_expression_attribute_values(values)
                        .build()?,
                )
            }
        };
        Ok(entry.build())
    }
}
