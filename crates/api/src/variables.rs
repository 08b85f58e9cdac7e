//! A run's variables as others may see them.

use std::collections::BTreeMap;

use plangate_mask::MASK;
use plangate_run::machine::{
    stage::Stage,
    variables::{Secrecy, secrecy},
};
use plangate_spec::RunSpec;
use serde_json::Value;

/// Of all the values together, so that a run fits an answer of the API.
const MOST_BYTES: usize = 1 << 20;
const NOT_YET: &str = "(hidden until a plan shows that it is not sensitive)";

/// `stages` are in the spec's order.
pub fn shown(spec: &RunSpec, stages: &[Stage]) -> BTreeMap<String, Value> {
    let mut room = MOST_BYTES;
    let show = |(name, value): (&String, &Value)| {
        let value = match secrecy(spec, stages, name) {
            Secrecy::Sensitive => MASK.into(),
            Secrecy::Undecided => NOT_YET.into(),
            Secrecy::Plain => match room.checked_sub(value.to_string().len()) {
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
