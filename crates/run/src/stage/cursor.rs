//! Where the state machine stands in a stage, and when to wake it.

use plangate_base::{StageKey, StepId, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Stage, StageStatus, step::Step};
use crate::deploy::Deployment;

/// A retried task has a new token, and it cannot be known here which attempt came last.
const KEPT_TOKENS: usize = 4;

/// A state of the run machine, by its name there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MachineState {
    Lock,
    Plan,
    CheckPolicy,
    Approval,
    Apply,
    Script,
    Deploy,
    StopDeploy,
    Rollback,
    ReplaceState,
    Publish,
    Settle,
    Unlock,
    /// This execution has no more business with the stage.
    Leave,
}

/// What the machine is to do next. It enters the execution's history, so it holds only ids and counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub state: MachineState,
    pub step: Option<StepId>,
    /// Seconds until the machine must ask again.
    pub timeout: u64,
    pub turn: u32,
    /// For whoever looks at a waiting approval in the console: the change counts, and the input for the `decide` machine.
    pub review: Option<Value>,
}

/// What the machine sends to a control function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub stage: StageKey,
    pub execution: String,
    /// The turn of the directive that is being carried out, or that just was.
    pub turn: u32,
    pub token: Option<String>,
    /// The name of the error that the last task ended with.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub execution: String,
    pub directive: Directive,
    pub tokens: Vec<String>,
}

impl Stage {
    /// Whether `task` carries out the standing directive, rather than being a late copy of an earlier one.
    pub fn expects(&self, task: &Task, states: &[MachineState]) -> bool {
        self.cursor.as_ref().is_some_and(|Cursor { execution, directive, .. }| {
            *execution == task.execution && directive.turn == task.turn && states.contains(&directive.state)
        })
    }

    /// Keeps the task's token, to wake the machine with.
    pub fn park(&mut self, task: &Task) {
        let (Some(cursor), Some(token)) = (&mut self.cursor, &task.token) else { return };
        if !cursor.tokens.contains(token) {
            cursor.tokens.insert(0, token.clone());
            cursor.tokens.truncate(KEPT_TOKENS);
        }
    }

    /// The tokens to answer: none while the machine rightly waits.
    pub fn wake(&self, now: Time) -> &[String] {
        match &self.cursor {
            Some(cursor) if !self.waits(cursor.directive.state, now) => &cursor.tokens,
            _ => &[],
        }
    }

    fn waits(&self, state: MachineState, now: Time) -> bool {
        let step = self.current();
        let job = step.and_then(|step| step.job.as_ref());
        let undisturbed = |step: &Step| step.stop.is_none() && !step.is_overdue(now);
        match state {
            MachineState::Lock => matches!(self.status, StageStatus::Queued { .. }) && self.failure.is_none(),
            MachineState::Approval => step.is_some_and(undisturbed),
            MachineState::Plan | MachineState::Rollback | MachineState::Apply | MachineState::Script => {
                step.is_some_and(undisturbed) && job.is_some_and(|job| job.waits(now))
            }
            MachineState::StopDeploy => matches!(self.deployment(), Some(Deployment::Executing { .. })),
            MachineState::Deploy | MachineState::Settle => match self.deployment() {
                Some(Deployment::Invoking { fence, .. }) => now < *fence && !self.broken,
                Some(Deployment::Executing { .. }) => step.is_some_and(undisturbed),
                None if state == MachineState::Deploy => step.is_some_and(undisturbed),
                _ => job.and_then(|job| job.safe_at(self.broken)).is_some_and(|safe| now < safe),
            },
            MachineState::CheckPolicy
            | MachineState::ReplaceState
            | MachineState::Publish
            | MachineState::Unlock
            | MachineState::Leave => false,
        }
    }
}
