//! What a reviewer sees of a plan: destruction first, and nothing sensitive.

mod build;
mod diff;
mod format;
mod likeness;
mod outputs;
mod pages;
pub(crate) mod places;
mod plan;
mod resource_outcome;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{drift::DriftDifference, reports::ToolFinding, versions::VersionChange};

pub use self::{
    diff::{Attribute, DiffLine, Mark, UNKNOWN},
    format::PlanFormat,
    likeness::{Facts, Form, OwnFacts, PROVISIONER_FACT},
    outputs::{PlannedOutput, PlannedOutputs},
    places::follow_a_clock,
    plan::PlanJson,
    resource_outcome::ResourceOutcome,
};
pub(crate) use self::{
    diff::{differs, path_text},
    plan::{Change, ResourceChange, marks_any},
};

/// An import or a move is counted besides whatever else happens to the resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub create: u32,
    pub update: u32,
    pub replace: u32,
    pub delete: u32,
    pub import: u32,
    pub r#move: u32,
    pub forget: u32,
    /// Resources and outputs with an action that plangate does not know.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unknown: u32,
    /// Those under `replace` that rest on a value which is not known yet, in a plan with unknown inputs.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub may_replace: u32,
    /// The blocks that such a plan could say nothing of.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub put_off: u32,
    /// Of the engine, providers and modules, against the live revision.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub versions: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// In the order shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// An action of a newer engine, which may do anything.
    Unknown,
    Delete,
    Replace,
    Forget,
    Update,
    Create,
    Import,
    Move,
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub resources: Vec<ResourceSummary>,
    pub outputs: Vec<OutputSummary>,
    /// What changed outside since the state was written.
    #[serde(default)]
    pub drift: Vec<ResourceSummary>,
    /// For a drift check or a revert: each difference, with its class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<DriftDifference>,
    /// The actions that the apply invokes, in order.
    #[serde(default)]
    pub actions: Vec<Operation>,
    /// The data sources that are read only during the apply.
    #[serde(default)]
    pub reads: Vec<Operation>,
    #[serde(default)]
    pub failed_checks: Vec<FailedCheck>,
    /// The addresses that the plan is limited to.
    #[serde(default)]
    pub targets: Vec<String>,
    /// Those that it was told to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    /// What cannot be planned until the plan's unknown inputs are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub put_off: Vec<PutOff>,
    /// Against the live revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<VersionChange>,
    /// The addresses that it was told to replace.
    #[serde(default)]
    pub replace: Vec<String>,
    /// The scanners that its hooks have run, and all that they found.
    #[serde(default)]
    pub scanners: Vec<String>,
    #[serde(default)]
    pub findings: Vec<ToolFinding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResourceSummary {
    pub address: String,
    pub action: Effect,
    pub moved_from: Option<String>,
    pub imported: bool,
    /// Set for an object that a replacement left behind.
    pub deposed: Option<String>,
    /// The engine's reason, such as `replace_because_tainted`.
    pub reason: Option<String>,
    /// The attributes that force a replacement.
    pub forced_by: Vec<String>,
    /// The entries of its `replace_triggered_by` that bring a replacement about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggered_by: Vec<String>,
    /// Its replacement rests on a value that is not known yet, and that may turn out the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_replaced: bool,
    /// It does no more than put back what was changed outside.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undoes_drift: bool,
    /// Which object it is, such as `id "i-123", name "web"`, where its attributes do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    pub attributes: Vec<Attribute>,
    /// It is 0, unless an older release made the plan.
    pub omitted_attributes: usize,
    /// It holds more attributes of the entry before it, whose diff is over 256 KiB.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continued: bool,
    /// What became of the change, if the plan was applied only in part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "fate")]
    pub resource_outcome: Option<ResourceOutcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputSummary {
    pub name: String,
    pub action: Effect,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The change in full, unless the two values say it all. Paths start with the output's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<Attribute>,
    /// As for a resource.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continued: bool,
}

/// An action or a read. A very large one is several with the same address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    pub address: String,
    /// When or why it happens, in words.
    pub cause: String,
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FailedCheck {
    pub address: String,
    pub message: String,
}

/// A resource, a data source or a module, with all its instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PutOff {
    pub address: String,
    pub reason: String,
}

impl ResourceSummary {
    pub fn bare(address: &str, action: Effect) -> Self {
        Self {
            resource_outcome: None,
            address: address.to_owned(),
            action,
            moved_from: None,
            imported: action == Effect::Import,
            deposed: None,
            reason: None,
            forced_by: Vec::new(),
            triggered_by: Vec::new(),
            may_be_replaced: false,
            undoes_drift: false,
            identity: None,
            attributes: Vec::new(),
            omitted_attributes: 0,
            continued: false,
        }
    }
}

/// Such as `2 to create, 1 output change`.
pub fn in_words(changes: Changes, outputs: u32, actions: u32, has_changes: bool) -> String {
    let Changes {
        create,
        update,
        replace,
        delete,
        import,
        r#move,
        forget,
        unknown,
        may_replace,
        put_off,
        versions,
    } = changes;
    let all = [
        (unknown, "with an UNKNOWN action"),
        (delete, "to delete"),
        (replace.saturating_sub(may_replace), "to replace"),
        (may_replace, "may be replaced"),
        (put_off, "put off"),
        (forget, "to forget"),
        (update, "to update"),
        (create, "to create"),
        (import, "to import"),
        (r#move, "to move"),
    ];
    let mut parts: Vec<String> = all
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, words)| format!("{count} {words}"))
        .collect();
    let plural = |count: u32| if count == 1 { "" } else { "s" };
    parts.extend((actions > 0).then(|| format!("{actions} action{} to invoke", plural(actions))));
    parts.extend((outputs > 0).then(|| format!("{outputs} output change{}", plural(outputs))));
    if parts.is_empty() && has_changes {
        parts.push("changes to the state only".to_owned());
    }
    parts.extend((versions > 0).then(|| format!("{versions} version change{}", plural(versions))));
    match parts.is_empty() {
        true => "no changes".to_owned(),
        false => parts.join(", "),
    }
}
