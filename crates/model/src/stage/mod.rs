//! The record of one stage of one run, and the rules that move it.
//!
//! The record decides and the state machine follows: after every task it asks
//! [`Stage::next`] what to do. A task token is only a way to wake it, so an
//! answer that is lost, repeated or forged changes nothing.

mod approval;
mod cursor;
mod jobs;
mod next;
mod queues;
mod step;

use serde::{Deserialize, Serialize};

pub use self::{
    approval::{Approval, Decision, Verdict},
    cursor::{Cursor, Directive, State, Task},
    step::{Step, StepStatus},
};
use crate::{Code, Failure, RunId, StageKey, StepId, Time, spec::StageSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub key: StageKey,
    pub status: StageStatus,
    pub steps: Vec<Step>,
    /// What went wrong first.
    pub failure: Option<Failure>,
    pub cursor: Option<Cursor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageStatus {
    Pending,
    /// Stands in the queues of its provisioners.
    Queued {
        since: Time,
    },
    /// Holds all its locks.
    Running,
    Ended(Outcome),
}

/// In order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Skipped,
    Succeeded,
    Rejected,
    Expired,
    Cancelled,
    Failed,
}

/// A stage as its run sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Pending,
    Queued,
    Running,
    AwaitingApproval,
    Ended(Outcome),
}

impl Phase {
    pub fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }
}

impl Stage {
    pub fn new(run: &RunId, spec: &StageSpec) -> Self {
        Self {
            key: StageKey { run: run.clone(), stage: spec.id.clone() },
            status: StageStatus::Pending,
            steps: spec.steps.iter().map(Step::new).collect(),
            failure: None,
            cursor: None,
        }
    }

    pub fn step(&self, id: &StepId) -> Option<&Step> {
        self.steps.iter().find(|step| step.id == *id)
    }

    /// The step in progress. Steps are serial, so there is at most one.
    pub fn current(&self) -> Option<&Step> {
        self.steps.iter().find(|step| step.status.is_active())
    }

    fn current_mut(&mut self) -> Option<&mut Step> {
        self.steps.iter_mut().find(|step| step.status.is_active())
    }

    pub fn phase(&self) -> Phase {
        match self.status {
            StageStatus::Pending => Phase::Pending,
            StageStatus::Queued { .. } => Phase::Queued,
            StageStatus::Running if self.current().is_some_and(Step::awaits_approval) => {
                Phase::AwaitingApproval
            }
            StageStatus::Running => Phase::Running,
            StageStatus::Ended(outcome) => Phase::Ended(outcome),
        }
    }

    /// Asks the step in progress to stop, and lets no other begin.
    pub fn stop(&mut self, reason: &Failure) {
        if matches!(self.status, StageStatus::Ended(_))
            || self.steps.iter().all(|step| step.status.has_ended())
        {
            return;
        }
        self.failure.get_or_insert_with(|| reason.clone());
        self.interrupt(reason.clone());
    }

    /// Gives up the step in progress. It ends once its runner, if it has one, is safely gone.
    pub fn interrupt(&mut self, reason: Failure) {
        if let Some(step) = self.current_mut() {
            step.stop.get_or_insert(reason.bounded());
        }
    }

    /// Frees the locks, if no step has anything left to do.
    pub fn end(&mut self) {
        if matches!(self.status, StageStatus::Ended(_))
            || !self.steps.iter().all(|step| step.status.has_ended())
        {
            return;
        }
        self.status = StageStatus::Ended(match self.failure.as_ref().map(|failure| failure.code) {
            None if self.status == StageStatus::Pending => Outcome::Skipped,
            None => Outcome::Succeeded,
            Some(Code::Rejected) => Outcome::Rejected,
            Some(Code::ApprovalExpired) => Outcome::Expired,
            Some(Code::Cancelled) => Outcome::Cancelled,
            Some(_) => Outcome::Failed,
        });
    }
}
