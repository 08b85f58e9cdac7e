//! The one decision that the state machine asks for, and when to wake it to ask again.

use plangate_base::{Code, Failure, Span, Time};
use plangate_spec::{Action, Kind, StepSpec};

use super::{Situation, Stage, StageStatus};
use crate::{
    records::{
        directive::{
            Cursor, Directive, INTERNAL, MachineState, Task, TaskAnswer, describe_trouble,
        },
        run::{Run, Turn},
    },
    steps::{Active, Current, Next, Step, StepState, Trouble, plan},
};

/// A task that records what was done is given up after this many rounds of retries for which no service is to blame.
const MOST_UNEXPLAINED: u32 = 10;

/// A state to enter, and when to ask again at the latest.
pub(super) struct Move {
    pub state: MachineState,
    until: Option<Time>,
}

impl Move {
    const AWAIT_TURN: Self = Self {
        state: MachineState::AwaitTurn,
        until: None,
    };
}

impl Stage {
    pub(crate) fn next(&mut self, task: &Task, situation: Situation<'_>) -> Directive {
        let Situation { run, spec, now, .. } = situation;
        if !run.lets(&task.execution, &self.key.stage)
            || matches!(self.status, StageStatus::Ended(_))
        {
            return Directive::leave(task.turn);
        }
        let existing = self
            .cursor
            .as_ref()
            .filter(|cursor| cursor.execution == task.execution);
        let existing = existing.map(|cursor| cursor.directive.clone());
        match &existing {
            // The question was asked before, and keeps its answer.
            Some(directive) if directive.turn != task.turn => {
                return self.with_review(directive.clone(), situation);
            }
            Some(directive) => self.take_task_result(task, directive.state, situation),
            None => {}
        }
        self.enqueue(run, now);
        if let Some(mut current) = self.in_progress(situation) {
            current.approve_if_due();
        }
        let Move { state, until } = self.next_move(situation);
        let set_time = self
            .in_progress(situation)
            .and_then(|current| current.set_time());
        let until = until
            .into_iter()
            .chain(set_time)
            .min()
            .unwrap_or(now + Span::LONGEST);
        let step = self.current().and_then(|step| spec.step(&step.id));
        let directive = Directive {
            state,
            shown_as: step.and_then(|step| plan::shown_as(step, state)),
            step: step.map(|step| step.id.clone()),
            timeout: now.until(until).as_secs() + 1,
            turn: task.turn + 1,
            review: None,
        };
        self.cursor = Some(Cursor {
            execution: task.execution.clone(),
            directive: directive.clone(),
            tokens: Vec::new(),
        });
        self.with_review(directive, situation)
    }

    /// The review grows with the plans, so the record does not keep it.
    fn with_review(&mut self, directive: Directive, situation: Situation<'_>) -> Directive {
        let key = self.key.clone();
        Directive {
            review: self
                .in_progress(situation)
                .and_then(|current| current.review(&key)),
            ..directive
        }
    }

    /// A task that ran out of retries is entered again, unless its step has done nothing yet and can simply fail.
    fn take_task_result(&mut self, task: &Task, state: MachineState, situation: Situation<'_>) {
        let Some(Current { step, context }) = self.in_progress(situation) else {
            return;
        };
        let Some(Active { attempt, progress }) = step.active_mut() else {
            return;
        };
        let earlier = attempt.trouble.take();
        let Some(error) = task.trouble() else { return };
        let message = describe_trouble(&format!("{state:?}"), error);
        let unexplained = if error == INTERNAL {
            earlier.map_or(0, |trouble| trouble.unexplained) + 1
        } else {
            0
        };
        attempt.trouble = Some(Trouble {
            message: message.clone(),
            unexplained,
        });

        let can_be_given_up = progress.rules().can_be_given_up(&context);
        let is_recording = state == MachineState::Publish
            || state == MachineState::ReplaceState && !can_be_given_up;
        // A step of the user's has failed by now, and its rollback is worth waiting for.
        let keeps_trying = context.spec.on_failure && !attempt.is_overdue(context.now);
        let is_called_off = context.lock_broken || context.run.cancelled_at.is_some();
        if is_recording && (is_called_off || unexplained >= MOST_UNEXPLAINED) {
            step.end_unrecorded(&message, context.now);
        } else if !is_recording && can_be_given_up && !keeps_trying {
            step.interrupt(Failure::internal(message));
        }
    }

