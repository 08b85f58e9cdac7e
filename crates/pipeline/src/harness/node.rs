//! A value of the Harness file, with its place there.

use plangate_expression::as_text;
use serde_json::Value;

use crate::yaml::Place;

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub place: Place,
}

impl<'a> Node<'a> {
    pub fn top(value: &'a Value) -> Self {
        Self {
            value,
            place: Place::default(),
        }
    }

    /// Null if there is no such key.
    pub fn get(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            place: self.place.at(key),
        }
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items
            .map(|(index, value)| Self {
                value,
                place: self.place.at(index),
            })
            .collect()
    }

    /// Harness's editor writes many keys with nothing in them.
    pub fn is_empty(&self) -> bool {
        match self.value {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => entries.is_empty(),
            _ => false,
        }
    }

    pub fn given(self) -> Option<Self> {
        Some(self).filter(|node| !node.is_empty())
    }

    /// As it is written, with no expression read.
    pub fn raw(&self) -> String {
        if self.value.is_null() {
            String::new()
        } else {
            as_text(self.value)
        }
    }

    /// The last key on the way here that is not an index.
    pub fn key(&self) -> &str {
        self.place
            .keys()
            .iter()
            .rfind(|key| key.parse::<usize>().is_err())
            .map_or("", String::as_str)
    }
}
