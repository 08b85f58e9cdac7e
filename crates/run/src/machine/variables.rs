//! Which of a run's variables are secrets. One can turn out to be so only when a plan takes it.

use plangate_expression::{Expression, as_text};
use plangate_spec::{RunSpec, job::HiddenVariables};
use serde_json::Value;

use super::stage::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secrecy {
    Plain,
    /// A plan takes it, and has not yet been made.
    Undecided,
    Sensitive,
}

/// `stages` are in the spec's order.
pub fn secrecy(spec: &RunSpec, stages: &[Stage], name: &str) -> Secrecy {
    let forms = spec
        .forms_of_variables()
        .filter(|(other, _)| *other == name);
    let forms: Vec<Value> = forms.map(|(_, form)| form).collect();
    // What each plan that takes the value has found, if it has been made.
    let mut is_sensitive = Vec::new();
    for (written, stage) in spec
        .stages()
        .zip(stages)
        .filter(|(written, _)| written.skipped.is_none())
    {
        for (written, step) in written.steps.iter().zip(&stage.steps) {
            let Some((_, inputs)) = written.planned() else {
                continue;
            };
            let in_doubt = step
                .recheck()
                .and_then(|recheck| Some(&recheck.earlier.as_ref()?.1));
            let names = (step.planned().or(in_doubt))
                .and_then(|planned| planned.sensitive_variables.as_ref());
            let found = names.map(|names| names.contains(name));
            if found == Some(true) || forms.iter().any(|form| takes(inputs.expressions(), form)) {
                is_sensitive.push(found);
            }
        }
    }
    match is_sensitive.into_iter().max() {
        Some(Some(true)) => Secrecy::Sensitive,
        Some(None) => Secrecy::Undecided,
        Some(Some(false)) | None => Secrecy::Plain,
    }
}

/// Those that a step with these `expressions` is given, and must not show.
pub fn hidden_in(spec: &RunSpec, stages: &[Stage], expressions: &[&Expression]) -> HiddenVariables {
    let mut hidden = HiddenVariables::default();
    for (name, form) in spec.forms_of_variables() {
        if takes(expressions.iter().copied(), &form) {
            match secrecy(spec, stages, name) {
                Secrecy::Sensitive => hidden.sensitive.declare(&form),
                Secrecy::Undecided => hidden.undecided.declare(&form),
                Secrecy::Plain => {}
            }
        }
    }
    hidden
}

/// Variables are already in their places, so this goes by their text. Of a list or a map, any part counts.
fn takes<'a>(expressions: impl Iterator<Item = &'a Expression>, value: &Value) -> bool {
    let given: Vec<String> = (expressions.flat_map(Expression::leaves))
        .filter_map(|leaf| match leaf {
            Expression::Value(value) => Some(as_text(value)),
            _ => None,
        })
        .collect();
    holds(&given, value)
        || value
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok())
            .is_some_and(|value| holds(&given, &value))
}

fn holds(texts: &[String], value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(texts, item)),
        Value::Object(entries) => entries.values().any(|entry| holds(texts, entry)),
        leaf => {
            let plain = as_text(leaf);
            let quoted = Value::from(plain.as_str()).to_string();
            texts
                .iter()
                .any(|text| text.contains(&plain) || text.contains(&quoted[1..quoted.len() - 1]))
        }
    }
}
