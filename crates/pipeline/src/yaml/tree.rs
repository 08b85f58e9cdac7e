//! A document that plangate builds: keys in the order written, each with where it came from.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Place;

#[derive(Clone)]
pub struct Tree {
    content: Content,
    origin: Option<Place>,
}

#[derive(Clone)]
enum Content {
    Leaf(Value),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub fn leaf(value: impl Into<Value>) -> Self {
        Self {
            content: Content::Leaf(value.into()),
            origin: None,
        }
    }

    pub fn list(items: impl IntoIterator<Item = Tree>) -> Self {
        Self {
            content: Content::List(items.into_iter().collect()),
            origin: None,
        }
    }

    pub fn map() -> Self {
        Self {
            content: Content::Map(Vec::new()),
            origin: None,
        }
    }

    pub fn from(self, place: &Place) -> Self {
        Self {
            origin: Some(place.clone()),
            ..self
        }
    }

    /// Adds or replaces an entry of a map.
    pub fn set(&mut self, key: &str, value: impl Into<Option<Tree>>) {
        if let (Content::Map(entries), Some(value)) = (&mut self.content, value.into()) {
            match entries.iter_mut().find(|(known, _)| known == key) {
                Some((_, old)) => *old = value,
                None => entries.push((key.to_owned(), value)),
            }
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Option<Tree>>) -> Self {
        self.set(key, value);
        self
    }

    /// A map's entries, after those that it has.
    pub fn and(self, more: Tree) -> Self {
        let Content::Map(entries) = more.content else {
            return self;
        };
        entries
            .into_iter()
            .fold(self, |tree, (key, value)| tree.with(&key, value))
    }

    pub fn without(mut self, key: &str) -> Self {
        if let Content::Map(entries) = &mut self.content {
            entries.retain(|(known, _)| known != key);
        }
        self
    }

    pub fn get(&self, key: &str) -> Option<Tree> {
        self.entry(key).cloned()
    }

    pub fn entry(&self, key: &str) -> Option<&Tree> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        entries
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value)
    }

    pub fn item(&self, index: usize) -> Option<&Tree> {
        match &self.content {
            Content::List(items) => items.get(index),
            _ => None,
        }
    }

    pub fn origin(&self) -> Option<&Place> {
        self.origin.as_ref()
    }

    pub fn value(&self) -> Value {
        match &self.content {
            Content::Leaf(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, entry)| (key.clone(), entry.value()))
                .collect(),
        }
    }

    /// `None` for a list or a map with nothing in it.
    pub fn filled(self) -> Option<Self> {
        match &self.content {
            Content::List(items) if items.is_empty() => None,
            Content::Map(entries) if entries.is_empty() => None,
            _ => Some(self),
        }
    }

    pub fn text(&self) -> &str {
        if let Content::Leaf(Value::String(text)) = &self.content {
            text
        } else {
            ""
        }
    }

    pub fn yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("text, lists and maps can be written as YAML")
    }

    pub fn origins(&self) -> BTreeMap<Place, Place> {
        let (mut origins, mut open) = (BTreeMap::new(), vec![(Place::default(), self)]);
        while let Some((place, tree)) = open.pop() {
            match &tree.content {
                Content::Leaf(_) => {}
                Content::List(items) => open.extend(
                    items
                        .iter()
                        .enumerate()
                        .map(|(index, item)| (place.at(index), item)),
                ),
                Content::Map(entries) => {
                    open.extend(entries.iter().map(|(key, entry)| (place.at(key), entry)))
                }
            }
            origins.extend(tree.origin.clone().map(|origin| (place, origin)));
        }
        origins
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            // serde_json's exact numbers are known only to its own serializer.
            Content::Leaf(Value::Number(number)) if let Some(whole) = number.as_i64() => {
                serializer.serialize_i64(whole)
            }
            Content::Leaf(Value::Number(number)) => {
                serializer.serialize_f64(number.as_f64().unwrap_or_default())
            }
            Content::Leaf(value) => value.serialize(serializer),
            Content::List(items) => items.serialize(serializer),
            Content::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, entry)| (key, entry)))
            }
        }
    }
}
