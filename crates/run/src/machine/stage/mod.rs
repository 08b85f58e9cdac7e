//! The record of one stage of one run.
//!
//! The record decides and the state machine follows: after every task it asks what to do next. A task token is only a
//! way to wake it, so an answer that is lost, repeated or forged changes nothing.

mod ending;
pub mod format1;
mod going_back;
pub mod item;
mod next;
mod queues;
mod stopping;
mod wind_down;

use plangate_base::{Failure, ProvisionerId, RunId, StageKey, StepId, StepKey, Time};
use plangate_expression::Known;
use plangate_spec::{Action, ApprovalSpec, Kind, StageSpec, ticket::Verdict};
use serde::{Deserialize, Serialize};

use crate::{
    records::{
        directive::{Cursor, MachineState, Task},
        job::Job,
        run::{self, Run, StageReport},
        slots::SlotEntry,
        status::{Outcome, Phase},
    },
    steps::{Context, Current, Step, StepState},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub key: StageKey,
    pub status: StageStatus,
    pub preview: bool,
    /// In the spec's order.
    pub steps: Vec<Step>,
    /// What went wrong first.
    pub failure: Option<Failure>,
    /// No further step may begin, not even an `on_failure` one.
    pub stopped: bool,
    /// An admin has broken its lock.
    pub lock_broken: bool,
    /// Its next step is an apply, which has no place in a batch yet.
    pub awaits_batch: bool,
    pub cursor: Option<Cursor>,
    /// Of its job, among those that hold or wait for a slot.
    pub place: Option<SlotEntry>,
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

/// What a stage's rules may look at besides the stage.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub run: &'a Run,
    pub spec: &'a StageSpec,
    /// The outputs that the event brought, for the steps' expressions.
    pub known: &'a Known,
    pub now: Time,
}

impl Stage {
    pub fn new(run: &RunId, spec: &StageSpec) -> Self {
        let state = spec
            .skipped
            .clone()
            .map_or(StepState::Pending, StepState::Waived);
        Self {
            key: StageKey {
                run: run.clone(),
                stage: spec.id.clone(),
            },
            status: StageStatus::Pending,
            preview: spec.preview,
            steps: spec
                .steps
                .iter()
                .map(|step| Step::new(step, state.clone()))
                .collect(),
            failure: None,
            stopped: false,
            lock_broken: false,
            awaits_batch: false,
            cursor: None,
            place: None,
        }
    }

    /// The accounts that have approved the plan of the step `plan`.
    pub fn approvers_of(&self, plan: &StepId) -> Vec<String> {
        let approvals = self.steps.iter().filter_map(Step::approval);
        let decisions = approvals
            .filter(|approval| approval.plans.contains_key(plan))
            .flat_map(|approval| &approval.decisions);
        let mut accounts: Vec<String> = decisions
            .filter(|decision| decision.verdict == Verdict::Approve)
            .map(|decision| decision.by.clone())
            .collect();
        accounts.sort();
        accounts.dedup();
        accounts
    }

    pub fn step(&self, id: &StepId) -> Option<&Step> {
        self.steps.iter().find(|step| step.id == *id)
    }

    /// The step, or else the further try of it that has outputs.
    pub fn last_try(&self, id: &StepId, spec: &StageSpec) -> Option<&Step> {
        let tries = spec
            .steps
            .iter()
            .filter(|step| step.failure_policy.repeats.as_ref() == Some(id));
        let mut tries = tries.filter_map(|written| self.step(&written.id));
        tries
            .find(|step| step.outputs().is_some())
            .or(self.step(id))
    }

    pub(crate) fn step_mut(&mut self, id: &StepId) -> Option<&mut Step> {
        self.steps.iter_mut().find(|step| step.id == *id)
    }

    /// The step in progress. Steps are serial, so there is at most one.
    pub fn current(&self) -> Option<&Step> {
        self.steps.iter().find(|step| step.active().is_some())
    }

    pub(crate) fn current_mut(&mut self) -> Option<&mut Step> {
        self.steps.iter_mut().find(|step| step.active().is_some())
    }

    /// The step in progress, with what its rules may look at.
    pub(crate) fn in_progress<'a>(&'a mut self, situation: Situation<'a>) -> Option<Current<'a>> {
        let index = self.steps.iter().position(|step| step.active().is_some())?;
        Some(self.at(index, situation))
    }

    fn at<'a>(
        &'a mut self,
        index: usize,
        Situation {
            run,
            spec,
            known,
            now,
        }: Situation<'a>,
    ) -> Current<'a> {
        let (earlier, rest) = self.steps.split_at_mut(index);
        let context = Context {
            spec: &spec.steps[index],
            earlier,
            run,
            known,
            lock_broken: self.lock_broken,
            now,
        };
        Current {
            step: &mut rest[0],
            context,
        }
    }

    /// The step in progress, and what it is to do.
    pub fn action<'a>(&self, spec: &'a StageSpec) -> Option<(StepKey, &'a Action)> {
        let id = &self.current()?.id;
        Some((self.key.step(id), &spec.step(id)?.action))
    }

    /// The job of the step in progress.
    pub fn job(&self) -> Option<&Job> {
        self.current()?.job()
    }

    /// The approval in progress, if it is open to decisions.
    pub fn awaited<'a>(&self, spec: &'a StageSpec) -> Option<(&'a StepId, &'a ApprovalSpec)> {
        let step = spec.step(&self.current().filter(|step| step.awaits_approval())?.id)?;
        match &step.action {
            Action::Approval(approval) => Some((&step.id, approval)),
            _ => None,
        }
    }

    /// Whether `task` carries out the standing directive, which is to enter one of `states`.
    pub fn expects(&self, task: &Task, states: &[MachineState]) -> bool {
        self.cursor
            .as_ref()
            .is_some_and(|cursor| cursor.expects(task, states))
    }

    pub fn phase(&self) -> Phase {
        match self.status {
            StageStatus::Pending => Phase::Pending,
            StageStatus::Queued { .. } => Phase::Queued,
            StageStatus::Running if self.current().is_some_and(Step::awaits_approval) => {
                Phase::AwaitingApproval
            }
            StageStatus::Running if self.awaits_batch => Phase::AwaitingBatch,
            StageStatus::Running => Phase::Running,
            StageStatus::Ended(outcome) => Phase::Ended(outcome),
        }
    }

    /// What its run is to know of it.
    pub fn report(&self) -> StageReport {
        let gates = self
            .steps
            .iter()
            .filter_map(Step::approval)
            .flat_map(|approval| &approval.gates);
        let applied = self.steps.iter().filter(|step| step.may_have_applied());
        StageReport {
            key: self.key.clone(),
            phase: self.phase(),
            applied: applied
                .filter_map(|step| step.provisioner.clone())
                .collect(),
            approvers: run::bounded_groups(gates.flat_map(|gate| &gate.groups)),
            failure: self
                .failure
                .clone()
                .filter(|_| self.phase().outcome().is_some()),
            is_untested: self
                .steps
                .iter()
                .filter_map(Step::applied)
                .next_back()
                .is_some_and(|applied| applied.is_untested),
            blames_the_change: self.blames_the_change(),
        }
    }

    /// Whether it may be changing the provisioner at this moment.
    pub fn is_changing(&self, id: &ProvisionerId) -> bool {
        self.current().is_some_and(|step| {
            matches!(step.kind, Kind::Apply | Kind::Destroy)
                && step.provisioner.as_ref() == Some(id)
        })
    }
}