    pub(super) fn next_move(&mut self, situation: Situation<'_>) -> Move {
        let Situation { run, spec, now, .. } = situation;
        self.awaits_batch = false;
        if self.awaits_turn(run) {
            return Move::AWAIT_TURN;
        }
        // Its steps are for a failure, and that was another stage's.
        if spec.is_undo() && self.status == StageStatus::Running && self.failure.is_none() {
            self.failure = run.error.clone();
        }
        if let StageStatus::Queued { since } = self.status
            && now >= since + Span::LONGEST
        {
            let message = "the stage waited 30 days for its locks";
            self.stop(&Failure::new(
                Code::LockTimeout,
                message,
                "`plangate locks` shows who holds them",
            ));
        }
        if let StageStatus::Queued { since } = self.status
            && self.failure.is_none()
        {
            return Move {
                state: MachineState::Lock,
                until: Some(since + Span::LONGEST),
            };
        }
        for index in 0..self.steps.len() {
            if let Some(next) = self.advance(index, situation) {
                return next;
            }
            if self.failure.is_none() {
                self.failure = self.failure_from(index, &spec.steps[index]).cloned();
            }
        }
        Move {
            state: MachineState::Unlock,
            until: None,
        }
    }

    /// How the stage has failed, if it has at this step. Whoever will not go on after a failure lets that failure stand.
    fn failure_from(&self, index: usize, spec: &StepSpec) -> Option<&Failure> {
        let error = self.steps[index].fatal_error()?;
        let is_declined =
            spec.is_intervention() && matches!(error.code, Code::Rejected | Code::ApprovalExpired);
        let mut causes = spec
            .failure_policy
            .after_failure_of
            .iter()
            .filter(|_| is_declined);
        causes.find_map(|id| self.step(id)?.error()).or(Some(error))
    }

    /// Takes one step as far as it goes by itself. `None` if it has ended.
    fn advance(&mut self, index: usize, situation: Situation<'_>) -> Option<Move> {
        let spec = &situation.spec.steps[index];
        if self.steps[index].state == StepState::Pending {
            let has_failed = |id| self.step(id).and_then(Step::error).is_some();
            if spec.failure_policy.is_follow_up()
                && !spec.failure_policy.after_failure_of.iter().any(has_failed)
            {
                self.steps[index].state =
                    StepState::Waived("no try before it has failed".to_owned());
            } else if !self.reaches(spec, situation) {
                self.steps[index].state = StepState::NotReached;
            } else if self.lacks_a_batch(spec, situation) {
                self.awaits_batch = true;
                return Some(Move::AWAIT_TURN);
            }
        }
        let Current { step, context } = self.at(index, situation);
        if step.state == StepState::Pending {
            step.begin(&context);
        }
        let Active { attempt, progress } = step.active_mut()?;
        let next = match attempt.pause_ends(context.now) {
            Some(end) => Next::Settle(end),
            None => progress.rules_mut().advance(attempt, &context),
        };
        match next {
            Next::Wait(state) => Some(Move {
                state,
                until: attempt.deadline,
            }),
            Next::Run(state) => Some(Move { state, until: None }),
            Next::Settle(safe) => Some(Move {
                state: MachineState::Settle,
                until: Some(safe),
            }),
            Next::End(ending) => {
                step.end(ending, context.now);
                None
            }
            Next::Waive(reason) => {
                step.state = StepState::Waived(reason);
                None
            }
        }
    }

    /// Whether its run has it wait, to begin or to apply.
    fn awaits_turn(&self, run: &Run) -> bool {
        match run.line(&self.key.stage) {
            Some(line) if self.awaits_batch => line.batch.is_none() && !self.stopped,
            Some(line) => self.status == StageStatus::Pending && line.turn == Turn::Wait,
            None => false,
        }
    }

    /// Whether `step` would change a provisioner of a rollout, which has not let it do so yet.
    fn lacks_a_batch(&self, step: &StepSpec, Situation { run, spec, .. }: Situation<'_>) -> bool {
        let plan = step
            .action
            .applies()
            .and_then(|(_, plan)| self.step(plan)?.planned());
        spec.applies_in_phase().is_some()
            && !step.on_failure
            && plan.is_some_and(|plan| plan.facts.has_changes)
            && run
                .line(&self.key.stage)
                .is_some_and(|line| line.batch.is_none())
    }

