//! What a plan would make of the outputs that it changes.

use std::collections::BTreeMap;

use plangate_expression::{Output, Outputs, stand_in};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::{PlanJson, marks_any};

pub type PlannedOutputs = BTreeMap<String, PlannedOutput>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlannedOutput {
    Known(Output),
    /// With the engine's mask of the parts that are known only after the apply.
    PartlyKnown(Output, Value),
    Unknown,
    Removed,
}

/// Puts `stand_in` at each place that `mask` marks. The engine leaves such a key out of its object.
fn fill(value: &mut Value, mask: &Value, stand_in: &str) {
    match mask {
        Value::Bool(true) => *value = stand_in.into(),
        Value::Array(masks) => {
            let items = value.as_array_mut().into_iter().flatten();
            items
                .zip(masks)
                .for_each(|(item, mask)| fill(item, mask, stand_in));
        }
        Value::Object(masks) if value.is_object() => {
            let marking = masks.iter().filter(|(_, mask)| marks_any(mask));
            marking.for_each(|(key, mask)| fill(&mut value[key], mask, stand_in));
        }
        _ => {}
    }
}

impl PlannedOutput {
    /// With a stand-in for all that is not known yet. `origin` names the output. `None` if it is removed.
    pub fn with_stand_ins(&self, origin: &str) -> Option<Output> {
        let stand_in = stand_in::of(origin);
        match self {
            Self::Known(output) => Some(output.clone()),
            Self::PartlyKnown(output, mask) => {
                let mut output = output.clone();
                fill(&mut output.value, mask, &stand_in);
                Some(output)
            }
            Self::Unknown => Some(Output::new(stand_in.into(), false)),
            Self::Removed => None,
        }
    }
}

impl PlanJson {
    /// `declared` has the outputs that stay, as null, when the state no longer has them.
    pub fn planned_outputs(&self, declared: &Outputs) -> PlannedOutputs {
        let planned = self.changed_outputs().map(|(name, change)| {
            let is_sensitive = marks_any(&change.after_sensitive);
            let output = if change.after_unknown == true {
                PlannedOutput::Unknown
            } else if marks_any(&change.after_unknown) {
                let known = Output::new(change.after.clone(), is_sensitive);
                PlannedOutput::PartlyKnown(known, change.after_unknown.clone())
            } else if change.after == Value::Null {
                let null = declared.get(name).cloned();
                null.map_or(PlannedOutput::Removed, PlannedOutput::Known)
            } else {
                PlannedOutput::Known(Output {
                    value: change.after.clone(),
                    sensitive: is_sensitive,
                    r#type: self.type_of_output(name),
                })
            };
            (name.clone(), output)
        });
        planned.collect()
    }
}
