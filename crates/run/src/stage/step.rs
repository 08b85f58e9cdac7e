use std::{collections::BTreeSet, fmt};

use plangate_base::{Code, Digest, Failure, ProvisionerId, Span, StepId, StepKey, Time, sealed::Sealed};
use plangate_expression::{Output, Outputs};
use plangate_spec::{
    ApprovalSpec, Kind, Previewed, StepSpec,
    export::Export,
    job::Purpose,
    layout,
    report::{Artefact, PlanFacts, Report},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::approval::Approval;
use crate::{
    deploy::Deployment,
    job::{Job, Shortage},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    Running,
    AwaitingApproval,
    Succeeded,
    Skipped,
    Failed,
    Rejected,
    Expired,
    Cancelled,
}

impl StepStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::AwaitingApproval)
    }

    pub fn has_ended(self) -> bool {
        self != Self::Pending && !self.is_active()
    }
}

impl fmt::Display for StepStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: StepId,
    pub kind: Kind,
    pub provisioner: Option<ProvisionerId>,
    pub timeout: Span,
    pub status: StepStatus,
    pub started_at: Option<Time>,
    pub deadline: Option<Time>,
    pub ended_at: Option<Time>,
    /// Why the step is being given up.
    pub stop: Option<Failure>,
    pub error: Option<Failure>,
    /// Why the step was skipped, or had nothing to do.
    pub note: Option<String>,
    /// It was skipped because it had nothing to do, not because something went wrong.
    pub waived: bool,
    pub on_failure: bool,
    pub undoes: bool,
    pub job: Option<Job>,
    /// How the apply failed, once `job` has become the recovery that follows it.
    pub recovering: Option<Failure>,
    pub planned: Option<Planned>,
    pub approval: Option<Approval>,
    pub deployment: Option<Deployment>,
    pub outputs: Option<Sealed>,
    pub revision: Option<u32>,
    /// The names of the outputs that its apply changed, or `*` for many.
    #[serde(default)]
    pub changed_outputs: Vec<String>,
    /// How many planned creates the state lacks, and the digest of their list.
    pub unrecorded: Option<(u32, Digest)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub facts: PlanFacts,
    pub digest: Digest,
    pub summary: Digest,
    /// Those of the run's variables that are secrets to this plan. `None` until it is judged.
    #[serde(default)]
    pub sensitive_variables: Option<BTreeSet<String>>,
}

impl Planned {
    pub(super) fn of(report: &Report) -> Option<Self> {
        let digest = |artefact| report.artefacts.get(&artefact).copied();
        Some(Self {
            facts: report.plan.clone()?,
            digest: digest(Artefact::Plan)?,
            summary: digest(Artefact::Summary)?,
            sensitive_variables: None,
        })
    }
}

