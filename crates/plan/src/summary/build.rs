//! From the engine's plan to its summary, its counts and its digest.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use plangate_base::{Digest, text::shorten};
use plangate_mask::Redactor;
use serde_json::Value;

use super::{
    Changes, Effect, FailedCheck, Operation, OutputSummary, ResourceSummary, Summary,
    diff::{self, Attribute},
    places::only_undoes_drift,
    plan::{Change, Invocation, PlanJson, ResourceChange, marks_any},
};
use crate::{address::without_keys, drift::Drifted, redact::Sensitive};

impl ResourceChange {
    /// Usually one entry. None for a resource that the plan leaves alone or only reads.
    fn summary(&self, redactor: &Redactor) -> Vec<ResourceSummary> {
        let (Some(action), change) = (self.effect(), &self.change) else {
            return Vec::new();
        };
        // What is forgotten stays as it is, though the plan has no values for it afterwards.
        let is_only_forgotten = action == Effect::Forget && !change.does("create");
        let attributes = if is_only_forgotten {
            Vec::new()
        } else {
            diff::attributes(change, redactor)
        };
        let mut parts = diff::in_parts(attributes, Attribute::bytes).into_iter();
        let imported_id = change
            .importing
            .as_ref()
            .and_then(|import| import.get("id"));
        let first = ResourceSummary {
            resource_outcome: None,
            moved_from: self.moved_from().map(str::to_owned),
            imported: change.importing.is_some(),
            deposed: self.deposed.clone(),
            reason: match action {
                Effect::Unknown => Some(shorten(&change.actions.join(", "), 200)),
                _ => self.action_reason.clone(),
            },
            forced_by: change
                .replace_paths
                .iter()
                .map(|path| redactor.redact(&diff::path_text(path)))
                .collect(),
            triggered_by: self.triggered_by.clone(),
            may_be_replaced: self.may_be_replaced,
            identity: match imported_id {
                Some(id) => Some(shorten(&redactor.redact(&format!("id {id}")), 1000)),
                None => diff::identity(change, redactor).filter(|_| action != Effect::Delete),
            },
            attributes: parts.next().unwrap_or_default(),
            ..ResourceSummary::bare(&self.address, action)
        };
        let more = |attributes| ResourceSummary {
            attributes,
            continued: true,
            ..ResourceSummary::bare(&self.address, action)
        };
        [first].into_iter().chain(parts.map(more)).collect()
    }

    fn read(&self, redactor: &Redactor) -> Vec<Operation> {
        let mut attributes = diff::attributes(&self.change, redactor);
        let cause = match self.action_reason.as_deref() {
            Some("read_because_config_unknown") => "its arguments are not known yet",
            Some("read_because_dependency_pending") => "it depends on what the plan changes",
            Some("read_because_check_nested") => {
                // It was read for the plan already, and its values feed only the check.
                attributes.clear();
                "again, for a check"
            }
            _ => "",
        };
        operation(&self.address, cause, attributes)
    }
}

impl Invocation {
    fn summary(&self, redactor: &Redactor) -> Vec<Operation> {
        let cause = self.lifecycle_action_trigger.as_ref().map_or(
            "invoked directly".to_owned(),
            |trigger| {
                // The event is written like `AfterCreate`.
                let event = trigger
                    .action_trigger_event
                    .replace("After", "after ")
                    .replace("Before", "before ");
                format!(
                    "{} of {}",
                    event.to_lowercase(),
                    trigger.triggering_resource_address
                )
            },
        );
        operation(
            &self.address,
            &cause,
            diff::attributes(&self.as_change(), redactor),
        )
    }
}

/// Whether `mask` marks the value at `path`, a part of it, or what holds it.
fn marks_at(mask: &Value, path: &[Value]) -> bool {
    match (mask, path) {
        (Value::Array(masks), [Value::Number(index), rest @ ..]) => {
            let inner = index.as_u64().and_then(|index| masks.get(index as usize));
            inner.is_some_and(|inner| marks_at(inner, rest))
        }
        (Value::Object(masks), [Value::String(key), rest @ ..]) => {
            masks.get(key).is_some_and(|inner| marks_at(inner, rest))
        }
        _ => marks_any(mask),
    }
}

