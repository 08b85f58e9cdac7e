//! The one diff that every form of a review shows. It folds what is unchanged, and never drops a change.

mod documents;
mod lists;
mod text;
mod tree;

use plangate_base::text::shorten;
use plangate_mask::{MASK, Redactor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::plan::Change;

pub use self::tree::{Difference, Pair, path_text};

pub const UNKNOWN: &str = "(known after apply)";
/// A longer value is cut in `before` and `after`. Its `lines` have all of the change.
const LONGEST_VALUE: usize = 64 << 10;
/// Two values that are longer are easier to compare one above the other.
const LONGEST_INLINE: usize = 240;
/// A heading has this much of a value that only becomes unknown.
const LONGEST_BEFORE_UNKNOWN: usize = 80;
/// An attribute with more text than this goes on in another, so that it fits a page of the API.
const PART_BYTES: usize = 256 << 10;

/// A value that changes. `before` and `after` are JSON text, `(sensitive)` or `(known after apply)`, or null for none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attribute {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub forces_replacement: bool,
    /// For JSON in a string, for text and for what is long: the change in full, to show in place of the two values.
    /// Those are cut past 64 KiB.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<DiffLine>,
    /// What helps to read it, such as the name of the list's item that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DiffLine {
    pub mark: Mark,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Added,
    Removed,
    Changed,
    Unchanged,
    /// The line says what is left out, all of which is unchanged.
    Folded,
}

impl Attribute {
    pub fn mark(&self) -> Mark {
        match (&self.before, &self.after) {
            (None, Some(_)) => Mark::Added,
            (Some(_), None) => Mark::Removed,
            _ => Mark::Changed,
        }
    }

    /// The line that names it. Its `lines` go below.
    pub fn heading(&self) -> String {
        let room = match self.after.as_deref() {
            Some(UNKNOWN) => LONGEST_BEFORE_UNKNOWN,
            _ => usize::MAX,
        };
        let before = self.before.as_ref().map(|text| shorten(text, room));
        let values = Vec::from_iter(before.into_iter().chain(self.after.clone()));
        let mut heading = format!("{}:", self.path);
        if self.lines.is_empty() {
            heading += &format!(" {}", values.join(" -> "));
        }
        for remark in self
            .note
            .as_deref()
            .into_iter()
            .chain(self.forces_replacement.then_some("forces replacement"))
        {
            heading += &format!("  # {remark}");
        }
        heading
    }

    /// About as many as it takes in JSON.
    pub fn bytes(&self) -> usize {
        let values = [&self.before, &self.after, &self.note]
            .into_iter()
            .flatten()
            .map(String::len);
        100 + self.path.len()
            + values.sum::<usize>()
            + self.lines.iter().map(DiffLine::bytes).sum::<usize>()
    }

    fn in_parts(mut self) -> Vec<Self> {
        let mut parts = in_parts(std::mem::take(&mut self.lines), DiffLine::bytes).into_iter();
        let rest = Self {
            path: self.path.clone(),
            note: Some("continued".to_owned()),
            ..Self::default()
        };
        let first = Self {
            lines: parts.next().unwrap_or_default(),
            ..self
        };
        [first]
            .into_iter()
            .chain(parts.map(|lines| Self {
                lines,
                ..rest.clone()
            }))
            .collect()
    }
}

impl DiffLine {
    fn new(mark: Mark, text: impl Into<String>) -> Self {
        Self {
            mark,
            text: text.into(),
        }
    }

    fn bytes(&self) -> usize {
        30 + self.text.len()
    }
}

/// `items` in runs that each fit a page of the API. There is always at least one.
pub fn in_parts<T>(items: Vec<T>, bytes: fn(&T) -> usize) -> Vec<Vec<T>> {
    let (mut parts, mut part, mut used) = (Vec::new(), Vec::new(), 0);
    for item in items {
        if used >= PART_BYTES {
            parts.push(std::mem::take(&mut part));
            used = 0;
        }
        used += bytes(&item);
        part.push(item);
    }
    parts.push(part);
    parts
}

/// What a change does, with those attributes first that force a replacement.
pub fn attributes(change: &Change, redactor: &Redactor) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    Pair::of(change).walk(&mut |difference| {
        let path = difference.path;
        let forces_replacement = change
            .replace_paths
            .iter()
            .any(|forcing| path.starts_with(forcing) || forcing.starts_with(path));
        attributes.extend(
            Attribute {
                forces_replacement,
                ..describe(&difference, redactor)
            }
            .in_parts(),
        );
    });
    attributes.sort_by_key(|attribute| !attribute.forces_replacement);
    attributes
}

