//! What the run's state machine and the records say to each other.

use plangate_base::{Code, RunId, StageKey, StepId, text::shorten};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A retried task has a new token, and it cannot be known here which attempt came last.
const KEPT_TOKENS: usize = 4;

/// The error with which a task is answered if its step has failed, so that the console shows that.
pub const STEP_FAILED: &str = "Plangate.StepFailed";
/// The error of a function that met something that no service is to blame for.
pub const INTERNAL: &str = "Plangate.Internal";

/// A state of the run machine, by its name there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MachineState {
    AwaitTurn,
    Lock,
    Plan,
    CheckPolicy,
    Approval,
    Apply,
    Script,
    Deploy,
    StopDeploy,
    Watch,
    Rollback,
    ReplaceState,
    Publish,
    Settle,
    Unlock,
    /// This execution has no more business with the stage.
    Leave,
}

/// A truer name for a `Rollback` that undoes nothing. An execution from before these existed goes by the state alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ShownAs {
    CheckDrift,
    PlanRemedy,
    PlanDestroy,
    PlanDownstream,
}

/// What the machine is to do next. It enters the execution's history, so it holds only ids and counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub state: MachineState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_as: Option<ShownAs>,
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

/// Where the machine stands in a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub execution: String,
    pub directive: Directive,
    pub tokens: Vec<String>,
}

impl Directive {
    pub(crate) fn leave(turn: u32) -> Self {
        Self {
            state: MachineState::Leave,
            shown_as: None,
            step: None,
            timeout: 1,
            turn,
            review: None,
        }
    }
}

impl Task {
    /// The error with which the last task ran out of retries. A timeout is only a reason to look at the clock.
    pub(crate) fn trouble(&self) -> Option<&str> {
        self.error
            .as_deref()
            .filter(|error| !["States.Timeout", STEP_FAILED].contains(error))
    }
}

/// A task's error in words. A function names a service's error as `Plangate.SERVICE.ERROR`.
pub(crate) fn describe_trouble(task: &str, error: &str) -> String {
    let error = shorten(error, 200);
    match error
        .strip_prefix("Plangate.")
        .and_then(|rest| rest.split_once('.'))
    {
        Some((service, cause)) => {
            format!("the {task} task failed, because {service} failed with {cause}")
        }
        None => format!("the {task} task failed with {error}"),
    }
}

impl Cursor {
    /// Whether `task` carries out the standing directive, rather than being a late copy of an earlier one.
    pub(crate) fn expects(&self, task: &Task, states: &[MachineState]) -> bool {
        self.execution == task.execution
            && self.directive.turn == task.turn
            && states.contains(&self.directive.state)
    }

    /// Keeps the task's token, to wake the machine with.
    pub(crate) fn park(&mut self, task: &Task) {
        if let Some(token) = task
            .token
            .as_ref()
            .filter(|token| !self.tokens.contains(token))
        {
            self.tokens.insert(0, token.clone());
            self.tokens.truncate(KEPT_TOKENS);
        }
    }
}

/// What wakes the machine.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskAnswer {
    pub run: RunId,
    pub tokens: Vec<String>,
    /// How the task's step has failed, if it has.
    pub failure: Option<Code>,
}
