//! Where a run has left things: whether a plan was applied, what is live, and what the run waits behind.

use std::fmt;

use plangate_base::{ProvisionerId, RunId, StageId, StepId, Time};
use plangate_run::{machine::stage::Stage, records::status::StepStatus};
use plangate_spec::StageSpec;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanOutcome {
    NotYetApplied,
    BeingApplied,
    Applied,
    /// Its summary has each resource's `fate`, if the runner reported that.
    PartlyApplied,
    NotApplied,
}

impl fmt::Display for PlanOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl PlanOutcome {
    pub(crate) fn of(plan: &StepId, stage: &Stage, spec: &StageSpec) -> Self {
        match spec.apply_of(plan).and_then(|id| stage.step(id)) {
            Some(apply) if apply.status() == StepStatus::Succeeded => Self::Applied,
            Some(apply) if apply.status().is_active() => Self::BeingApplied,
            Some(apply) if apply.may_have_applied() => Self::PartlyApplied,
            Some(apply) if apply.status() == StepStatus::Pending => Self::NotYetApplied,
            _ => Self::NotApplied,
        }
    }
}

/// What a provisioner has at this moment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LiveView {
    pub provisioner: ProvisionerId,
    /// Null if nothing is live.
    pub revision: Option<u32>,
    pub commit: Option<String>,
    /// The run that applied that revision.
    pub run: Option<RunId>,
    /// Whether an apply since that revision has failed part of the way.
    pub is_half_applied: bool,
    /// If that revision is a rollback: the earlier one that it has made live again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<RestoredView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RestoredView {
    pub number: u32,
    pub run: RunId,
    pub at: Time,
}

/// A lock that a stage waits for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueuedView {
    pub stage: StageId,
    pub provisioner: ProvisionerId,
    pub holder: RunId,
    /// How many runs come first, the holder among them.
    pub ahead: usize,
}

impl fmt::Display for LiveView {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Live now in {}: ", self.provisioner)?;
        match self.revision {
            Some(number) => write!(formatter, "revision {number}")?,
            None => write!(formatter, "no revision")?,
        }
        if let Some(commit) = &self.commit {
            write!(formatter, ", commit {commit:.8}")?;
        }
        if let Some(run) = &self.run {
            write!(formatter, ", of run {}", run.short())?;
        }
        if let Some(restored) = &self.restores {
            write!(formatter, ", which is revision {} again", restored.number)?;
        }
        if self.is_half_applied {
            write!(formatter, ", and part of an apply that failed")?;
        }
        Ok(())
    }
}

impl fmt::Display for QueuedView {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            stage,
            provisioner,
            holder,
            ahead,
        } = self;
        write!(
            formatter,
            "Stage {stage} waits for the lock of {provisioner}, which run {} holds ({ahead} ahead)",
            holder.short()
        )
    }
}