/// The whole of a change's value before, and after.
pub fn values(change: &Change, redactor: &Redactor) -> [Option<String>; 2] {
    shown(Pair::of(change), redactor).map(|text| text.map(|text| shorten(&text, LONGEST_VALUE)))
}

/// What tells an object from others of its kind, such as `id "i-123", name "web"`.
pub fn identity(change: &Change, redactor: &Redactor) -> Option<String> {
    Pair::of(change)
        .identity()
        .map(|text| redactor.redact(&text))
}

fn shown(pair: Pair<'_>, redactor: &Redactor) -> [Option<String>; 2] {
    let is_masked = pair.is_masked();
    let show = |value: &Value| {
        if is_masked {
            MASK.to_owned()
        } else {
            redactor.redact(&value.to_string())
        }
    };
    let after = match pair.after.is_unknown() {
        true if is_masked => Some(MASK.to_owned()),
        true => Some(UNKNOWN.to_owned()),
        false => pair.after.value.map(show),
    };
    [pair.before.value.map(show), after]
}

fn describe(difference: &Difference<'_>, redactor: &Redactor) -> Attribute {
    let Difference { path, pair, within } = difference;
    let [before, after] = shown(*pair, redactor);
    let mut notes = Vec::from_iter(within.map(|item| redactor.redact(&format!("in {item}"))));
    notes.extend(pair.remasking().map(str::to_owned));
    let mut lines = Vec::new();
    // What is not known yet cannot be compared, and may well turn out the same.
    let is_known = !pair.after.is_unknown();
    if let Some(texts) = pair.texts().filter(|_| is_known) {
        if let Some(changes) = documents::compare(texts, redactor) {
            notes.push("JSON".to_owned());
            lines = changes;
        } else if texts
            .into_iter()
            .flatten()
            .any(|text| text.trim_end().contains('\n'))
        {
            lines = text::compare(texts, redactor);
        }
    }
    let length: usize = [&before, &after]
        .into_iter()
        .flatten()
        .map(String::len)
        .sum();
    let is_pair = before.is_some() && after.is_some();
    let is_long = length > LONGEST_VALUE || is_pair && length > LONGEST_INLINE;
    if lines.is_empty() && is_long && is_known {
        lines.extend(before.iter().map(|text| DiffLine::new(Mark::Removed, text)));
        lines.extend(after.iter().map(|text| DiffLine::new(Mark::Added, text)));
    }
    Attribute {
        path: redactor.redact(&path_text(path)),
        before: before.map(|text| shorten(&text, LONGEST_VALUE)),
        after: after.map(|text| shorten(&text, LONGEST_VALUE)),
        forces_replacement: false,
        lines: lines.into_iter().flat_map(text::wrapped).collect(),
        note: (!notes.is_empty()).then(|| notes.join("; ")),
    }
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
        (Value::Object(left), Value::Object(right)) => left
            .keys()
            .chain(right.keys())
            .any(|key| differs(&one[key], &other[key])),
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => left
            .iter()
            .zip(right)
            .any(|(one, other)| differs(one, other)),
        _ => {
            one != other
                && !(is_blank(one) && is_blank(other) && (one.is_null() || other.is_null()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::redact::Sensitive;

    #[test]
    fn a_value_that_only_becomes_unknown_is_one_short_line() {
        let text: String = (0..101).map(|number| format!("line {number}\n")).collect();
        let document = json!({"lines": Vec::from_iter(text.lines())});
        for before in [json!(text), json!(document.to_string()), document] {
            let change = json!({"actions": ["update"], "before": {"output": before}, "after": {}, "after_unknown": {"output": true}});
            let change = serde_json::from_value(change).unwrap();
            let [only] = &attributes(&change, &Sensitive::default().redactor())[..] else {
                panic!("more than one attribute for {before}");
            };
            assert_eq!(only.lines, []);
            assert_eq!(only.before, Some(before.to_string()));
            let heading = only.heading();
            assert!(
                heading.len() < 150 && heading.ends_with(UNKNOWN),
                "{heading}"
            );
        }
    }
}
