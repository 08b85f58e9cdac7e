//! A step's state. What is particular to a kind of step is in that kind's file, behind [`Rules`].

pub mod apply;
pub mod approval;
pub mod deploy;
pub mod jobs;
pub mod plan;
pub mod policy;
mod recheck;
pub mod script;
pub mod state;
pub mod target;
mod views;
pub mod watch;

use std::collections::BTreeSet;

use plangate_base::{Code, Digest, Failure, ProvisionerId, Span, StepId, Time};
use plangate_expression::Known;
use plangate_spec::{Action, Kind, StepSpec, report::PlanFacts};
use serde::{Deserialize, Serialize};

use crate::records::{directive::MachineState, job::Job, run::Run, status::StepStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub kind: Kind,
    pub provisioner: Option<ProvisionerId>,
    pub on_failure: bool,
    pub undoes: bool,
    /// The stage goes on if its work fails.
    pub goes_on: bool,
    pub state: StepState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Pending,
    /// The stage did not get as far as this step.
    NotReached,
    /// It had nothing to do, for this reason.
    Waived(String),
    Active(Box<Active>),
    Ended(Box<Ended>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Active {
    pub attempt: Attempt,
    pub progress: Progress,
}

/// What every step has while it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub started_at: Time,
    pub timeout: Span,
    /// `None` while its job waits for a slot.
    pub deadline: Option<Time>,
    /// Why the step is being given up.
    pub stop: Option<Failure>,
    /// What it waits for.
    pub note: Option<String>,
    /// Set while its task keeps running out of retries.
    pub trouble: Option<Trouble>,
    /// How many times its job has been tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// Until then it does nothing: a try has just failed, a hold stands, or a watch has just looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Time>,
    /// Its pause is for a hold, and ends with that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// After a cancel: when it ends even though its last task has not got through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gives_up_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// How many times in a row no service was to blame.
    pub unexplained: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub started_at: Time,
    pub ended_at: Time,
    pub error: Option<Failure>,
    /// The error says nothing against the user's change, so no `on_failure` step follows it.
    pub own_trouble: bool,
    pub note: Option<String>,
    pub progress: Progress,
}

/// What only one kind of step has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Plan(Box<plan::PlanStep>),
    Approval(approval::ApprovalStep),
    Apply(Box<apply::ApplyStep>),
    Script(Box<script::ScriptStep>),
    Deploy(deploy::DeployStep),
    Policy(policy::PolicyStep),
    State(Box<state::StateStep>),
    Target(target::TargetStep),
    Watch(watch::WatchStep),
}

impl Progress {
    pub(crate) fn of(action: &Action) -> Self {
        match action {
            Action::Plan(_) => Self::Plan(Box::default()),
            Action::Approval(_) => Self::Approval(Default::default()),
            Action::Apply { .. } | Action::Adopt { .. } => Self::Apply(Box::default()),
            Action::Script(_) => Self::Script(Box::default()),
            Action::Deploy { .. } => Self::Deploy(Default::default()),
            Action::Policy { .. } | Action::JudgeDownstream { .. } => {
                Self::Policy(Default::default())
            }
            Action::CompareState { .. }
            | Action::WriteState { .. }
            | Action::CompareIdentifier { .. }
            | Action::ChangeIdentifier { .. } => Self::State(Box::default()),
            Action::Target(_) => Self::Target(Default::default()),
            Action::Watch(_) => Self::Watch(Default::default()),
        }
    }

    pub(crate) fn rules(&self) -> &dyn Rules {
        match self {
            Self::Plan(step) => step.as_ref(),
            Self::Approval(step) => step,
            Self::Apply(step) => step.as_ref(),
            Self::Script(step) => step.as_ref(),
            Self::Deploy(step) => step,
            Self::Policy(step) => step,
            Self::State(step) => step.as_ref(),
            Self::Target(step) => step,
            Self::Watch(step) => step,
        }
    }

    pub(crate) fn rules_mut(&mut self) -> &mut dyn Rules {
        match self {
            Self::Plan(step) => step.as_mut(),
            Self::Approval(step) => step,
            Self::Apply(step) => step.as_mut(),
            Self::Script(step) => step.as_mut(),
            Self::Deploy(step) => step,
            Self::Policy(step) => step,
            Self::State(step) => step.as_mut(),
            Self::Target(step) => step,
            Self::Watch(step) => step,
        }
    }
}

