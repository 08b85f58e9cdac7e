//! Which values are to be hidden.

use std::collections::BTreeSet;

use plangate_base::Secret;
use plangate_expression::{Expression, Outputs, as_text};
use plangate_mask::Redactor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rotation;

/// The resource that copies its `input` to its `output`, and leaves the mask behind.
pub const COPYING_TYPE: &str = "terraform_data";
/// Shorter values would match ordinary words, and the masks would give them away.
const SHORTEST_DECLARED: usize = 4;
const SHORTEST_MARKED: usize = 8;
/// How the name of a field ends, in lower case and without punctuation, if the field is the secret itself.
const SECRET_FIELDS: [&str; 12] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "passphrase",
    "pin",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
];
/// The same for what is stored beside a secret, and is public elsewhere.
const COMPANION_FIELDS: [&str; 11] = [
    "user",
    "username",
    "login",
    "host",
    "hostname",
    "port",
    "engine",
    "dbname",
    "database",
    "region",
    "identifier",
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sensitive {
    /// What someone said is secret: secrets, sensitive variables and sensitive outputs.
    declared: BTreeSet<String>,
    /// What a provider marks, which includes much that is harmless, such as every SSM parameter's value.
    marked: BTreeSet<String>,
    /// Secrets that are too short to look for inside other text.
    #[serde(default)]
    short: BTreeSet<String>,
    /// As `TYPE.NAME`. Their addresses are never masked.
    #[serde(default)]
    resources: BTreeSet<String>,
}

/// How sure it is that a part of a sensitive value is itself a secret.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Secret,
    Unknown,
    Companion,
}

impl Field {
    fn named(name: &str) -> Self {
        let name = name
            .to_lowercase()
            .replace(|character: char| !character.is_alphabetic(), "");
        let ends_with = |endings: &[&str]| {
            endings.iter().any(|ending| {
                name.ends_with(ending) || name.trim_end_matches('s').ends_with(ending)
            })
        };
        if ends_with(&SECRET_FIELDS) {
            Self::Secret
        } else if ends_with(&COMPANION_FIELDS) {
            Self::Companion
        } else {
            Self::Unknown
        }
    }

    /// A field that might be anything is taken for a secret, unless it is a short word or number such as `admin` or 5432.
    fn is_secret(self, text: &str) -> bool {
        let is_word = text.chars().all(char::is_alphabetic) || text.chars().all(char::is_numeric);
        self == Self::Secret || self == Self::Unknown && (text.len() >= SHORTEST_MARKED || !is_word)
    }
}

/// Calls `found` with the text of each leaf, and the field that it is in.
fn leaves(value: &Value, field: Field, found: &mut dyn FnMut(&str, Field)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| leaves(item, field, found)),
        Value::Object(entries) => entries
            .iter()
            .for_each(|(name, entry)| leaves(entry, Field::named(name), found)),
        Value::Number(number) => found(number.as_str(), field),
        Value::String(text) => found(text, field),
        Value::Null | Value::Bool(_) => {}
    }
}

/// The same for a text that is a JSON document, since whoever gets one often takes it apart.
fn inner_leaves(text: &str, found: &mut dyn FnMut(&str, Field)) {
    if text.trim_start().starts_with(['{', '[']) {
        leaves(
            &serde_json::from_str(text).unwrap_or_default(),
            Field::Unknown,
            found,
        );
    }
}

/// Adds the text whole and line by line, since logs are redacted a line at a time.
fn add(text: &str, shortest: usize, into: &mut BTreeSet<String>) {
    if text.trim().len() >= shortest {
        into.insert(text.trim().to_owned());
        into.extend(
            text.lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST_MARKED)
                .map(str::to_owned),
        );
    }
}

/// The parts of `value` that `mask`, in the plan's format, marks.
fn masked_parts(value: &Value, mask: &Value, found: &mut impl FnMut(&Value)) {
    match (mask, value) {
        (Value::Bool(true), _) => found(value),
        (Value::Array(masks), Value::Array(items)) => masks
            .iter()
            .zip(items)
            .for_each(|(mask, item)| masked_parts(item, mask, found)),
        (Value::Object(masks), _) => masks
            .iter()
            .for_each(|(key, mask)| masked_parts(&value[key], mask, found)),
        _ => {}
    }
}

/// Mends the mask of a resource of [`COPYING_TYPE`].
pub fn mask_copy(mask: &mut Value) {
    if let Some(input) = mask
        .get("input")
        .filter(|_| mask["output"] != true)
        .cloned()
    {
        mask["output"] = input;
    }
}

/// It shows none of its values.
impl std::fmt::Debug for Sensitive {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Sensitive").finish_non_exhaustive()
    }
}

impl Sensitive {
    fn add(&mut self, text: &str, is_secret: bool) {
        match text.trim().len() {
            _ if !is_secret => add(text, SHORTEST_MARKED, &mut self.marked),
            0 => {}
            1..SHORTEST_DECLARED => _ = self.short.insert(text.to_owned()),
            _ => add(text, SHORTEST_DECLARED, &mut self.declared),
        }
    }

    pub fn declare(&mut self, value: &Value) {
        leaves(value, Field::Secret, &mut |text, field| {
            self.add(text, field.is_secret(text));
            inner_leaves(text, &mut |text, field| {
                self.add(text, field.is_secret(text))
            });
        });
    }

    pub fn declare_secret(&mut self, secret: &Secret) {
        self.declare(&secret.expose().into());
    }

