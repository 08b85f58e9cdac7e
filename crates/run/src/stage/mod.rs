//! The record of one stage of one run, and the rules that move it.
//!
//! The record decides and the state machine follows: after every task it asks
//! [`Stage::next`] what to do. A task token is only a way to wake it, so an
//! answer that is lost, repeated or forged changes nothing.

mod advance;
mod approval;
mod cursor;
mod deployments;
mod ending;
mod jobs;
mod next;
mod people;
mod queues;
#[cfg(test)]
mod simulation;
mod step;

use plangate_base::{Failure, ProvisionerId, RunId, StageKey, StepId, Time};
use plangate_spec::{Kind, StageSpec};
use serde::{Deserialize, Serialize};

use crate::status::{Outcome, Phase};

pub use self::{
    approval::{Approval, Submission},
    cursor::{Cursor, Directive, MachineState, Task},
    jobs::Published,
    next::Situation,
    people::{Channel, Decision},
    step::{Planned, Step, StepStatus, plan_outputs},
};
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub key: StageKey,
    pub status: StageStatus,
    pub preview: bool,
    /// Whether it is a drift check.
    #[serde(default)]
    pub check: bool,
    pub steps: Vec<Step>,
    /// What went wrong first.
    pub failure: Option<Failure>,
    /// No further step may begin, not even an `on_failure` one.
    pub stopped: bool,
    /// An admin has broken its lock.
    pub broken: bool,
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

impl Stage {
    pub fn new(run: &RunId, spec: &StageSpec) -> Self {
        Self {
            key: StageKey { run: run.clone(), stage: spec.id.clone() },
            status: StageStatus::Pending,
            preview: spec.preview,
            check: spec.check.is_some(),
            steps: spec.steps.iter().map(|step| Step::new(step, spec.skipped.as_deref())).collect(),
            failure: None,
            stopped: false,
            broken: false,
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
        // A step that has just ended came first.
        let earlier = self.steps.iter().find_map(|step| step.error.clone());
        self.failure = self.failure.take().or(earlier).or(Some(reason.clone()));
        self.stopped = true;
        self.interrupt(reason.clone());
    }

    /// Gives up the step in progress. It ends once its runner, if it has one, is safely gone.
    pub fn interrupt(&mut self, reason: Failure) {
        if let Some(step) = self.current_mut().filter(|step| step.recovering.is_none()) {
            step.stop.get_or_insert(reason.bounded());
        }
    }

    /// Stops the stage, and no longer waits for a silent runner's deadline. The record says who did it, whatever came first.
    pub fn break_lock(&mut self, reason: &Failure) {
        self.stop(reason);
        if let Some(failure) = self.failure.as_mut().filter(|failure| *failure != reason && !self.broken) {
            *failure =
                Failure { message: format!("{reason}\nBefore that: {failure}"), ..reason.clone() }.bounded();
        }
        self.broken = true;
    }

    /// Whether it may be changing the provisioner at this moment.
    pub fn is_changing(&self, id: &ProvisionerId) -> bool {
        self.current().is_some_and(|step| {
            matches!(step.kind, Kind::Apply | Kind::Destroy) && step.provisioner.as_ref() == Some(id)
        })
    }

    /// Whether the stage only waits, for its locks or for people, so that another run may take its place.
    pub fn only_waits(&self) -> bool {
        matches!(self.phase(), Phase::Queued | Phase::AwaitingApproval)
    }
}
