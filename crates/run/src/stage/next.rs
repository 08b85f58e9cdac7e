//! The one decision that the state machine asks for: what now?

use plangate_base::{Code, Failure, Span, Time};
use plangate_expression::Known;
use plangate_spec::{Action, Origin, PlanSpec, StageSpec, StepSpec};
use serde_json::{Value, json};

use super::{
    Stage, StageStatus,
    advance::Move,
    cursor::{Cursor, Directive, MachineState, Task},
    step::StepStatus,
};
use crate::run::Run;

/// What the decision rests on, besides the stage.
pub struct Situation<'a> {
    pub run: &'a Run,
    pub spec: &'a StageSpec,
    /// The outputs that the `when` of pending steps refers to.
    pub known: &'a Known,
    pub now: Time,
}

impl Stage {
    pub fn next(&mut self, task: &Task, situation: &Situation<'_>) -> Directive {
        let Situation { run, now, .. } = *situation;
        if !run.lets(&task.execution, &self.key.stage) || matches!(self.status, StageStatus::Ended(_)) {
            return Directive {
                state: MachineState::Leave,
                step: None,
                timeout: 1,
                turn: task.turn,
                review: None,
            };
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
        self.approve_if_due(situation.spec, &run.started_by(), now);
        let (state, until) = self.decide_next(situation, standing.is_none());
        let until = until.into_iter().chain(self.set_time(situation.spec)).min();
        let directive = Directive {
            state,
            step: self.current().map(|step| step.id.clone()),
            timeout: now.until(until.unwrap_or(now + Span::LONGEST)).as_secs() + 1,
            turn: task.turn + 1,
            review: self.review(situation.spec),
        };
        self.cursor = Some(Cursor {
            execution: task.execution.clone(),
            directive: directive.clone(),
            tokens: Vec::new(),
        });
        directive
    }

    fn review(&self, spec: &StageSpec) -> Option<Value> {
        let (key, Action::Approval(approval)) = self.action(spec)? else { return None };
        let plans = approval.plans.iter().filter_map(|id| self.step(id)).filter_map(|step| {
            Some((step.provisioner.as_ref()?.to_string(), json!(step.planned.as_ref()?.facts.changes)))
        });
        let paste = json!({"run": key.run, "stage": key.stage, "step": key.step, "digest": self.request(approval).digest(), "decision": "approve", "comment": ""});
        Some(json!({"changes": Value::from_iter(plans), "paste_into_the_decide_machine": paste}))
    }

    /// Takes in a task that failed in spite of its retries. A timeout is only a reason to look at the clock.
    fn absorb(&mut self, task: &Task, state: MachineState, now: Time) {
        let Some(error) = task.error.as_ref().filter(|error| *error != "States.Timeout") else { return };
        let failure = Failure::internal(format!("the {state:?} task failed with {error}"));
        match (state, self.current_mut()) {
            (MachineState::Lock, _) => self.stop(&failure),
            (MachineState::Publish | MachineState::ReplaceState, Some(step)) => {
                let message =
                    format!("the step's work may be done, but is not all on record or published: {failure}");
                step.end(Some(Failure { message, ..failure }), now);
            }
            (MachineState::StopDeploy, Some(step)) => step.end(Some(failure), now),
            (_, Some(step)) => _ = step.stop.get_or_insert(failure),
            (_, None) => {}
        }
    }

    fn decide_next(&mut self, situation: &Situation<'_>, first: bool) -> Move {
        let now = situation.now;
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
                return (MachineState::Lock, Some(since + Span::LONGEST));
            }
            // The console shows every stage passing through Lock, also one that did not wait.
            StageStatus::Running if first && self.failure.is_none() => return (MachineState::Lock, None),
            _ => {}
        }
        for (index, spec) in situation.spec.steps.iter().enumerate() {
            if self.steps[index].status == StepStatus::Pending {
                self.begin(index, spec, situation);
            }
            if self.steps[index].status.is_active() {
                let (own, broken) = (self.state_of(spec), self.broken);
                if let Some(next) = self.steps[index].advance(own, broken, now) {
                    return next;
                }
            }
            if self.failure.is_none() {
                self.failure = self.steps[index].error.clone();
            }
        }
        (MachineState::Unlock, None)
    }

    fn state_of(&self, spec: &StepSpec) -> MachineState {
        match &spec.action {
            Action::Plan(PlanSpec { origin: Origin::Inputs(_), .. }) if !spec.undoes => MachineState::Plan,
            Action::Plan(_) => MachineState::Rollback,
            Action::Approval(_) => MachineState::Approval,
            Action::Apply { plan, .. } if self.has_changes(plan) => MachineState::Apply,
            Action::Apply { .. } | Action::Adopt { .. } => MachineState::Publish,
            Action::CompareState { .. } | Action::WriteState { .. } => MachineState::ReplaceState,
            Action::Script(_) => MachineState::Script,
            Action::Deploy { .. } => MachineState::Deploy,
            Action::Policy { .. } | Action::Target(_) => MachineState::CheckPolicy,
        }
    }

    fn begin(&mut self, index: usize, spec: &StepSpec, situation: &Situation<'_>) {
        if !self.reaches(spec, situation) {
            return self.steps[index].skip();
        }
        let verdict = self.reason_to_skip(spec, situation);
        let step = &mut self.steps[index];
        match verdict {
            Ok(Some(note)) => step.waive(note),
            Ok(None) if let Action::Target(target) = &spec.action => {
                step.begin(situation.now);
                step.end(target.clone().bind(situation.known).err(), situation.now);
            }
            Ok(None) => step.begin(situation.now),
            Err(failure) => {
                step.begin(situation.now);
                step.end(Some(failure), situation.now);
            }
        }
    }

    /// Whether the stage gets as far as this step.
    fn reaches(&self, spec: &StepSpec, situation: &Situation<'_>) -> bool {
        if self.status != StageStatus::Running || self.stopped {
            return false;
        }
        let Some(failure) = &self.failure else { return !spec.on_failure };
        let declined = matches!(failure.code, Code::Rejected | Code::ApprovalExpired)
            && !situation.run.has_applied(None);
        // A notification that fails must not keep a rollback from running.
        let stands_in_the_way = |failed: &StepSpec| match &failed.action {
            Action::Script(_) | Action::Deploy { .. } => false,
            Action::Approval(approval) => approval.script.as_ref().is_none_or(|script| *script == spec.id),
            _ => true,
        };
        let blocked = (self.steps.iter().zip(&situation.spec.steps))
            .any(|(step, written)| step.on_failure && step.error.is_some() && stands_in_the_way(written));
        spec.on_failure && !declined && !blocked
    }

    /// Why the step has nothing to do, if it has not.
    fn reason_to_skip(
        &self,
        spec: &StepSpec,
        Situation { run, known, .. }: &Situation<'_>,
    ) -> Result<Option<&'static str>, Failure> {
        let planned =
            |id| self.step(id).filter(|step| step.status == StepStatus::Succeeded)?.planned.as_ref();
        if let Some(condition) = &spec.when
            && !condition.holds(known)?
        {
            return Ok(Some("`when` is false"));
        }
        Ok(match &spec.action {
            Action::Plan(PlanSpec {
                provisioner,
                origin: Origin::BeforeRun | Origin::Inputs(_) | Origin::Latest,
                ..
            }) if spec.undoes => (!run.has_applied(Some(provisioner))).then_some("this run applied nothing"),
            Action::Approval(approval) if !approval.plans.is_empty() => {
                let plans: Vec<_> =
                    approval.plans.iter().filter_map(planned).filter(|plan| plan.facts.has_changes).collect();
                let unattended = approval.only_if_unsafe
                    && plans.iter().all(|plan| {
                        plan.facts.hazards.is_empty()
                            && plan.facts.findings.iter().all(|finding| finding.gate.is_none())
                    });
                if plans.is_empty() {
                    Some("no changes")
                } else {
                    unattended.then_some("safe to do unattended")
                }
            }
            Action::Adopt { provisioner, plan } if self.has_changes(plan) => {
                let message = format!(
                    "the configuration does not match the state of `{provisioner}`, so it was not adopted"
                );
                return Err(Failure::new(
                    Code::NotAdoptable,
                    message,
                    "make the plan come out empty, or apply it with `plangate run`",
                ));
            }
            action => {
                action.applies().filter(|(_, plan)| planned(plan).is_none()).map(|_| "its plan was skipped")
            }
        })
    }
}
