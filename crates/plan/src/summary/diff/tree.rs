//! Walks two values, with the engine's masks, down to each place where they differ.

use std::collections::BTreeSet;

use plangate_base::ids::is_name;
use serde_json::Value;

use super::lists;
use crate::summary::plan::{Change, marks_any};

/// The fields that name an object, or an item of a list.
const NAMES: [&str; 5] = ["id", "name", "Sid", "key", "description"];

/// One place in the value before, or in the value after.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// `None` where there is nothing, or nothing known.
    pub value: Option<&'a Value>,
    sensitive: &'a Value,
    unknown: &'a Value,
}

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub before: Side<'a>,
    pub after: Side<'a>,
    /// To the engine a null attribute is an unset one. In a JSON document, null is a value like any other.
    keeps_nulls: bool,
}

pub struct Difference<'a> {
    /// An item of a list goes by its new index, or by its old one if it is removed.
    pub path: &'a [Value],
    pub pair: Pair<'a>,
    /// What names the nearest item of a list that it is in.
    pub within: Option<&'a str>,
}

pub fn path_text(path: &[Value]) -> String {
    let step = |(index, key): (usize, &Value)| match key.as_str() {
        Some(name) if is_name(name) => format!("{}{name}", if index == 0 { "" } else { "." }),
        _ => format!("[{key}]"),
    };
    path.iter().enumerate().map(step).collect()
}

impl<'a> Side<'a> {
    const NOTHING: Side<'static> = Side {
        value: None,
        sensitive: &Value::Null,
        unknown: &Value::Null,
    };

    pub fn is_unknown(self) -> bool {
        marks_any(self.unknown)
    }

    fn child(self, key: impl serde_json::value::Index + Copy) -> Self {
        let value = self.value.and_then(|value| value.get(key));
        Self {
            value,
            sensitive: &self.sensitive[key],
            unknown: &self.unknown[key],
        }
    }

    fn is_absent(self) -> bool {
        self.value.is_none_or(Value::is_null)
    }

    fn fields(self) -> impl Iterator<Item = &'a String> {
        self.value
            .into_iter()
            .chain([self.unknown])
            .filter_map(Value::as_object)
            .flat_map(|entries| entries.keys())
    }

    fn items(self) -> Vec<Self> {
        let lengths = self
            .value
            .into_iter()
            .chain([self.unknown])
            .filter_map(Value::as_array)
            .map(Vec::len);
        (0..lengths.max().unwrap_or_default())
            .map(|index| self.child(index))
            .collect()
    }

    fn as_item(self) -> lists::Item<'a> {
        lists::Item {
            value: self.value.unwrap_or(&Value::Null),
            is_unknown: self.is_unknown(),
        }
    }
}

impl<'a> Pair<'a> {
    pub fn of(change: &'a Change) -> Self {
        let before = Side {
            value: Some(&change.before),
            sensitive: &change.before_sensitive,
            ..Side::NOTHING
        };
        let after = Side {
            value: Some(&change.after),
            sensitive: &change.after_sensitive,
            unknown: &change.after_unknown,
        };
        Self {
            before,
            after,
            keeps_nulls: false,
        }
        .without_nulls()
    }

    pub fn of_documents(before: Option<&'a Value>, after: Option<&'a Value>) -> Self {
        let side = |value| Side {
            value,
            ..Side::NOTHING
        };
        Self {
            before: side(before),
            after: side(after),
            keeps_nulls: true,
        }
    }

    fn without_nulls(mut self) -> Self {
        self.before.value.take_if(|value| value.is_null());
        self.after.value.take_if(|value| value.is_null());
        self
    }

    /// A value is hidden on both sides if it is sensitive on either.
    pub fn is_masked(self) -> bool {
        marks_any(self.before.sensitive) || marks_any(self.after.sensitive)
    }

