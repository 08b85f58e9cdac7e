//! The outputs of a provisioner or a step.

use std::collections::BTreeMap;

use plangate_base::{Code, Failure, ids::is_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub value: Value,
    #[serde(default)]
    pub sensitive: bool,
    /// As a state file writes it. JSON alone does not tell a set from a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#type: Option<Value>,
}

impl Output {
    pub fn new(value: Value, sensitive: bool) -> Self {
        Self {
            value,
            sensitive,
            r#type: None,
        }
    }
}

pub fn without_types(outputs: &Outputs) -> Outputs {
    let plain = |output: &Output| Output::new(output.value.clone(), output.sensitive);
    outputs
        .iter()
        .map(|(name, output)| (name.clone(), plain(output)))
        .collect()
}

pub type Outputs = BTreeMap<String, Output>;

/// What a script wrote to `$PLANGATE_OUTPUT`: one JSON object, or lines of `NAME=VALUE`.
pub fn exports(text: &str) -> Result<Outputs, Failure> {
    let invalid = |message: String| {
        Failure::new(
            Code::ScriptFailed,
            message,
            "write NAME=VALUE lines, or one JSON object, to $PLANGATE_OUTPUT",
        )
    };
    let pair = |(index, line): (usize, &str)| match line.split_once('=') {
        Some((name, value)) if is_name(name) => Ok((name.to_owned(), Value::from(value))),
        _ => Err(invalid(format!(
            "line {} of the script's outputs is not NAME=VALUE",
            index + 1
        ))),
    };
    let values: BTreeMap<String, Value> = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text)
            .map_err(|error| invalid(format!("the script's outputs are not JSON: {error}")))?,
        false => text
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.is_empty())
            .map(pair)
            .collect::<Result<_, _>>()?,
    };
    Ok(values
        .into_iter()
        .map(|(name, value)| (name, Output::new(value, false)))
        .collect())
}
