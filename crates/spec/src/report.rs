//! What a job leaves, and what it says when it ends.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use plangate_base::{Digest, Failure, RunId, Span};
use plangate_plan::{
    checks::Finding,
    drift::{DriftFindings, Drifted},
    redact::Sensitive,
    reports::Cost,
    state::{ManagedObject, StateFile},
    summary::{Changes, Form, in_words},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{engine::EngineName, phases::JobPhases};

/// What a job leaves in the bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Artefact {
    /// The plan file with its working directory.
    Plan,
    /// The source after `init` and before `plan`, which a revision keeps.
    Source,
    /// This and the exports are not sealed: they hold nothing sensitive.
    Summary,
    ExportJson,
    ExportText,
    /// The plan as JSON, for the policies.
    PlanJson,
    #[serde(rename = "footprint")]
    PlannedChanges,
    Outputs,
    /// What a plan would make of the outputs, for the plans downstream.
    PlannedOutputs,
    /// For those too: where its state is, in a backend of its own.
    OwnState,
    /// Who started the engine on the plan, and when. It is written before the engine starts.
    Start,
    /// What the state holds after an apply that failed.
    Inventory,
    /// What the state is like after any apply.
    StateAfter,
    /// An apply's own report, for the recovery to find if the broker never gets it.
    Report,
    /// A state that holds only what a move takes to another provisioner.
    Moved,
    /// The state as its own backend has it, and its addresses, for `state pull` and `state list`. Like snapshots, they are not sealed.
    PulledState,
    PulledAddresses,
}

impl fmt::Display for Artefact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobReport {
    pub failure: Option<Failure>,
    pub artefacts: BTreeMap<Artefact, Digest>,
    pub plan: Option<PlanFacts>,
    /// The engine was started on the plan, so something may have changed.
    pub applied: bool,
    /// The state may lack what the engine did: it was killed, or could not save.
    #[serde(rename = "unsettled")]
    pub state_incomplete: bool,
    #[serde(default)]
    pub took: Option<Span>,
    #[serde(default, skip_serializing_if = "JobPhases::is_empty")]
    pub phases: JobPhases,
    /// Whatever the failure's code, its cause was one of plangate's own services.
    #[serde(default)]
    pub own_trouble: bool,
    /// It failed, and one of its processes was killed as the kernel kills for lack of memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
    /// The end of the log could not be stored.
    #[serde(default)]
    pub log_cut: bool,
    /// From a job that was to check an earlier plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rechecked: Option<Rechecked>,
    /// From a recovery: the report that the apply's runner wrote and could not deliver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undelivered: Option<Box<JobReport>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rechecked {
    /// The earlier plan stands, and the job has sealed nothing.
    Same,
    /// The job's own plan takes its place.
    Different,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanFacts {
    pub commit: Option<String>,
    /// Of the sources of its var files and backend settings, by their ids.
    #[serde(default)]
    pub commits: BTreeMap<String, String>,
    #[serde(default)]
    pub engine: EngineName,
    /// `None` for a plan to replace the state file.
    pub engine_version: Option<String>,
    pub managed_state: bool,
    /// The same for two plans against one state in a backend of the user's own. `None` if that cannot be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_location: Option<Digest>,
    /// The engine's own verdict on whether there is anything to apply.
    pub has_changes: bool,
    pub changes: Changes,
    pub output_changes: u32,
    /// How many actions it invokes.
    #[serde(default)]
    pub actions: u32,
    pub destroy: bool,
    /// The first few reasons why it may not be applied unattended.
    pub hazards: Vec<String>,
    pub findings: Vec<Finding>,
    /// What its refresh found changed outside.
    #[serde(default)]
    pub drifted: Option<Drifted>,
    /// For a drift check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_findings: Option<DriftFindings>,
    /// The first few `check` blocks that do not hold, each with its message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<String>,
    /// The same for two plans that would do the same, sensitive values and all. It is never shown.
    #[serde(default)]
    pub effect: Option<Digest>,
    /// For finding the plans of other provisioners that make the same change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<Form>,
    /// The first few inputs that were not known yet, each with the outputs that it comes from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_inputs: Vec<String>,
    /// Why its apply may take long.
    #[serde(default)]
    pub slow: Option<String>,
    #[serde(default)]
    pub undoes: Vec<Undone>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

#[derive(Serialize, Deserialize)]
pub struct StateAfter {
    pub fingerprint: Digest,
    /// For a revert: what a plan found again straight afterwards.
    pub came_back: BTreeSet<Digest>,
    pub objects: Vec<ManagedObject>,
}

impl StateAfter {
    pub fn of(state: &StateFile, sensitive: &Sensitive) -> Self {
        Self {
            fingerprint: state.fingerprint(),
            came_back: BTreeSet::new(),
            objects: state.objects(&sensitive.declared_redactor()),
        }
    }
}

/// What the policies are run on, with the values to keep out of their messages.
#[derive(Serialize, Deserialize)]
pub struct PolicyInput {
    pub plan: Box<RawValue>,
    pub sensitive: Sensitive,
    /// For a later recheck: the new values that have already made people decide again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub restless: BTreeSet<String>,
}

impl PlanFacts {
    pub fn counts(&self) -> String {
        in_words(
            self.changes,
            self.output_changes,
            self.actions,
            self.has_changes,
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Undone {
    pub revision: u32,
    pub run: RunId,
    pub commit: Option<String>,
}
