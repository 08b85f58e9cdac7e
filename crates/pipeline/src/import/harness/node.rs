//! A value of the Harness file, with its place there.

use plangate_expression::as_text;
use serde_json::Value;

use crate::yaml::{Place, tree::Tree};

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    /// Where it is written, which for a copy is where the original is.
    pub place: Place,
    /// Its part of an expanded document, which knows those places.
    expanded: Option<&'a Tree>,
}

/// A document with its templates or its loops written out.
pub struct Expanded {
    tree: Tree,
    value: Value,
}

impl Expanded {
    pub fn new(tree: Tree) -> Self {
        Self {
            value: tree.value(),
            tree,
        }
    }

    pub fn top(&self) -> Node<'_> {
        Node {
            expanded: Some(&self.tree),
            ..Node::new(&self.value, Place::default())
        }
    }
}

impl<'a> Node<'a> {
    pub fn new(value: &'a Value, place: Place) -> Self {
        Self {
            value,
            place,
            expanded: None,
        }
    }

    fn inner(&self, key: impl ToString, value: &'a Value, expanded: Option<&'a Tree>) -> Self {
        let origin = expanded.and_then(Tree::origin).cloned();
        Self {
            value,
            place: origin.unwrap_or_else(|| self.place.at(key)),
            expanded,
        }
    }

    /// Null if there is no such key.
    pub fn get(&self, key: &str) -> Self {
        self.inner(
            key,
            &self.value[key],
            self.expanded.and_then(|tree| tree.entry(key)),
        )
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items
            .map(|(index, value)| {
                self.inner(
                    index,
                    value,
                    self.expanded.and_then(|tree| tree.item(index)),
                )
            })
            .collect()
    }

    pub fn keys(&self) -> Vec<&'a str> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(|(key, _)| key.as_str()).collect()
    }

    /// Itself, with what `copy` makes of each value in it.
    pub fn rebuild(&self, mut copy: impl FnMut(&Self) -> Tree) -> Tree {
        let rebuilt = match self.value {
            Value::Array(_) => Tree::list(self.items().iter().map(copy)),
            Value::Object(_) => (self.keys().into_iter())
                .fold(Tree::map(), |map, key| map.with(key, copy(&self.get(key)))),
            leaf => Tree::leaf(leaf.clone()),
        };
        rebuilt.from(&self.place)
    }

    /// Of a stage or a step, before a loop gave it an ending.
    pub fn written_identifier(&self) -> String {
        let looped = self.get("strategy").get("identifier").given();
        looped.unwrap_or(self.get("identifier")).raw()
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
