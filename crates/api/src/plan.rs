//! A plan as the API shows it.

use plangate_base::{Digest, ProvisionerId, StageId, StepId, Time};
use plangate_plan::{
    checks::Finding,
    drift::Drifted,
    reports::Cost,
    summary::{Changes, Form, Summary},
};
use plangate_run::{
    machine::downstream::Downstream,
    steps::{Planned, Step},
};
use plangate_spec::{RunSpec, export::Export, report::Undone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::run_status::PlanOutcome;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanView {
    pub stage: StageId,
    pub step: StepId,
    pub provisioner: ProvisionerId,
    pub digest: Digest,
    pub commit: Option<String>,
    /// Of the sources of its var files and backend settings, by their ids.
    pub commits: std::collections::BTreeMap<String, String>,
    pub engine: Option<String>,
    pub exports: Vec<Export>,
    pub has_changes: bool,
    /// Whether it was applied.
    pub outcome: Option<PlanOutcome>,
    pub changes: Changes,
    pub output_changes: u32,
    /// How many actions it invokes.
    pub actions: u32,
    pub destroy: bool,
    /// Why it may not be applied unattended.
    pub hazards: Vec<String>,
    /// What the checks and policies found.
    pub findings: Vec<Finding>,
    /// What its refresh found changed outside. For a drift check, what has drifted.
    pub drifted: Option<Drifted>,
    /// Its summary names them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed_checks: bool,
    /// For a rollback: the revisions that it undoes, or the last ten.
    pub undoes: Vec<Undone>,
    /// For a run that a merge started.
    pub previewed: Option<PreviewedView>,
    /// From a hook's Infracost report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Set if it shows what the changed outputs of that provisioner would do. It can never be applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downstream_of: Option<ProvisionerId>,
    /// The inputs that are known only once another provisioner is applied. Such a plan can never be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_inputs: Vec<String>,
    /// It is of another team's provisioner, so its summary and its log are empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_only: bool,
    /// Added by `plangate show`. The API gives it page by page, at the step's `plan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// This and the next are for finding its group, and never leave the control plane.
    #[serde(skip)]
    pub forms: Vec<Form>,
    /// When the policies were done with it.
    #[serde(skip)]
    pub made_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PreviewedView {
    pub pull_request: u64,
    /// Whether the changes are those of its preview. Null if it had none of this provisioner.
    pub same: Option<bool>,
}

impl PlanView {
    pub(crate) fn downstream(mut self, downstream: &Downstream<'_>) -> Self {
        let Some(reader) = downstream.reader else {
            return self;
        };
        self.downstream_of = Some(downstream.of.clone());
        // They are about the reader's own source.
        self.findings.clear();
        if reader.is_foreign {
            self.counts_only = true;
            (self.commit, self.engine, self.drifted, self.cost) = (None, None, None, None);
            self.commits.clear();
            self.exports.clear();
            self.forms.clear();
            self.unknown_inputs.clear();
        }
        self
    }

    pub(crate) fn new(stage: &StageId, step: &Step, spec: &RunSpec) -> Option<Self> {
        let Planned { facts, digest, .. } = step.planned()?.clone();
        Some(Self {
            stage: stage.clone(),
            step: step.id.clone(),
            provisioner: step.provisioner.clone()?,
            digest,
            commit: facts.commit,
            destroy: facts.destroy,
            hazards: facts.hazards,
            findings: facts.findings,
            engine: facts
                .engine_version
                .map(|version| format!("{}@{version}", facts.engine)),
            commits: facts.commits,
            exports: Export::ALL
                .into_iter()
                .filter(|export| step.exported(*export).is_some())
                .collect(),
            has_changes: facts.has_changes,
            outcome: None,
            changes: facts.changes,
            output_changes: facts.output_changes,
            actions: facts.actions,
            summary: None,
            forms: facts.forms,
            made_at: step.ended_at(),
            cost: facts.cost,
            downstream_of: None,
            unknown_inputs: facts.unknown_inputs,
            counts_only: false,
            drifted: facts
                .drift_findings
                .map_or(facts.drifted, |found| found.drifted),
            has_failed_checks: !facts.failed_checks.is_empty(),
            undoes: facts.undoes,
            previewed: spec
                .previewed
                .as_ref()
                // No engine plans a rename, so no preview has it as a plan.
                .filter(|_| !step.undoes && step.job().is_some())
                .map(|previewed| PreviewedView {
                    pull_request: previewed.number,
                    same: step.is_as(previewed),
                }),
        })
    }
}
