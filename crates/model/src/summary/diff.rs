//! The attributes that differ between two values, with masks applied.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Attribute,
    plan::{Change, any},
};
use crate::{
    redact::{MASK, Redactor},
    text::shorten,
};

pub const UNKNOWN: &str = "(known after apply)";
const LONGEST_VALUE: usize = 1000;

/// One position in a change's five parallel trees.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    before: &'a Value,
    after: &'a Value,
    unknown: &'a Value,
    before_mask: &'a Value,
    after_mask: &'a Value,
}

impl<'a> Position<'a> {
    pub fn top(change: &'a Change) -> Self {
        Self {
            before: &change.before,
            after: &change.after,
            unknown: &change.after_unknown,
            before_mask: &change.before_sensitive,
            after_mask: &change.after_sensitive,
        }
    }

    fn child(self, key: &Value) -> Self {
        let step = |tree: &'a Value| match (key.as_str(), key.as_u64()) {
            (Some(name), _) => &tree[name],
            (_, index) => &tree[index.unwrap_or_default() as usize],
        };
        Self {
            before: step(self.before),
            after: step(self.after),
            unknown: step(self.unknown),
            before_mask: step(self.before_mask),
            after_mask: step(self.after_mask),
        }
    }

    /// The keys to descend into; none if this position is shown whole.
    fn keys(self) -> Vec<Value> {
        let trees = [self.before, self.after, self.unknown];
        if [self.unknown, self.before_mask, self.after_mask].contains(&&Value::Bool(true)) {
            Vec::new()
        } else if [self.before, self.after].iter().all(|value| value.is_object() || value.is_null())
            && !self.unknown.is_array()
        {
            let names: BTreeSet<&String> =
                trees.iter().filter_map(|tree| tree.as_object()).flat_map(|entries| entries.keys()).collect();
            names.into_iter().map(|name| name.as_str().into()).collect()
        } else if [self.before, self.after].iter().all(|value| value.is_array() || value.is_null()) {
            let longest = trees.iter().filter_map(|tree| tree.as_array()).map(Vec::len).max();
            (0..longest.unwrap_or_default()).map(Value::from).collect()
        } else {
            Vec::new()
        }
    }

    /// Before and after as text, each `None` where there is no value.
    pub fn render(self, redactor: &Redactor) -> (Option<String>, Option<String>) {
        let masked = any(self.before_mask) || any(self.after_mask);
        let show = |value: &Value| match value {
            Value::Null => None,
            _ if masked => Some(MASK.to_owned()),
            _ => Some(shorten(&redactor.redact(&value.to_string()), LONGEST_VALUE)),
        };
        let after = if masked { MASK } else { UNKNOWN };
        (show(self.before), if any(self.unknown) { Some(after.to_owned()) } else { show(self.after) })
    }

    /// Calls `found` for each attribute that differs.
    pub fn walk(self, path: &mut Vec<Value>, found: &mut impl FnMut(&[Value], Position<'a>)) {
        if self.before == self.after && !any(self.unknown) {
            return;
        }
        let keys = self.keys();
        if keys.is_empty() {
            found(path, self);
        }
        for key in keys {
            let child = self.child(&key);
            path.push(key);
            child.walk(path, found);
            path.pop();
        }
    }
}

pub fn path_text(path: &[Value]) -> String {
    let step = |(index, key): (usize, &Value)| match key.as_str() {
        Some(name) if crate::ids::is_name(name) => format!("{}{name}", if index == 0 { "" } else { "." }),
        _ => format!("[{key}]"),
    };
    path.iter().enumerate().map(step).collect()
}

/// At most `most` changed attributes, those that force a replacement first, and how many more there are.
pub fn attributes(change: &Change, redactor: &Redactor, most: usize) -> (Vec<Attribute>, usize) {
    let (mut forcing, mut others, mut total) = (Vec::new(), Vec::new(), 0);
    Position::top(change).walk(&mut Vec::new(), &mut |path, position| {
        total += 1;
        let forces =
            change.replace_paths.iter().any(|forcing| path.starts_with(forcing) || forcing.starts_with(path));
        let list = if forces { &mut forcing } else { &mut others };
        if list.len() < most {
            let (before, after) = position.render(redactor);
            list.push(Attribute {
                path: shorten(&redactor.redact(&path_text(path)), 300),
                before,
                after,
                forces_replacement: forces,
            });
        }
    });
    forcing.append(&mut others);
    forcing.truncate(most);
    let omitted = total - forcing.len();
    (forcing, omitted)
}

/// Whether two values differ by more than null against empty.
pub fn differs(one: &Value, other: &Value) -> bool {
    let is_blank = |value: &Value| {
        value.is_null()
            || value == ""
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|entries| entries.is_empty())
    };
    match (one, other) {
        (Value::Object(left), Value::Object(right)) => {
            left.keys().chain(right.keys()).any(|key| differs(&one[key], &other[key]))
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            left.iter().zip(right).any(|(one, other)| differs(one, other))
        }
        _ => one != other && !(is_blank(one) && is_blank(other) && (one.is_null() || other.is_null())),
    }
}
