//! All that can happen to a run.

use plangate_base::{Digest, Failure, RunId, Secret, StageKey, StepId, Time, sealed::Sealed};
use plangate_expression::Known;
use plangate_plan::{checks::Finding, gate::Gate};
use plangate_spec::{protocol::Caller, report::JobReport};

use crate::{
    records::{
        audit::AuditEntry,
        decision::Submission,
        directive::{MachineState, Task},
        drift::DriftStatus,
        job::Job,
    },
    steps::{
        apply::Applied, deploy::Deployment, jobs::Launched, plan::Judgement, state::StateResult,
        watch::Look,
    },
};

#[derive(Clone, Debug)]
pub enum Event {
    Run(RunId, RunEvent),
    Stage(StageKey, Box<StageEvent>),
}

#[derive(Clone, Debug)]
pub enum RunEvent {
    /// A stage that shares its wave may have written a new report.
    StagesMoved,
    Cancelled(Failure),
    /// By `cancel` or `unlock`, which end the run even if a step then goes unrecorded.
    CancelledByHand(Failure, Box<AuditEntry>),
    /// Something newer takes its place. No apply is interrupted for that.
    Superseded(String),
    /// The run's stop is on record, and its stages are to hear of it.
    Stopping,
    /// The execution of this name has this `status` in Step Functions, and the run has not ended.
    ExecutionEnded {
        execution: String,
        status: String,
    },
    /// An execution has been through all its stages. `drift` is what a drift check came to.
    Finished {
        drift: Option<DriftStatus>,
    },
}

#[derive(Clone, Debug)]
pub enum StageEvent {
    /// Time has passed, or the run or a queue has changed.
    Tick,
    /// The run has just been recorded.
    RunStarted,
    /// The machine asks what is next. `known` has the outputs that the `when` of pending steps refers to.
    Asked {
        task: Task,
        known: Known,
    },
    /// A task of the machine has come to a result. It counts only if the stage expects the task.
    Task(Task, TaskResult),
    Launched {
        token: Digest,
        outcome: Launched,
    },
    Runner(RunnerCall),
    /// A deploy step's call was turned away before its target ran.
    DeployWithdrawn(Deployment),
    DeployEnded {
        deployment: Deployment,
        failure: Option<Failure>,
        at: Time,
    },
    Decided(Submission),
    /// What an approval's ticket still lacks, and when it may be read again.
    TicketRead {
        step: StepId,
        note: String,
        poll_after: Option<Time>,
    },
    /// It cannot be read, or has approved another run.
    TicketUnusable {
        step: StepId,
        failure: Failure,
    },
    /// A run that was started to supersede others stands behind it in a queue.
    Superseded(Failure),
    /// Another run of its pipeline stands behind it in a queue.
    NewerRun(RunId),
    LockBroken(Failure),
    /// The hold that its apply may be waiting for has ended.
    HoldEnded,
    /// A person has cancelled the run, and its machine has not ended the stage.
    WindDown,
}

#[derive(Clone, Debug)]
pub enum TaskResult {
    /// The task has nothing to do but wait.
    Waits,
    /// Frees the locks, if it is the task of `Unlock`.
    Locks,
    /// `known` has the outputs that the approval's message reads.
    AskApproval {
        known: Known,
    },
    /// `job` is given if the step had none. A runner is launched with `token` if the job is ready for one.
    Launch {
        state: MachineState,
        job: Option<Result<Box<Job>, Failure>>,
        token: Secret,
    },
    /// The apply may not begin yet.
    SetBack(Setback),
    PlanJudged(Result<Judgement, Failure>),
    InputJudged(Result<Vec<Finding>, Failure>),
    ApplyRecorded {
        applied: Box<Applied>,
        note: Option<String>,
    },
    ScriptRecorded(Sealed),
    StateHandled(Box<StateResult>),
    /// The outbox still owes what the deploy step's target may read.
    DeployPaused(String),
    DeployBegun(Deployment),
    DeployRefused(Failure),
    Looked(Look),
}

#[derive(Clone, Debug)]
pub enum RunnerCall {
    /// A pool's runner asks for work.
    Poll { pool: String, token: Digest },
    /// `deadline` is when the runner's platform ends it. A build's launch token can be read, so it must show that it `is_the_build`.
    Claim {
        caller: Caller,
        deadline: Time,
        is_the_build: bool,
    },
    Heartbeat {
        caller: Caller,
        renews_credentials: bool,
    },
    Finish {
        caller: Caller,
        report: Box<JobReport>,
    },
}

impl Event {
    pub fn of_stage(key: &StageKey, event: StageEvent) -> Self {
        Self::Stage(key.clone(), Box::new(event))
    }

    pub fn of_task(task: &Task, result: TaskResult) -> Self {
        Self::of_stage(&task.stage, StageEvent::Task(task.clone(), result))
    }

    pub fn run(&self) -> &RunId {
        match self {
            Self::Run(run, _) => run,
            Self::Stage(key, _) => &key.run,
        }
    }
}

impl TaskResult {
    /// Whether a task in `state` can come to it.
    pub(crate) fn comes_from(&self, state: MachineState) -> bool {
        match self {
            Self::Waits => true,
            Self::Locks => matches!(
                state,
                MachineState::AwaitTurn
                    | MachineState::Lock
                    | MachineState::Settle
                    | MachineState::Unlock
            ),
            Self::AskApproval { .. } => state == MachineState::Approval,
            Self::Launch { state: own, .. } => state == *own,
            Self::SetBack(_) => state == MachineState::Apply,
            Self::PlanJudged(_) | Self::InputJudged(_) => state == MachineState::CheckPolicy,
            Self::ApplyRecorded { .. } | Self::ScriptRecorded(_) => state == MachineState::Publish,
            Self::Looked(_) => state == MachineState::Watch,
            Self::StateHandled(_) => state == MachineState::ReplaceState,
            Self::DeployPaused(_) | Self::DeployBegun(_) => state == MachineState::Deploy,
            Self::DeployRefused(_) => {
                matches!(state, MachineState::Deploy | MachineState::StopDeploy)
            }
        }
    }
}

/// Why an apply does not begin, and its stage goes back.
#[derive(Clone, Debug, PartialEq)]
pub enum Setback {
    /// To the plan's approval, which is to ask for these too.
    NewGates(Vec<Gate>),
    /// To the plan, which is to be made again for this reason.
    Doubt(String),
    /// Nowhere: it waits until this hold has ended.
    Held(String),
}