/// The rules of one kind of step.
pub(crate) trait Rules {
    /// Why a step that is about to begin has nothing to do, if it has not. An error fails it.
    fn reason_to_skip(&self, _: &Context<'_>) -> Result<Option<&'static str>, Failure> {
        Ok(None)
    }

    /// What the machine is to do for it now. No step ends while anything of it can still write.
    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next;

    /// Whether the machine is right to stay in `state`.
    fn waits(&self, _state: MachineState, _: &Attempt, _lock_broken: bool, _now: Time) -> bool {
        false
    }

    /// Whether it can be given up, with nothing lost, because plangate cannot run its task.
    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        true
    }

    /// Whether a request to stop reaches it.
    fn can_be_stopped(&self) -> bool {
        true
    }

    /// How it has failed, if that is known before it ends.
    fn failure(&self) -> Option<&Failure> {
        self.job()?.report()?.failure.as_ref()
    }

    fn job(&self) -> Option<&Job> {
        None
    }

    /// Where it keeps its job, if it is of a kind that has one.
    fn job_slot(&mut self) -> Option<&mut Option<Job>> {
        None
    }
}

pub(crate) enum Next {
    /// Enter the state, and ask again at the step's deadline.
    Wait(MachineState),
    /// Enter the state, and see it through.
    Run(MachineState),
    /// Wait until this time, after which nothing of the step can write.
    Settle(Time),
    End(Ending),
    /// It has turned out to have nothing to do, for this reason.
    Waive(String),
}

/// How a step ends.
#[derive(Default)]
pub(crate) struct Ending {
    pub error: Option<Failure>,
    pub own_trouble: bool,
    pub note: Option<String>,
}

impl From<Option<Failure>> for Ending {
    fn from(error: Option<Failure>) -> Self {
        Self {
            own_trouble: error.as_ref().is_some_and(Failure::is_own_trouble),
            error,
            note: None,
        }
    }
}

/// What a step's rules may look at besides the step.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub spec: &'a StepSpec,
    /// The steps before it.
    pub earlier: &'a [Step],
    pub run: &'a Run,
    /// The outputs that the step's expressions refer to.
    pub known: &'a Known,
    /// An admin has broken the stage's lock.
    pub lock_broken: bool,
    pub now: Time,
}

impl<'a> Context<'a> {
    pub fn step(&self, id: &StepId) -> Option<&'a Step> {
        self.earlier.iter().find(|step| step.id == *id)
    }

    /// The plan of a step that succeeded.
    pub fn plan(&self, id: &StepId) -> Option<&'a Planned> {
        self.step(id)
            .filter(|step| step.status() == StepStatus::Succeeded)?
            .planned()
    }

    pub fn has_changes(&self, plan: &StepId) -> bool {
        self.step(plan)
            .and_then(Step::planned)
            .is_some_and(|planned| planned.facts.has_changes)
    }

    /// For a step that carries out a plan.
    pub fn reason_to_skip_apply(&self) -> Option<&'static str> {
        let (_, plan) = self.spec.action.applies()?;
        self.plan(plan).is_none().then_some("its plan was skipped")
    }
}

/// A plan that has been made, whether of the engine or to replace a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub facts: PlanFacts,
    pub digest: Digest,
    pub summary: Digest,
    /// Those of the run's variables that are secrets to this plan. `None` until it is judged.
    #[serde(default)]
    pub sensitive_variables: Option<BTreeSet<String>>,
}

/// The step in progress, for an event to change.
pub(crate) struct Current<'a> {
    pub step: &'a mut Step,
    pub context: Context<'a>,
}

impl Attempt {
    pub(crate) fn new(timeout: Span, now: Time) -> Self {
        Self {
            started_at: now,
            timeout,
            deadline: Some(now + timeout),
            stop: None,
            note: None,
            trouble: None,
            retries: None,
            paused_until: None,
            is_held: false,
            gives_up_at: None,
        }
    }

    pub(crate) fn is_overdue(&self, now: Time) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Whether nothing has happened that would end a wait.
    pub(crate) fn is_undisturbed(&self, now: Time) -> bool {
        self.stop.is_none() && !self.is_overdue(now)
    }