fn operation(address: &str, cause: &str, attributes: Vec<Attribute>) -> Vec<Operation> {
    let part = |(index, attributes)| Operation {
        address: address.to_owned(),
        cause: if index == 0 { cause } else { "continued" }.to_owned(),
        attributes,
    };
    diff::in_parts(attributes, Attribute::bytes)
        .into_iter()
        .enumerate()
        .map(part)
        .collect()
}

fn output(name: &str, change: &Change, redactor: &Redactor) -> Vec<OutputSummary> {
    let Some(action) = change.effect() else {
        return Vec::new();
    };
    let [mut before, mut after] = diff::values(change, redactor);
    let mut attributes = diff::attributes(change, redactor);
    if matches!(&attributes[..], [only] if only.path.is_empty() && only.lines.is_empty() && only.note.is_none())
    {
        attributes.clear();
    }
    for Attribute { path, .. } in &mut attributes {
        let dot = if path.is_empty() || path.starts_with('[') {
            ""
        } else {
            "."
        };
        *path = format!("{name}{dot}{path}");
    }
    let part = |(index, attributes)| OutputSummary {
        name: name.to_owned(),
        action,
        before: before.take(),
        after: after.take(),
        attributes,
        continued: index > 0,
    };
    diff::in_parts(attributes, Attribute::bytes)
        .into_iter()
        .enumerate()
        .map(part)
        .collect()
}

impl PlanJson {
    pub fn changes(&self) -> Changes {
        let count = |test: &dyn Fn(&ResourceChange) -> bool| {
            self.resource_changes
                .iter()
                .filter(|resource| test(resource))
                .count() as u32
        };
        let with = |effect| count(&|resource| resource.effect() == Some(effect));
        let outputs = self.output_changes.values();
        let unknown_outputs = outputs.filter(|change| change.has_unknown_action());
        Changes {
            create: count(&|resource| {
                resource.change.does("create") && !resource.change.does("delete")
            }),
            update: with(Effect::Update),
            replace: with(Effect::Replace),
            delete: with(Effect::Delete),
            import: count(&|resource| resource.change.importing.is_some()),
            r#move: count(&|resource| resource.moved_from().is_some()),
            forget: with(Effect::Forget),
            unknown: with(Effect::Unknown) + unknown_outputs.count() as u32,
            may_replace: count(&|resource| resource.may_be_replaced),
            ..Changes::default()
        }
    }

    pub fn changed_outputs(&self) -> impl Iterator<Item = (&String, &Change)> {
        self.output_changes
            .iter()
            .filter(|(_, change)| change.effect().is_some())
    }

    pub fn summary(&self, sensitive: &Sensitive) -> Summary {
        let redactor = &sensitive.redactor();
        let mut resources: Vec<_> = self
            .resource_changes
            .iter()
            .flat_map(|resource| resource.summary(redactor))
            .collect();
        resources.sort_by_key(|resource| resource.action);
        let undoing = only_undoes_drift(self);
        for resource in resources.iter_mut().filter(|one| !one.continued) {
            resource.undoes_drift = undoing.contains(resource.address.as_str());
        }
        let reads = self
            .resource_changes
            .iter()
            .filter(|resource| resource.change.does("read"));
        let failed_check = |(address, message): (&str, &str)| FailedCheck {
            address: address.to_owned(),
            message: shorten(&redactor.redact(message), 16 << 10),
        };
        Summary {
            resources,
            outputs: self
                .changed_outputs()
                .flat_map(|(name, change)| output(name, change, redactor))
                .collect(),
            drift: self
                .drift()
                .flat_map(|resource| resource.summary(redactor))
                .collect(),
            actions: self
                .action_invocations
                .iter()
                .flat_map(|action| action.summary(redactor))
                .collect(),
            reads: reads.flat_map(|resource| resource.read(redactor)).collect(),
            failed_checks: self.failed_checks().into_iter().map(failed_check).collect(),
            ..Summary::default()
        }
    }

