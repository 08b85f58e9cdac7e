//! Tells from the engine's reports how far an apply came with each change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    changes::PlannedChanges,
    summary::{Effect, ResourceOutcome},
};

/// One of the engine's reports during an apply. A replacement is a create and a delete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub address: String,
    /// `create`, `update` or `delete`.
    pub action: String,
    pub stage: OperationStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationStage {
    Started,
    Done,
    Failed,
}

/// By address. What changes only the state, such as a move, has none, and nor has a deposed object.
pub type ResourceOutcomes = BTreeMap<String, ResourceOutcome>;

pub fn resource_outcomes(
    planned: &PlannedChanges,
    operations: &[Operation],
    saw_the_end: bool,
) -> ResourceOutcomes {
    use OperationStage::{Done, Failed, Started};
    let last: BTreeMap<(&str, &str), OperationStage> = (operations.iter())
        .map(|one| ((one.address.as_str(), one.action.as_str()), one.stage))
        .collect();
    let mut resource_outcomes = ResourceOutcomes::new();
    for change in planned.changes.iter().filter(|change| !change.deposed) {
        let stage = |action: &str| last.get(&(change.address.as_str(), action)).copied();
        let stages = match change.effect {
            Effect::Create => vec![stage("create")],
            Effect::Update => vec![stage("update")],
            Effect::Delete => vec![stage("delete")],
            Effect::Replace => vec![stage("delete"), stage("create")],
            Effect::Unknown | Effect::Forget | Effect::Import | Effect::Move => continue,
        };
        let resource_outcome = match stages[..] {
            [Some(Done)] | [Some(Done), Some(Done)] => ResourceOutcome::Applied,
            _ if stages.contains(&Some(Started)) => ResourceOutcome::CutOff,
            [Some(Done), _] => ResourceOutcome::DestroyedNotRecreated,
            [_, Some(Done)] => ResourceOutcome::OldObjectLeft,
            _ if stages.contains(&Some(Failed)) => ResourceOutcome::Failed,
            _ if saw_the_end => ResourceOutcome::NotBegun,
            _ => ResourceOutcome::Unknown,
        };
        resource_outcomes.insert(change.address.clone(), resource_outcome);
    }
    resource_outcomes
}