impl Step {
    pub(super) fn new(spec: &StepSpec, skipped: Option<&str>) -> Self {
        Self {
            id: spec.id.clone(),
            kind: spec.kind,
            provisioner: spec.action.provisioner().cloned(),
            timeout: spec.timeout,
            status: if skipped.is_some() { StepStatus::Skipped } else { StepStatus::Pending },
            started_at: None,
            deadline: None,
            ended_at: None,
            stop: None,
            error: None,
            note: skipped.map(str::to_owned),
            waived: skipped.is_some(),
            on_failure: spec.on_failure,
            undoes: spec.undoes,
            recovering: None,
            planned: None,
            deployment: None,
            revision: None,
            changed_outputs: Vec::new(),
            unrecorded: None,
            job: None,
            approval: None,
            outputs: None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.job.as_ref()?.report()
    }

    pub fn awaited_pool(&self) -> Option<&str> {
        self.job.as_ref().filter(|job| job.is_unclaimed())?.placement.runner_kind.pool()
    }

    /// What AWS lacks to start its runner.
    pub fn shortage(&self) -> Option<Shortage> {
        self.job.as_ref().filter(|job| job.is_unclaimed() && self.stop.is_none())?.shortage()
    }

    /// Whether its plan has the changes that were previewed, if any were.
    pub fn is_as(&self, previewed: &Previewed) -> Option<bool> {
        Some(self.planned.as_ref()?.facts.effect? == *previewed.changes.get(self.provisioner.as_ref()?)?)
    }

    /// The digest of the export, if its plan has one.
    pub fn exported(&self, export: Export) -> Option<Digest> {
        self.report()?.artefacts.get(&export.artefact()).copied()
    }

    /// Whether the engine may have been started on a plan. A recovery that finds it never was says so.
    pub fn may_have_applied(&self) -> bool {
        match self.job.as_ref().map(|job| (job.purpose, job)) {
            Some((Purpose::Apply, job)) => {
                job.needs_recovery() || job.report().is_some_and(|report| report.applied)
            }
            Some((Purpose::Recover, job)) => {
                job.report().is_none_or(|report| report.applied || report.failure.is_some())
            }
            _ => false,
        }
    }

    /// What an approval step gives later steps: its approvers' inputs, or the defaults if it was skipped.
    pub fn inputs(&self, spec: &ApprovalSpec) -> Outputs {
        let given = self
            .approval
            .as_ref()
            .filter(|_| self.status == StepStatus::Succeeded)
            .and_then(|approval| approval.inputs.clone());
        let values = given.into_iter().flatten().chain(spec.inputs.defaults().filter(|_| self.waived));
        values.map(|(name, value)| (name, Output { value, sensitive: false })).collect()
    }

    /// What a policy step gives later steps.
    pub fn verdict(&self) -> Outputs {
        let status = match self.status {
            StepStatus::Succeeded if self.note.is_some() => "warning",
            StepStatus::Succeeded => "pass",
            StepStatus::Failed => "error",
            _ => "skipped",
        };
        [("status".to_owned(), Output { value: status.into(), sensitive: false })].into()
    }

    pub fn awaits_approval(&self) -> bool {
        self.status == StepStatus::AwaitingApproval && self.stop.is_none()
    }

    pub(super) fn is_overdue(&self, now: Time) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }

    pub(super) fn begin(&mut self, now: Time) {
        self.status = StepStatus::Running;
        self.started_at = Some(now);
        self.deadline = Some(now + self.timeout);
    }

    pub(super) fn skip(&mut self) {
        self.status = StepStatus::Skipped;
    }

    pub(super) fn waive(&mut self, note: &str) {
        (self.status, self.waived, self.note) = (StepStatus::Skipped, true, Some(note.to_owned()));
    }

    pub(super) fn end(&mut self, failure: Option<Failure>, now: Time) {
        self.status = match failure.as_ref().map(|failure| failure.code) {
            None => StepStatus::Succeeded,
            Some(Code::Rejected) => StepStatus::Rejected,
            Some(Code::ApprovalExpired) => StepStatus::Expired,
            Some(Code::Cancelled | Code::LockBroken) => StepStatus::Cancelled,
            Some(_) => StepStatus::Failed,
        };
        self.error = failure.map(Failure::bounded);
        self.stop = None;
        self.ended_at = Some(now);
    }
}

/// The outputs of a plan step.
pub fn plan_outputs(key: &StepKey, step: &Step, bucket: &str) -> Outputs {
    let Some(planned) = &step.planned else { return Outputs::new() };
    let facts = &planned.facts;
    let mut commits = facts.commits.clone();
    commits.extend(facts.commit.clone().map(|commit| ("source".to_owned(), commit)));
    let values = [
        ("commit", json!(facts.commit)),
        ("commits", json!(commits)),
        ("has_changes", json!(facts.has_changes)),
        ("exit_code", json!(if facts.has_changes { 2 } else { 0 })),
        ("changes", json!(facts.changes)),
        ("digest", json!(planned.digest)),
    ];
    let exports = Export::ALL.into_iter().filter(|export| step.exported(*export).is_some()).map(|export| {
        (export.to_string(), format!("s3://{bucket}/{}", layout::artefact(key, export.artefact())).into())
    });
    let values = values.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(exports);
    values.map(|(name, value)| (name, Output { value, sensitive: false })).collect()
}