    /// The plan says only that `replace_triggered_by` brought a replacement about. `written` has its entries, by the
    /// resource's address without keys. Those that name a resource which changes are the ones that did.
    pub fn name_triggers(&mut self, written: &BTreeMap<String, Vec<String>>) {
        let is_triggered = |resource: &ResourceChange| {
            resource.action_reason.as_deref() == Some("replace_by_triggers")
        };
        if !self.resource_changes.iter().any(is_triggered) {
            return;
        }
        let changing = self
            .resource_changes
            .iter()
            .filter(|resource| resource.change.effect().is_some());
        let changing: BTreeSet<String> = changing
            .map(|resource| without_keys(&resource.address))
            .collect();
        for resource in self
            .resource_changes
            .iter_mut()
            .filter(|resource| is_triggered(resource))
        {
            let address = without_keys(&resource.address);
            let module = address
                .strip_suffix(&format!("{}.{}", resource.r#type, resource.name))
                .unwrap_or_default();
            let changes = |entry: &&String| {
                let named: Vec<String> = without_keys(entry)
                    .split('.')
                    .take(2)
                    .map(str::to_owned)
                    .collect();
                changing.contains(&format!("{module}{}", named.join(".")))
            };
            resource.triggered_by = written
                .get(&address)
                .into_iter()
                .flatten()
                .filter(changes)
                .cloned()
                .collect();
        }
    }

    /// For a plan with unknown inputs: marks each replacement that no known value forces.
    pub fn doubt_replacements(&mut self) {
        for resource in &mut self.resource_changes {
            let Change {
                replace_paths,
                after_unknown,
                ..
            } = &resource.change;
            let rests_on_unknown = match resource.action_reason.as_deref() {
                Some("replace_by_triggers") => true,
                _ if replace_paths.is_empty() => false,
                _ => (replace_paths.iter()).all(|path| marks_at(after_unknown, path)),
            };
            resource.may_be_replaced =
                rests_on_unknown && resource.effect() == Some(Effect::Replace);
        }
    }

    /// The resources that an apply would do something to.
    pub(crate) fn changing(&self) -> impl Iterator<Item = &ResourceChange> {
        let all = self.resource_changes.iter();
        all.filter(|resource| resource.effect().is_some())
    }

    /// A first refresh turns many an unset list into an empty one, and that is no change.
    pub(crate) fn drift(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_drift
            .iter()
            .filter(|resource| diff::differs(&resource.change.before, &resource.change.after))
    }

    /// What its refresh found changed outside.
    pub fn drifted(&self) -> Option<Drifted> {
        Drifted::of(self.drift().map(|resource| &resource.address))
    }

    /// A digest of all that an apply would do.
    pub fn effect(&self) -> Digest {
        let one = |name: &dyn fmt::Debug, change: &Change| {
            let Change {
                actions,
                before,
                after,
                after_unknown,
                importing,
                ..
            } = change;
            Digest::of(format!(
                "{name:?} {actions:?} {before} {after} {after_unknown} {importing:?}"
            ))
            .0
        };
        let resources = self.changing();
        let resources = resources.map(|resource| {
            one(
                &(
                    &resource.address,
                    &resource.previous_address,
                    &resource.deposed,
                ),
                &resource.change,
            )
        });
        let outputs = self
            .changed_outputs()
            .map(|(name, change)| one(name, change));
        // The engine lists actions as it happens to meet them. Their triggers hold their order.
        let actions = self.action_invocations.iter();
        let mut actions: Vec<_> = actions
            .map(|action| {
                one(
                    &(&action.address, &action.lifecycle_action_trigger),
                    &action.as_change(),
                )
            })
            .collect();
        actions.sort_unstable();
        Digest::of(
            resources
                .chain(outputs)
                .chain(actions)
                .flatten()
                .collect::<Vec<u8>>(),
        )
    }
}
