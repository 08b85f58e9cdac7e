//! Tells from the engine's reports how far an apply came with each change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    changes::PlannedChanges,
    summary::{Effect, Fate},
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
pub type Fates = BTreeMap<String, Fate>;

pub fn fates(planned: &PlannedChanges, operations: &[Operation], saw_the_end: bool) -> Fates {
    use OperationStage::{Done, Failed, Started};
    let last: BTreeMap<(&str, &str), OperationStage> = (operations.iter())
        .map(|one| ((one.address.as_str(), one.action.as_str()), one.stage))
        .collect();
    let mut fates = Fates::new();
    for change in planned.changes.iter().filter(|change| !change.deposed) {
        let stage = |action: &str| last.get(&(change.address.as_str(), action)).copied();
        let stages = match change.effect {
            Effect::Create => vec![stage("create")],
            Effect::Update => vec![stage("update")],
            Effect::Delete => vec![stage("delete")],
            Effect::Replace => vec![stage("delete"), stage("create")],
            Effect::Forget | Effect::Import | Effect::Move => continue,
        };
        let fate = match stages[..] {
            [Some(Done)] | [Some(Done), Some(Done)] => Fate::Applied,
            _ if stages.contains(&Some(Started)) => Fate::CutOff,
            [Some(Done), _] => Fate::DestroyedNotRecreated,
            [_, Some(Done)] => Fate::OldObjectLeft,
            _ if stages.contains(&Some(Failed)) => Fate::Failed,
            _ if saw_the_end => Fate::NotBegun,
            _ => Fate::Unknown,
        };
        fates.insert(change.address.clone(), fate);
    }
    fates
}
