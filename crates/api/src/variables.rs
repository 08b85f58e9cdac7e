//! A run's variables as others may see them. One can turn out to be a secret only when a plan takes it.

use std::collections::BTreeMap;

use plangate_expression::{Expression, as_text};
use plangate_mask::MASK;
use plangate_run::stage::Stage;
use plangate_spec::{Inputs, RunSpec};
use serde_json::Value;

/// Of all the values together, so that a run fits an answer of the API.
const MOST_BYTES: usize = 1 << 20;
const NOT_YET: &str = "(hidden until a plan shows that it is not sensitive)";

/// `stages` are in the spec's order.
pub fn shown(spec: &RunSpec, stages: &[Stage]) -> BTreeMap<String, Value> {
    let mut room = MOST_BYTES;
    let show = |(name, value): (&String, &Value)| {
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
                let names = step
                    .planned()
                    .and_then(|planned| planned.sensitive_variables.as_ref());
                let found = names.map(|names| names.contains(name));
                let mut derived = spec.derived.get(name).into_iter().flatten();
                let is_taken = takes(inputs, value)
                    || derived.any(|text| takes(inputs, &text.as_str().into()));
                if found == Some(true) || is_taken {
                    is_sensitive.push(found);
                }
            }
        }
        let value = match is_sensitive.into_iter().max() {
            Some(Some(true)) => MASK.into(),
            Some(None) => NOT_YET.into(),
            Some(Some(false)) | None => match room.checked_sub(value.to_string().len()) {
                Some(left) => {
                    room = left;
                    value.clone()
                }
                None => "(TOO LARGE TO SHOW: the run's variables are over 1 MiB)".into(),
            },
        };
        (name.clone(), value)
    };
    spec.variables.iter().map(show).collect()
}

/// Variables are already in their places, so this goes by their text. Of a list or a map, any part counts.
fn takes(inputs: &Inputs, value: &Value) -> bool {
    let given: Vec<String> = (inputs.expressions().flat_map(Expression::leaves))
        .filter_map(|leaf| {
            if let Expression::Value(value) = leaf {
                Some(as_text(value))
            } else {
                None
            }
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
