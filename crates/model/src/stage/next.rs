//! The one decision that the state machine asks for: what now?

use super::{Cursor, Directive, Stage, StageStatus, State, Step, StepStatus, Task};
use crate::{
    Code, Failure, Span, Time,
    job::JobState,
    run::Run,
    spec::{Action, Kind, StageSpec},
};

/// A state to enter, and when to ask again at the latest.
type Move = (State, Option<Time>);

impl Stage {
    pub fn next(&mut self, task: &Task, run: &Run, spec: &StageSpec, now: Time) -> Directive {
        if !run.lets(&task.execution, &self.key.stage) || matches!(self.status, StageStatus::Ended(_)) {
            return Directive { state: State::Leave, step: None, timeout: 1, turn: task.turn };
        }
        let standing = self.cursor.as_ref().filter(|cursor| cursor.execution == task.execution);
        let standing = standing.map(|cursor| cursor.directive.clone());
        match standing {
            // The question was asked before, and keeps its answer.
            Some(directive) if directive.turn != task.turn => return directive,
            Some(ref directive) => self.absorb(task, directive.state, now),
            None => {}
        }
        if !run.halts(&self.key.stage) {
            self.enqueue(now);
        }
        let (state, until) = self.decide_next(spec, standing.is_none(), now);
        let directive = Directive {
            state,
            step: self.current().map(|step| step.id.clone()),
            timeout: now.until(until.unwrap_or(now + Span::LONGEST)).as_secs() + 1,
            turn: task.turn + 1,
        };
        self.cursor = Some(Cursor {
            execution: task.execution.clone(),
            directive: directive.clone(),
            tokens: Vec::new(),
        });
        directive
    }

    /// Takes in a task that failed in spite of its retries. A timeout is only a reason to look at the clock.
    fn absorb(&mut self, task: &Task, state: State, now: Time) {
        let Some(error) = task.error.as_ref().filter(|error| *error != "States.Timeout") else { return };
        let failure = Failure::internal(format!("the {state:?} task failed with {error}"));
        match (state, self.current_mut()) {
            (State::Lock, _) => self.stop(&failure),
            (State::Publish, Some(step)) => {
                let message =
                    format!("the apply ended, but its revision and outputs may not be published: {failure}");
                step.end(Some(Failure { message, ..failure }), now);
            }
            _ => self.interrupt(failure),
        }
    }

    fn decide_next(&mut self, spec: &StageSpec, first: bool, now: Time) -> Move {
        if let StageStatus::Queued { since } = self.status
            && now >= since + Span::LONGEST
        {
            self.stop(&Failure::new(
                Code::LockTimeout,
                "the stage waited 30 days for its locks",
                "`plangate locks` shows who holds them",
            ));
        }
        match self.status {
            StageStatus::Queued { since } if self.failure.is_none() => {
                return (State::Lock, Some(since + Span::LONGEST));
            }
            // The console shows every stage passing through Lock, also one that did not wait.
            StageStatus::Running if first && self.failure.is_none() => return (State::Lock, None),
            _ => {}
        }
        for (index, step_spec) in spec.steps.iter().enumerate() {
            if self.steps[index].status == StepStatus::Pending {
                self.begin(index, &step_spec.action, now);
            }
            if self.steps[index].status.is_active() {
                let idle = matches!(&step_spec.action, Action::Apply { plan, .. } if !self.has_changes(plan));
                if let Some(next) = self.steps[index].advance(idle, now) {
                    return next;
                }
            }
            if self.failure.is_none() {
                self.failure = self.steps[index].error.clone();
            }
        }
        (State::Unlock, None)
    }

    fn begin(&mut self, index: usize, action: &Action, now: Time) {
        if self.status != StageStatus::Running || self.failure.is_some() {
            return self.steps[index].skip(None);
        }
        match action {
            Action::Approval { plans, .. }
                if !plans.is_empty() && !plans.iter().any(|plan| self.has_changes(plan)) =>
            {
                self.steps[index].skip(Some("no changes"));
            }
            _ => self.steps[index].begin(now),
        }
    }
}

impl Step {
    /// Moves an active step on. `None` means that it has ended. An `idle` apply has a plan with no changes.
    fn advance(&mut self, idle: bool, now: Time) -> Option<Move> {
        let trouble = self
            .job
            .as_ref()
            .and_then(|job| job.lapse(now))
            .or_else(|| self.is_overdue(now).then(|| self.timed_out()));
        self.stop = self.stop.take().or(trouble);
        let own = match self.kind {
            Kind::Plan => State::Plan,
            Kind::Approval => State::Approval,
            Kind::Apply if idle => State::Publish,
            Kind::Apply => State::Apply,
        };
        if self.stop.is_none() && self.job.as_ref().is_none_or(|job| job.is_live()) {
            return Some((own, self.deadline));
        }
        if let Some(job) = &mut self.job {
            job.give_up(now);
            if let Some(safe) = job.safe_at() {
                return Some((State::Settle, Some(safe)));
            }
            if job.may_have_applied() {
                return Some((State::Publish, None));
            }
        }
        self.end(self.result(), now);
        None
    }

    /// How the step went, once its job is over. A runner that finished its work outranks a late request to stop.
    pub fn result(&self) -> Option<Failure> {
        match self.job.as_ref().map(|job| &job.state) {
            Some(JobState::Finished { report, .. }) => match &report.failure {
                Some(failure) if failure.code == Code::Interrupted => {
                    self.stop.clone().or(Some(self.timed_out()))
                }
                None if self.kind == Kind::Plan && self.plan().is_none() => {
                    Some(Failure::internal("the runner reported no plan"))
                }
                other => other.clone(),
            },
            _ => self.stop.clone(),
        }
    }

    fn timed_out(&self) -> Failure {
        let Self { id, timeout, .. } = self;
        match self.kind {
            Kind::Approval => Failure::new(
                Code::ApprovalExpired,
                format!("nobody approved `{id}` within {timeout}"),
                "start a new run, for a fresh plan",
            ),
            _ => Failure::new(
                Code::Timeout,
                format!("step `{id}` did not finish within {timeout}"),
                "raise the step's `timeout`",
            ),
        }
    }
}