    /// Its clock starts again when the pause is over.
    pub(crate) fn pause(&mut self, pause: Span, cause: &str, now: Time) {
        self.paused_until = Some(now + pause);
        self.deadline = Some(now + pause + self.timeout);
        self.note = Some(format!("{cause}, and the next comes after {pause}"));
    }

    /// When its pause ends, if it is in one. A request to stop cuts that short.
    pub(crate) fn pause_ends(&self, now: Time) -> Option<Time> {
        self.paused_until
            .filter(|until| now < *until && self.stop.is_none())
    }

    /// Time that plangate took to get the work going is not the step's.
    pub(crate) fn restart_clock(&mut self, now: Time) {
        self.deadline = Some(now + self.timeout);
    }

    pub(crate) fn timed_out(&self, id: &StepId) -> Failure {
        let message = format!("step `{id}` did not finish within {}", self.timeout);
        Failure::new(Code::Timeout, message, "raise the step's `timeout`")
    }

    /// For a step whose time ran out before plangate had got it going.
    pub(crate) fn never_started(&self, id: &StepId) -> Failure {
        let cause = self
            .trouble
            .as_ref()
            .map(|trouble| &trouble.message)
            .or(self.note.as_ref());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Failure::internal(format!(
            "plangate could not start step `{id}` within {}{cause}",
            self.timeout
        ))
    }
}

impl Step {
    pub(crate) fn new(spec: &StepSpec, state: StepState) -> Self {
        Self {
            id: spec.id.clone(),
            kind: spec.kind,
            provisioner: spec.action.provisioner().cloned(),
            on_failure: spec.on_failure,
            undoes: spec.undoes,
            goes_on: spec.failure_policy.goes_on,
            state,
        }
    }

    pub(crate) fn active_mut(&mut self) -> Option<&mut Active> {
        match &mut self.state {
            StepState::Active(active) => Some(active),
            _ => None,
        }
    }

    /// Begins a pending step that the stage has reached, or finds that it has nothing to do.
    pub(crate) fn begin(&mut self, context: &Context<'_>) {
        let Context {
            spec, now, known, ..
        } = *context;
        let progress = Progress::of(&spec.action);
        let reason = match spec.when.as_ref().map(|condition| condition.holds(known)) {
            Some(Ok(false)) => Ok(Some("`when` is false")),
            Some(Err(failure)) => Err(failure),
            Some(Ok(true)) | None => progress.rules().reason_to_skip(context),
        };
        if let Ok(Some(reason)) = reason {
            self.state = StepState::Waived(reason.to_owned());
            return;
        }
        let mut attempt = Attempt::new(spec.timeout, now);
        if let Some(pause) = spec.failure_policy.pause {
            attempt.pause(pause, "the last try has failed", now);
        }
        self.state = StepState::Active(Box::new(Active { attempt, progress }));
        if let Err(failure) = reason {
            self.end(Some(failure).into(), now);
        }
    }

    /// Gives up a step in progress. It ends once its runner, if it has one, is safely gone.
    pub(crate) fn interrupt(&mut self, reason: Failure) {
        if let Some(active) = self
            .active_mut()
            .filter(|active| active.progress.rules().can_be_stopped())
        {
            active.attempt.stop.get_or_insert(reason.bounded());
        }
    }

    /// Ends a step whose result plangate cannot put on record, for this `cause`.
    pub(crate) fn end_unrecorded(&mut self, cause: &str, now: Time) {
        let failure = Failure::new(
            Code::Internal,
            format!("the step's work may be done, but is not on record: {cause}"),
            "mend the cause; the next run plans against the state as it is, and records that",
        );
        self.end(Some(failure).into(), now);
    }

    pub(crate) fn end(&mut self, outcome: Ending, now: Time) {
        let Some(Active { attempt, progress }) = self.active_mut().cloned() else {
            return;
        };
        let is_log_cut = progress
            .rules()
            .job()
            .and_then(Job::report)
            .is_some_and(|report| report.log_cut);
        let of_log = is_log_cut
            .then(|| "the end of its log is missing, because S3 did not take it".to_owned());
        self.state = StepState::Ended(Box::new(Ended {
            started_at: attempt.started_at,
            ended_at: now,
            error: outcome.error.map(Failure::bounded),
            own_trouble: outcome.own_trouble,
            note: of_log.or(outcome.note).or(attempt
                .retries
                .map(|retries| format!("on try {}", retries + 1))),
            progress,
        }));
    }
}
