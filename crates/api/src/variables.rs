//! A run's variables as others may see them.

use std::collections::BTreeMap;

use plangate_mask::MASK;
use plangate_run::machine::{
    stage::Stage,
    variables::{Secrecy, secrecy},
};
use plangate_spec::RunSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// Of all the values together, so that a run fits an answer of the API.
const MOST_BYTES: usize = 1 << 20;
const NOT_YET: &str = "(hidden until a plan shows that it is not sensitive)";
const TOO_LARGE: &str = "(TOO LARGE TO SHOW: the run's variables are over 1 MiB)";

/// The variables that a revision was applied with.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct VariablesView {
    pub values: BTreeMap<String, Value>,
    /// The names of those that are not shown, such as secrets.
    pub hidden: Vec<String>,
}

impl VariablesView {
    /// `stages` are in the spec's order.
    pub fn new(spec: &RunSpec, stages: &[Stage]) -> Self {
        let mut view = Self::default();
        for (name, value) in each(spec, stages) {
            match value {
                Ok(value) => _ = view.values.insert(name.clone(), value.clone()),
                Err(_) => view.hidden.push(name.clone()),
            }
        }
        view
    }
}

/// Each variable's value, or the words that stand in its place.
fn each<'a>(
    spec: &'a RunSpec,
    stages: &'a [Stage],
) -> impl Iterator<Item = (&'a String, Result<&'a Value, &'static str>)> {
    let mut room = MOST_BYTES;
    spec.variables.iter().map(move |(name, value)| {
        let shown = match secrecy(spec, stages, name) {
            Secrecy::Sensitive => Err(MASK),
            Secrecy::Undecided => Err(NOT_YET),
            Secrecy::Plain => match room.checked_sub(value.to_string().len()) {
                Some(left) => {
                    room = left;
                    Ok(value)
                }
                None => Err(TOO_LARGE),
            },
        };
        (name, shown)
    })
}

/// `stages` are in the spec's order.
pub fn shown(spec: &RunSpec, stages: &[Stage]) -> BTreeMap<String, Value> {
    each(spec, stages)
        .map(|(name, value)| (name.clone(), value.map_or_else(Value::from, Value::clone)))
        .collect()
}
