//! Redaction by value. The engine's masks miss some copies of a sensitive value:
//! `terraform_data.output`, and whatever a provisioner block prints.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Secret, expression::Expression, outputs::Outputs};

pub const MASK: &str = "(sensitive)";
/// Shorter values would match ordinary words, and the masks would give them away.
const SHORTEST_DECLARED: usize = 4;
const SHORTEST_MARKED: usize = 8;

/// The values to hide.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sensitive {
    /// What someone said is secret: secrets, sensitive variables and sensitive outputs.
    declared: BTreeSet<String>,
    /// What a provider marks, which includes much that is harmless, such as every SSM parameter's value.
    marked: BTreeSet<String>,
}

impl Sensitive {
    pub fn declare(&mut self, value: &Value) {
        collect(value, SHORTEST_DECLARED, &mut self.declared);
    }

    /// A secret that is a JSON document is often taken apart by whoever gets it.
    pub fn declare_secret(&mut self, secret: &Secret) {
        self.declare(&secret.expose().into());
        self.mark(&serde_json::from_str(secret.expose()).unwrap_or_default(), &Value::Bool(true));
    }

    /// Takes the parts of `value` that `mask`, in the plan's format, marks.
    pub fn mark(&mut self, value: &Value, mask: &Value) {
        match (mask, value) {
            (Value::Bool(true), _) => collect(value, SHORTEST_MARKED, &mut self.marked),
            (Value::Array(masks), Value::Array(items)) => {
                masks.iter().zip(items).for_each(|(mask, item)| self.mark(item, mask))
            }
            (Value::Object(masks), _) => masks.iter().for_each(|(key, mask)| self.mark(&value[key], mask)),
            _ => {}
        }
    }

    /// A sensitive map is often a host, a user and one password, so only a whole string counts as declared.
    pub fn output(&mut self, value: &Value) {
        if value.is_string() { self.declare(value) } else { self.mark(value, &Value::Bool(true)) }
    }

    /// Takes the values that came from sensitive outputs.
    pub fn take_from<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expression>) {
        for leaf in expressions.into_iter().flat_map(Expression::leaves) {
            if let Expression::Sensitive(value) = leaf {
                self.output(value);
            }
        }
    }

    pub fn extend(&mut self, other: Sensitive) {
        self.declared.extend(other.declared);
        self.marked.extend(other.marked);
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.declared.iter().chain(&self.marked))
    }

    /// For addresses, which over-masking would make useless.
    pub fn declared_redactor(&self) -> Redactor {
        Redactor::new(self.declared.iter())
    }

    /// Makes sensitive any output that holds a declared value, whatever the engine says of it.
    pub fn promote(&self, outputs: &mut Outputs) {
        let redactor = self.declared_redactor();
        for output in outputs.values_mut() {
            output.sensitive |= redactor.finds(&output.value.to_string());
        }
    }
}

/// Adds each leaf of `value` as it is, as JSON writes it, and line by line, since logs are redacted a line at a time.
fn collect(value: &Value, shortest: usize, into: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, shortest, into)),
        Value::Object(entries) => entries.values().for_each(|entry| collect(entry, shortest, into)),
        Value::Number(number) => collect(&number.to_string().into(), shortest, into),
        Value::String(text) if text.trim().len() >= shortest => {
            let quoted = value.to_string();
            into.insert(quoted[1..quoted.len() - 1].to_owned());
            into.insert(text.trim().to_owned());
            into.extend(
                text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_MARKED).map(str::to_owned),
            );
        }
        _ => {}
    }
}

#[derive(Clone)]
pub struct Redactor(AhoCorasick);

impl Redactor {
    fn new<'a>(values: impl Iterator<Item = &'a String>) -> Self {
        // The automaton takes tens of bytes for each byte of a value.
        let pieces = values.flat_map(|value| pieces(value));
        let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(pieces);
        Self(automaton.expect("the patterns are within the automaton's limits"))
    }

    pub fn finds(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Masks every occurrence, so that two values that overlap leave no part of either.
    pub fn redact(&self, text: &str) -> String {
        let mut found: Vec<(usize, usize)> =
            self.0.find_overlapping_iter(text).map(|found| (found.start(), found.end())).collect();
        found.sort_unstable();
        let mut redacted = String::new();
        let mut done = 0;
        for (start, end) in found {
            if start > done || redacted.is_empty() {
                redacted.push_str(&text[done..start]);
                redacted.push_str(MASK);
            }
            done = done.max(end);
        }
        redacted + &text[done..]
    }
}

/// A value whole, or only its two ends if it is longer than any line or attribute that is ever shown.
fn pieces(value: &str) -> Vec<&str> {
    const LONGEST: usize = 32 << 10;
    if value.len() <= LONGEST {
        return vec![value];
    }
    vec![
        &value[..value.floor_char_boundary(LONGEST)],
        &value[value.ceil_char_boundary(value.len() - LONGEST)..],
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_masked_raw_escaped_overlapping_and_line_by_line() {
        let mut sensitive = Sensitive::default();
        sensitive.declare(&json!(["pa\"ss", "abcdef", "defghi", "first line\nsecond line", "no"]));
        let redactor = sensitive.redactor();
        assert_eq!(redactor.redact(r#"pa"ss and "pa\"ss""#), r#"(sensitive) and "(sensitive)""#);
        assert_eq!(redactor.redact("[abcdefghi] no"), "[(sensitive)] no");
        assert_eq!(redactor.redact("> second line"), "> (sensitive)");
    }

    #[test]
    fn only_a_declared_value_makes_an_output_sensitive() {
        let mut sensitive = Sensitive::default();
        sensitive.declare(&json!("hunter2"));
        sensitive.mark(&json!({"value": "ami-0123456789"}), &json!({"value": true}));
        let mut outputs: Outputs = serde_json::from_value(
            json!({"url": {"value": ["db://u:hunter2@h"]}, "ami": {"value": "ami-0123456789"}}),
        )
        .unwrap();
        sensitive.promote(&mut outputs);
        assert!(outputs["url"].sensitive && !outputs["ami"].sensitive);
    }
}
