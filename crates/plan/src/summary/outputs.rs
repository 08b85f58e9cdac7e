//! What a plan would make of the outputs that it changes.

use std::collections::BTreeMap;

use plangate_expression::{Output, Outputs};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::{PlanJson, marks_any};

pub type PlannedOutputs = BTreeMap<String, PlannedOutput>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlannedOutput {
    Known(Output),
    /// Some part of it is known only after the apply.
    Unknown,
    Removed,
}

impl PlanJson {
    /// `declared` has the outputs that stay, as null, when the state no longer has them.
    pub fn planned_outputs(&self, declared: &Outputs) -> PlannedOutputs {
        let planned = self.changed_outputs().map(|(name, change)| {
            let output = if marks_any(&change.after_unknown) {
                PlannedOutput::Unknown
            } else if change.after == Value::Null {
                let null = declared.get(name).cloned();
                null.map_or(PlannedOutput::Removed, PlannedOutput::Known)
            } else {
                PlannedOutput::Known(Output {
                    value: change.after.clone(),
                    sensitive: marks_any(&change.after_sensitive),
                    r#type: self.type_of_output(name),
                })
            };
            (name.clone(), output)
        });
        planned.collect()
    }
}
