//! The parts of the engine's `show -json` that plangate reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    outputs::{Output, Outputs},
    redact::Sensitive,
};

#[derive(Deserialize)]
pub struct PlanJson {
    #[serde(default)]
    pub resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    pub resource_drift: Vec<ResourceChange>,
    #[serde(default)]
    pub output_changes: BTreeMap<String, Change>,
    #[serde(default)]
    variables: BTreeMap<String, Variable>,
    #[serde(default)]
    configuration: Configuration,
    #[serde(default)]
    prior_state: PriorState,
}

#[derive(Deserialize)]
pub struct ResourceChange {
    pub address: String,
    pub previous_address: Option<String>,
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    pub change: Change,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    pub actions: Vec<String>,
    pub before: Value,
    pub after: Value,
    pub after_unknown: Value,
    pub before_sensitive: Value,
    pub after_sensitive: Value,
    pub replace_paths: Vec<Vec<Value>>,
    pub importing: Option<Value>,
}

#[derive(Deserialize)]
struct Variable {
    #[serde(default)]
    value: Value,
}

#[derive(Default, Deserialize)]
struct Configuration {
    #[serde(default)]
    root_module: ModuleConfiguration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleConfiguration {
    variables: BTreeMap<String, Declaration>,
    outputs: BTreeMap<String, Declaration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declaration {
    sensitive: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorState {
    values: PriorValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorValues {
    root_module: ModuleValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleValues {
    resources: Vec<ResourceValues>,
    child_modules: Vec<ModuleValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceValues {
    values: Value,
    sensitive_values: Value,
}

impl ModuleValues {
    fn mark(&self, sensitive: &mut Sensitive) {
        self.resources
            .iter()
            .for_each(|resource| sensitive.mark(&resource.values, &resource.sensitive_values));
        self.child_modules.iter().for_each(|module| module.mark(sensitive));
    }
}

/// Whether a mask marks anything at all.
pub(super) fn any(mask: &Value) -> bool {
    match mask {
        Value::Array(masks) => masks.iter().any(any),
        Value::Object(masks) => masks.values().any(any),
        other => *other == true,
    }
}

impl PlanJson {
    /// Takes every output for a sensitive one.
    pub fn mark_outputs(&mut self) {
        self.output_changes.values_mut().for_each(|change| {
            (change.before_sensitive, change.after_sensitive) = (true.into(), true.into())
        });
    }

    /// Every sensitive value that the plan knows.
    pub fn sensitive(&self) -> Sensitive {
        let mut sensitive = Sensitive::default();
        for (name, _) in
            self.configuration.root_module.variables.iter().filter(|(_, declared)| declared.sensitive)
        {
            self.variables.get(name).into_iter().for_each(|variable| sensitive.declare(&variable.value));
        }
        for ResourceChange { change, .. } in self.resource_changes.iter().chain(&self.resource_drift) {
            sensitive.mark(&change.before, &change.before_sensitive);
            sensitive.mark(&change.after, &change.after_sensitive);
        }
        for change in self
            .output_changes
            .values()
            .filter(|change| any(&change.before_sensitive) || any(&change.after_sensitive))
        {
            sensitive.output(&change.before);
            sensitive.output(&change.after);
        }
        self.prior_state.values.root_module.mark(&mut sensitive);
        sensitive
    }

    /// Whether the apply may make a sensitive value that nobody knows yet.
    pub fn makes_secrets(&self) -> bool {
        let changes =
            self.resource_changes.iter().map(|resource| &resource.change).chain(self.output_changes.values());
        changes.into_iter().any(|change| any(&change.after_sensitive) && any(&change.after_unknown))
    }

    /// Every declared output, as null. The engine leaves an output that is null out of the state.
    pub fn null_outputs(&self) -> Outputs {
        let declared = self.configuration.root_module.outputs.iter();
        declared
            .map(|(name, declared)| {
                (name.clone(), Output { value: Value::Null, sensitive: declared.sensitive })
            })
            .collect()
    }
}