    /// For a value that stays as it is, but for being sensitive.
    pub fn remasking(self) -> Option<&'static str> {
        let stays = !self.before.is_absent()
            && self.before.value == self.after.value
            && !self.after.is_unknown();
        match (
            *self.before.sensitive == true,
            *self.after.sensitive == true,
        ) {
            (false, true) if stays => Some("the same value, now sensitive"),
            (true, false) if stays => Some("the same value, no longer sensitive"),
            _ => None,
        }
    }

    /// Before and after, if they may be shown and each is a string or nothing.
    pub fn texts(self) -> Option<[Option<&'a str>; 2]> {
        let text = |side: Side<'a>| {
            side.value
                .map_or(Some(None), |value| value.as_str().map(Some))
        };
        Some([text(self.before)?, text(self.after)?]).filter(|_| !self.is_masked())
    }

    /// The naming fields that stay as they are, or that it had if it is gone.
    pub fn identity(self) -> Option<String> {
        let field = |name: &str| {
            let pair = Self {
                before: self.before.child(name),
                after: self.after.child(name),
                ..self
            };
            let value = pair.before.value.filter(|value| {
                value
                    .as_str()
                    .is_some_and(|text| (1..200).contains(&text.len()))
            })?;
            let stays = self.after.is_absent() || pair.after.value == Some(value);
            (stays && !pair.is_masked()).then(|| format!("{name} {value}"))
        };
        let fields: Vec<String> = NAMES.into_iter().filter_map(field).take(2).collect();
        (!fields.is_empty() && !self.is_whole()).then(|| fields.join(", "))
    }

    /// Whether a mask covers all of it, so that nothing can be said of its parts.
    fn is_whole(self) -> bool {
        [
            self.before.sensitive,
            self.after.sensitive,
            self.after.unknown,
        ]
        .contains(&&Value::Bool(true))
    }

    pub fn walk(self, found: &mut dyn FnMut(Difference<'_>)) {
        self.visit(&mut Vec::new(), None, found);
    }

    /// Returns whether it found anything.
    fn visit(
        self,
        path: &mut Vec<Value>,
        within: Option<&str>,
        found: &mut dyn FnMut(Difference<'_>),
    ) -> bool {
        let differs = self.before.value != self.after.value || self.after.is_unknown();
        if !differs && !self.is_masked() {
            return false;
        }
        let mut has_found = false;
        for (key, child) in self.children() {
            let is_changed_item =
                key.is_number() && !child.before.is_absent() && !child.after.is_absent();
            let item = is_changed_item.then(|| child.identity()).flatten();
            path.push(key);
            has_found |= child.visit(path, item.as_deref().or(within), found);
            path.pop();
        }
        // What differs in none of its parts, as an empty list does from no list, is shown whole.
        if !has_found && (differs || self.remasking().is_some()) {
            found(Difference {
                path,
                pair: self,
                within,
            });
            return true;
        }
        has_found
    }

    fn children(self) -> Vec<(Value, Self)> {
        let Self {
            before,
            after,
            keeps_nulls,
        } = self;
        let both_are = |kind: fn(&Value) -> bool| {
            [before, after]
                .iter()
                .all(|side| side.value.is_none_or(kind))
                && (kind(after.unknown) || !after.is_unknown())
        };
        if self.is_whole() {
            Vec::new()
        } else if both_are(Value::is_object) {
            let names: BTreeSet<&String> = before.fields().chain(after.fields()).collect();
            let field = |name: &String| {
                let pair = Self {
                    before: before.child(name),
                    after: after.child(name),
                    keeps_nulls,
                };
                // A key that comes or goes with a null in it is a change all the same.
                let is_key = !before.is_absent()
                    && !after.is_absent()
                    && pair.before.is_absent()
                    && pair.after.is_absent();
                let keeps = keeps_nulls || is_key && !pair.after.is_unknown();
                (
                    name.as_str().into(),
                    if keeps { pair } else { pair.without_nulls() },
                )
            };
            names.into_iter().map(field).collect()
        } else if both_are(Value::is_array) {
            let [old, new] = [before, after].map(Side::items);
            let items =
                |sides: &[Side<'a>]| sides.iter().map(|side| side.as_item()).collect::<Vec<_>>();
            let item = |(from, to): lists::Match| {
                let before = from.map_or(Side::NOTHING, |index| old[index]);
                let after = to.map_or(Side::NOTHING, |index| new[index]);
                (
                    to.or(from).into(),
                    Self {
                        before,
                        after,
                        keeps_nulls,
                    },
                )
            };
            lists::align(&items(&old), &items(&new))
                .into_iter()
                .map(item)
                .collect()
        } else {
            Vec::new()
        }
    }
}