    /// Takes the parts of `value` that `mask`, in the plan's format, marks.
    pub fn mark(&mut self, value: &Value, mask: &Value) {
        let mut found = Self::default();
        masked_parts(value, mask, &mut |part| found.output(part));
        let all = found.declared.into_iter().chain(found.marked);
        self.marked
            .extend(all.filter(|text| text.len() >= SHORTEST_MARKED));
    }

    /// Takes the marked parts of a resource's `values`, and notes the resource.
    pub fn resource(&mut self, kind: &str, name: &str, values: &Value, mask: &Value) {
        self.spare(kind, name);
        self.mark(values, mask);
        if kind == COPYING_TYPE {
            masked_parts(&values["input"], &mask["input"], &mut |part| {
                self.mark_copied(part)
            });
        }
    }

    /// For a value that is copied with no mask. It may be a secret that has since been rotated, so that nothing else
    /// tells of it, and is looked for even if it is short.
    pub fn mark_copied(&mut self, value: &Value) {
        let mut copied = Self::default();
        copied.declare(value);
        self.marked
            .extend(copied.declared.into_iter().chain(copied.marked));
        self.short.extend(copied.short);
    }

    /// Takes the old values that declared secrets replace. Each change is a value before, and after.
    pub fn mark_rotated<'a>(&mut self, changes: impl Iterator<Item = (&'a Value, &'a Value)>) {
        let secrets = self.declared_redactor();
        for old in
            changes.flat_map(|(before, after)| rotation::predecessors(before, after, &secrets))
        {
            self.mark_copied(&old.into());
        }
    }

    /// A sensitive output is often a whole resource with one password in it. So of its fields, only those that are named
    /// like a secret count as declared.
    pub fn output(&mut self, value: &Value) {
        let field = if value.is_string() {
            Field::Secret
        } else {
            Field::Unknown
        };
        leaves(value, field, &mut |text, field| {
            self.add(text, field == Field::Secret);
            inner_leaves(text, &mut |text, field| {
                if field == Field::Secret {
                    self.add(text, true);
                }
            });
        });
    }

    /// Takes the values that came from sensitive outputs.
    pub fn take_from<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expression>) {
        for leaf in expressions.into_iter().flat_map(Expression::leaves) {
            if let Expression::Sensitive(value) = leaf {
                self.output(value);
            }
        }
    }

    /// Notes a resource, so that its address stays readable even if its name is also a secret.
    pub fn spare(&mut self, kind: &str, name: &str) {
        self.resources.insert(format!("{kind}.{name}"));
    }

    pub fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.marked.is_empty() && self.short.is_empty()
    }

    /// Those of its values that `text` holds, in any form that is masked.
    pub fn found_in(&self, text: &str) -> Self {
        let is_found = |value: &&String| {
            let alone = BTreeSet::from([value.to_string()]);
            Redactor::new(&alone, std::iter::empty(), BTreeSet::new()).finds(text)
        };
        let found = |values: &BTreeSet<String>| values.iter().filter(is_found).cloned().collect();
        let is_whole_value =
            |value: &&String| text.contains(&Value::from(value.as_str()).to_string());
        Self {
            declared: found(&self.declared),
            marked: found(&self.marked),
            short: self.short.iter().filter(is_whole_value).cloned().collect(),
            resources: BTreeSet::new(),
        }
    }

    pub fn extend(&mut self, other: Sensitive) {
        self.declared.extend(other.declared);
        self.marked.extend(other.marked);
        self.short.extend(other.short);
        self.resources.extend(other.resources);
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(
            &self.declared,
            self.marked.iter().cloned(),
            self.resources.clone(),
        )
    }

    /// For the engine's own text, in which a short secret can be told by its quotes.
    pub fn strict_redactor(&self) -> Redactor {
        let quoted = self
            .short
            .iter()
            .map(|text| Value::from(text.as_str()).to_string());
        Redactor::new(
            &self.declared,
            self.marked.iter().cloned().chain(quoted),
            self.resources.clone(),
        )
    }

    /// For ids and outputs, which over-masking would make useless.
    pub fn declared_redactor(&self) -> Redactor {
        Redactor::new(&self.declared, std::iter::empty(), self.resources.clone())
    }

    /// The names of the `variables` that are a secret, hold one, or are a good part of one.
    pub fn among<'a>(
        &self,
        variables: impl IntoIterator<Item = (&'a String, Value)>,
    ) -> BTreeSet<String> {
        let redactor = self.redactor();
        let is_covered = |value: &Value| {
            let text = as_text(value);
            let is_part = |secret: &String| {
                text.len() >= SHORTEST_MARKED.min(secret.len() / 2) && secret.contains(&text)
            };
            let mut has_short = false;
            leaves(value, Field::Unknown, &mut |leaf, _| {
                has_short |= self.short.contains(leaf)
            });
            inner_leaves(&text, &mut |leaf, _| has_short |= self.short.contains(leaf));
            has_short || redactor.finds(&text) || self.declared.iter().any(is_part)
        };
        variables
            .into_iter()
            .filter(|(_, value)| is_covered(value))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Makes sensitive any output that holds a declared value, whatever the engine says of it.
    pub fn promote(&self, outputs: &mut Outputs) {
        let redactor = self.declared_redactor();
        for output in outputs.values_mut() {
            output.sensitive |= redactor.finds(&as_text(&output.value));
        }
    }
}
