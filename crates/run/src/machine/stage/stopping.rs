//! When a stage is stopped before its end, and when it may make way for another run.

use plangate_base::{Code, Failure};
use plangate_spec::Kind;

use super::{Situation, Stage, StageStatus};
use crate::{
    records::{job::Job, run::Turn, status::Phase},
    steps::Step,
};

impl Stage {
    /// Stops it if its run has been cancelled, has been superseded, or has a rollout that has failed.
    pub(crate) fn heed(&mut self, Situation { run, spec, .. }: Situation<'_>) {
        if let Some(reason) = &run.stop {
            self.stop(reason);
        }
        // No newer run is kept waiting by a person, but it does wait for what is being undone.
        let is_undoing = spec.is_undo() && self.phase() != Phase::AwaitingApproval;
        if !self.can_give_way() || is_undoing {
            return;
        }
        if let Some(reason) = run.reason_to_give_way() {
            self.stop(&reason);
        } else if run.turn(&self.key.stage) == Turn::Halt && self.failure.is_none() {
            self.stop(&Failure::new(
                Code::RolloutStopped,
                "the rollout has stopped",
                format!("`plangate show {}` says why", run.id.short()),
            ));
        }
    }

    /// Asks the step in progress to stop, and lets no other begin.
    pub(crate) fn stop(&mut self, reason: &Failure) {
        if matches!(self.status, StageStatus::Ended(_))
            || self.steps.iter().all(|step| step.status().has_ended())
        {
            return;
        }
        // A step that has just failed came first.
        let earlier = self.steps.iter().find_map(Step::fatal_error).cloned();
        self.failure = self
            .failure
            .take()
            .or(earlier)
            .or(Some(reason.clone().bounded()));
        self.stopped = true;
        if let Some(step) = self.current_mut() {
            step.interrupt(reason.clone());
        }
    }

    /// Stops the stage, and no longer waits for a silent runner's deadline. The record says who did it, whatever came first.
    pub(crate) fn break_lock(&mut self, reason: &Failure) {
        self.stop(reason);
        if let Some(failure) = self
            .failure
            .as_mut()
            .filter(|failure| *failure != reason && !self.lock_broken)
        {
            *failure = Failure {
                message: format!("{reason}\nBefore that: {failure}"),
                ..reason.clone()
            }
            .bounded();
        }
        self.lock_broken = true;
    }

    /// Whether stopping it now would cut short no apply, none of users' steps, and no rollback that needs nobody.
    fn can_give_way(&self) -> bool {
        let has_done_nothing = |step: &Step| match step.kind {
            Kind::Plan | Kind::Policy | Kind::Approval | Kind::Watch => true,
            Kind::Apply | Kind::Destroy => {
                !step.was_recovered() && step.job().is_none_or(Job::is_unclaimed)
            }
            Kind::Rollback | Kind::Script | Kind::Deploy | Kind::Infrastructure => false,
        };
        self.status == StageStatus::Pending
            || self.only_waits()
            || self
                .current()
                .is_some_and(|step| !step.on_failure && has_done_nothing(step))
    }

    /// Whether the stage only waits, for its locks, for people or for its batch, so that another run may take its place.
    pub fn only_waits(&self) -> bool {
        matches!(
            self.phase(),
            Phase::Queued | Phase::AwaitingApproval | Phase::AwaitingBatch
        ) || self.current().is_some_and(Step::awaits_release)
    }

    /// Whether it keeps its locks only while a change is given time to go wrong.
    pub fn is_baking(&self) -> bool {
        self.awaits_batch || self.current().is_some_and(|step| step.kind == Kind::Watch)
    }
}
