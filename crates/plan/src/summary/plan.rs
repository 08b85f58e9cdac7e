//! The parts of the engine's `show -json` that plangate reads.

use std::collections::BTreeMap;

use plangate_expression::{Output, Outputs};
use serde::Deserialize;
use serde_json::Value;

use super::Effect;
use crate::redact::{COPYING_TYPE, Sensitive, mask_copy};

/// All that the engines are known to plan. The last three are for ephemeral resources.
const ACTIONS: [&str; 9] = [
    "no-op", "create", "read", "update", "delete", "forget", "open", "renew", "close",
];

#[derive(Deserialize)]
pub struct PlanJson {
    #[serde(default)]
    pub resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    pub resource_drift: Vec<ResourceChange>,
    #[serde(default)]
    pub output_changes: BTreeMap<String, Change>,
    #[serde(default)]
    pub action_invocations: Vec<Invocation>,
    #[serde(default)]
    checks: Vec<Check>,
    #[serde(default)]
    variables: BTreeMap<String, Variable>,
    #[serde(default)]
    configuration: Configuration,
    #[serde(default)]
    prior_state: PriorState,
    #[serde(default)]
    planned_values: PlannedValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedValues {
    outputs: BTreeMap<String, Typed>,
}

#[derive(Deserialize)]
struct Typed {
    r#type: Option<Value>,
}

#[derive(Deserialize)]
pub struct ResourceChange {
    pub address: String,
    #[serde(default)]
    pub r#type: String,
    #[serde(default)]
    pub name: String,
    pub previous_address: Option<String>,
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    pub change: Change,
    /// See [`PlanJson::name_triggers`].
    #[serde(skip)]
    pub triggered_by: Vec<String>,
    /// See [`PlanJson::doubt_replacements`].
    #[serde(skip)]
    pub may_be_replaced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub address: String,
    config_values: Value,
    config_unknown: Value,
    config_sensitive: Value,
    pub lifecycle_action_trigger: Option<Trigger>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Trigger {
    pub triggering_resource_address: String,
    pub action_trigger_event: String,
    pub action_trigger_block_index: u32,
    pub actions_list_index: u32,
}

/// A `check` block, or whatever else has conditions. Its instances have the same form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    address: CheckAddress,
    status: String,
    instances: Vec<Check>,
    problems: Vec<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CheckAddress {
    to_display: String,
}

#[derive(Deserialize)]
struct Problem {
    message: String,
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
    r#type: String,
    name: String,
    values: Value,
    sensitive_values: Value,
}

impl ModuleValues {
    fn mark(&self, sensitive: &mut Sensitive) {
        for ResourceValues {
            r#type,
            name,
            values,
            sensitive_values,
        } in &self.resources
        {
            sensitive.resource(r#type, name, values, sensitive_values);
        }
        self.child_modules
            .iter()
            .for_each(|module| module.mark(sensitive));
    }
}

impl Change {
    pub fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|listed| listed == action)
    }

    pub(super) fn has_unknown_action(&self) -> bool {
        let is_known = |action: &String| ACTIONS.contains(&action.as_str());
        !self.actions.iter().all(is_known)
    }

    pub(super) fn effect(&self) -> Option<Effect> {
        match (self.does("create"), self.does("delete")) {
            _ if self.has_unknown_action() => Some(Effect::Unknown),
            (true, true) => Some(Effect::Replace),
            (false, true) => Some(Effect::Delete),
            _ if self.does("forget") => Some(Effect::Forget),
            (true, false) => Some(Effect::Create),
            _ if self.does("update") => Some(Effect::Update),
            _ => self.importing.as_ref().map(|_| Effect::Import),
        }
    }
}

impl ResourceChange {
    pub fn moved_from(&self) -> Option<&str> {
        self.previous_address
            .as_deref()
            .filter(|previous| *previous != self.address)
    }

    /// `None` for a resource that the plan leaves alone or only reads.
    pub fn effect(&self) -> Option<Effect> {
        self.change
            .effect()
            .or(self.moved_from().map(|_| Effect::Move))
    }
}

impl Invocation {
    /// Its configuration, as if that were created.
    pub(crate) fn as_change(&self) -> Change {
        Change {
            after: self.config_values.clone(),
            after_unknown: self.config_unknown.clone(),
            after_sensitive: self.config_sensitive.clone(),
            ..Change::default()
        }
    }
}

impl PlanJson {
    /// Gives the `output` of each `terraform_data` the mask of its `input`, of which it is a copy.
    pub fn mask_copies(&mut self) {
        for ResourceChange { r#type, change, .. } in self
            .resource_changes
            .iter_mut()
            .chain(&mut self.resource_drift)
        {
            if r#type == COPYING_TYPE {
                mask_copy(&mut change.before_sensitive);
                mask_copy(&mut change.after_sensitive);
            }
        }
    }

    /// The address and message of each condition that does not hold.
    pub(super) fn failed_checks(&self) -> Vec<(&str, &str)> {
        let mut failed = Vec::new();
        let instances = self.checks.iter().flat_map(|check| &check.instances);
        for Check {
            address, problems, ..
        } in instances.filter(|check| ["fail", "error"].contains(&check.status.as_str()))
        {
            let address = address.to_display.as_str();
            failed.extend(
                problems
                    .iter()
                    .map(|problem| (address, problem.message.as_str())),
            );
            failed.extend(
                problems
                    .is_empty()
                    .then_some((address, "it does not hold; the plan's log says why")),
            );
        }
        failed
    }