    /// Whether the stage gets as far as this step.
    fn reaches(&self, spec: &StepSpec, situation: Situation<'_>) -> bool {
        if self.status != StageStatus::Running || self.stopped {
            return false;
        }
        let Some(failure) = &self.failure else {
            return !spec.on_failure;
        };
        let is_declined = matches!(failure.code, Code::Rejected | Code::ApprovalExpired)
            && !situation.run.has_applied(None);
        // A notification that fails must not keep a rollback from running.
        let stands_in_the_way = |failed: &StepSpec| match &failed.action {
            Action::Script(_) | Action::Deploy { .. } => false,
            Action::Approval(approval) => approval
                .script
                .as_ref()
                .is_none_or(|script| *script == spec.id),
            _ => true,
        };
        let mut steps = self.steps.iter().zip(&situation.spec.steps);
        let is_blocked = steps.any(|(step, written)| {
            step.on_failure && step.error().is_some() && stands_in_the_way(written)
        });
        spec.on_failure
            && !is_declined
            && !self.was_refused_an_apply(failure)
            && !is_blocked
            && !self.had_own_trouble()
    }

    /// Whether a hold, a freeze, a newer push or a new owner kept an apply from starting. That forbids undoing the ones before it too.
    pub(super) fn was_refused_an_apply(&self, failure: &Failure) -> bool {
        let is_refused = |step: &Step| {
            step.kind == Kind::Apply && step.error() == Some(failure) && step.job().is_none()
        };
        matches!(
            failure.code,
            Code::Held | Code::Frozen | Code::Cancelled | Code::ProvisionerTaken
        ) && self.steps.iter().any(is_refused)
    }

    /// Whether the step that failed first did so through no fault of the user's change.
    pub(super) fn had_own_trouble(&self) -> bool {
        let failed = self.steps.iter().find(|step| step.fatal_error().is_some());
        failed
            .and_then(Step::ended)
            .is_some_and(|ended| ended.own_trouble)
    }

    /// Whether the machine rightly waits in a task of this stage.
    pub fn is_waiting(&self, run: &Run, now: Time) -> bool {
        let is_parked = (self.cursor.as_ref()).is_some_and(|cursor| !cursor.tokens.is_empty());
        is_parked && self.wake(run, now).is_none()
    }

    /// The answer to the parked tokens: none while the machine rightly waits.
    pub(crate) fn wake(&self, run: &Run, now: Time) -> Option<TaskAnswer> {
        let Cursor {
            directive, tokens, ..
        } = self
            .cursor
            .as_ref()
            .filter(|cursor| !cursor.tokens.is_empty())?;
        let waits = match (directive.state, self.current().and_then(Step::active)) {
            (MachineState::AwaitTurn, _) => self.awaits_turn(run),
            (MachineState::Lock, _) => {
                matches!(self.status, StageStatus::Queued { .. }) && self.failure.is_none()
            }
            (MachineState::Settle, Some(active)) if active.attempt.pause_ends(now).is_some() => {
                true
            }
            (state, Some(active)) => {
                active
                    .progress
                    .rules()
                    .waits(state, &active.attempt, self.lock_broken, now)
            }
            (_, None) => false,
        };
        let failure = match directive.state {
            MachineState::Lock => self
                .failure
                .as_ref()
                .filter(|_| self.current().is_none() && self.status != StageStatus::Running),
            MachineState::Settle => None,
            _ => directive
                .step
                .as_ref()
                .and_then(|id| self.step(id))
                .and_then(failure_so_far),
        };
        (!waits).then(|| TaskAnswer {
            run: self.key.run.clone(),
            tokens: tokens.clone(),
            failure: failure.map(|failure| failure.code),
        })
    }
}

fn failure_so_far(step: &Step) -> Option<&Failure> {
    let Some(active) = step.active() else {
        return step.error();
    };
    // A runner that has reported outranks a request to stop.
    active
        .progress
        .rules()
        .failure()
        .or(step.stop().filter(|_| step.report().is_none()))
}
