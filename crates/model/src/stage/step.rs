use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Approval;
use crate::{
    Code, Digest, Failure, ProvisionerId, Span, StepId, Time,
    job::{Artefact, Job, PlanFacts, Report},
    sealed::Sealed,
    spec::{Kind, StepSpec},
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
    pub job: Option<Job>,
    pub approval: Option<Approval>,
    pub outputs: Option<Sealed>,
}

impl Step {
    pub(super) fn new(spec: &StepSpec) -> Self {
        Self {
            id: spec.id.clone(),
            kind: spec.action.kind(),
            provisioner: spec.action.provisioner().cloned(),
            timeout: spec.timeout,
            status: StepStatus::Pending,
            started_at: None,
            deadline: None,
            ended_at: None,
            stop: None,
            error: None,
            note: None,
            job: None,
            approval: None,
            outputs: None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.job.as_ref()?.report()
    }

    /// The plan that this step made, with its digest.
    pub fn plan(&self) -> Option<(&PlanFacts, Digest)> {
        let report = self.report().filter(|report| report.failure.is_none())?;
        Some((report.plan.as_ref()?, *report.artefacts.get(&Artefact::Plan)?))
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

    pub(super) fn skip(&mut self, note: Option<&str>) {
        self.status = StepStatus::Skipped;
        self.note = note.map(str::to_owned);
    }

    pub(super) fn end(&mut self, failure: Option<Failure>, now: Time) {
        self.status = match failure.as_ref().map(|failure| failure.code) {
            None => StepStatus::Succeeded,
            Some(Code::Rejected) => StepStatus::Rejected,
            Some(Code::ApprovalExpired) => StepStatus::Expired,
            Some(Code::Cancelled) => StepStatus::Cancelled,
            Some(_) => StepStatus::Failed,
        };
        self.error = failure.map(Failure::bounded);
        self.stop = None;
        self.ended_at = Some(now);
    }
}