    /// The root module's variables, with their values.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &Value)> {
        let variables = self.variables.iter();
        variables.map(|(name, variable)| (name, &variable.value))
    }

    pub(super) fn is_sensitive_variable(&self, name: &str) -> bool {
        let declared = self.configuration.root_module.variables.get(name);
        declared.is_some_and(|declared| declared.sensitive)
    }

    /// Takes every output for a sensitive one.
    pub fn mark_outputs(&mut self) {
        self.output_changes.values_mut().for_each(|change| {
            (change.before_sensitive, change.after_sensitive) = (true.into(), true.into())
        });
    }

    /// Every sensitive value that the plan knows.
    pub fn sensitive(&self) -> Sensitive {
        let mut sensitive = Sensitive::default();
        for (name, _) in self
            .configuration
            .root_module
            .variables
            .iter()
            .filter(|(_, declared)| declared.sensitive)
        {
            self.variables
                .get(name)
                .into_iter()
                .for_each(|variable| sensitive.declare(&variable.value));
        }
        for ResourceChange {
            r#type,
            name,
            change,
            ..
        } in self.resource_changes.iter().chain(&self.resource_drift)
        {
            sensitive.resource(r#type, name, &change.before, &change.before_sensitive);
            sensitive.resource(r#type, name, &change.after, &change.after_sensitive);
        }
        for action in &self.action_invocations {
            sensitive.mark(&action.config_values, &action.config_sensitive);
        }
        for change in self.output_changes.values().filter(|change| {
            marks_any(&change.before_sensitive) || marks_any(&change.after_sensitive)
        }) {
            sensitive.output(&change.before);
            sensitive.output(&change.after);
        }
        self.prior_state.values.root_module.mark(&mut sensitive);
        sensitive
    }

    /// Each value that it changes: before, and after.
    pub fn values(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let changes = self
            .resource_changes
            .iter()
            .map(|resource| &resource.change)
            .chain(self.output_changes.values());
        changes.map(|change| (&change.before, &change.after))
    }

    /// Whether the apply may make a sensitive value that nobody knows yet.
    pub fn makes_secrets(&self) -> bool {
        let of_whole = |change: &Change| {
            marks_any(&change.after_sensitive)
                && may_overlap(&change.after_unknown, &change.after_sensitive)
        };
        let of_resource =
            |ResourceChange { r#type, change, .. }: &ResourceChange| match r#type.as_str() {
                // Its output is unknown until the apply, but is only a copy of its input.
                "terraform_data" => {
                    marks_any(&change.after_sensitive)
                        && may_overlap(
                            &change.after_unknown["input"],
                            &change.after_sensitive["input"],
                        )
                }
                _ => of_whole(change),
            };
        self.resource_changes.iter().any(of_resource) || self.output_changes.values().any(of_whole)
    }

    /// Whether all that it does is to read the data sources of `check` blocks, which every plan does again.
    pub fn only_runs_checks(&self) -> bool {
        let is_check = |resource: &ResourceChange| {
            resource.action_reason.as_deref() == Some("read_because_check_nested")
        };
        let is_idle = |resource: &ResourceChange| {
            resource.effect().is_none() && !resource.change.does("read")
        };
        let resources = || self.resource_changes.iter();
        resources().any(is_check)
            && resources().all(|resource| is_check(resource) || is_idle(resource))
            && self.changed_outputs().next().is_none()
            && self.action_invocations.is_empty()
    }

    pub(super) fn type_of_output(&self, name: &str) -> Option<Value> {
        self.planned_values.outputs.get(name)?.r#type.clone()
    }

    /// Every declared output, as null. The engine leaves an output that is null out of the state.
    pub fn null_outputs(&self) -> Outputs {
        let declared = self.configuration.root_module.outputs.iter();
        declared
            .map(|(name, declared)| (name.clone(), Output::new(Value::Null, declared.sensitive)))
            .collect()
    }
}

/// Whether something that is unknown is sensitive, or could turn out to hold something that is.
fn may_overlap(unknown: &Value, sensitive: &Value) -> bool {
    match unknown {
        _ if *sensitive == true => marks_any(unknown),
        Value::Array(items) => {
            (items.iter().enumerate()).any(|(index, item)| may_overlap(item, &sensitive[index]))
        }
        Value::Object(entries) => entries
            .iter()
            .any(|(key, entry)| may_overlap(entry, &sensitive[key])),
        // The mask of an unknown collection is an empty one, whatever its items will be.
        _ => *unknown == true && (sensitive.is_array() || sensitive.is_object()),
    }
}

/// Whether a mask marks anything at all.
pub fn marks_any(mask: &Value) -> bool {
    match mask {
        Value::Array(masks) => masks.iter().any(marks_any),
        Value::Object(masks) => masks.values().any(marks_any),
        other => *other == true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::may_overlap;

    #[test]
    fn a_secret_is_made_only_where_an_unknown_place_may_be_sensitive() {
        let sensitive = json!({"password": true, "rules": [{}, {"key": true}], "users": []});
        for (unknown, expected) in [
            (json!({"id": true, "rules": [{"key": true}, {}]}), false),
            (json!({"password": true}), true),
            (json!({"password": {"old": true}}), true),
            (json!({"rules": [{}, {"key": true}]}), true),
            (json!({"users": true}), true),
            (json!(true), true),
        ] {
            assert_eq!(may_overlap(&unknown, &sensitive), expected, "{unknown}");
        }
    }
}
