//! How a stage ends, and what it says about it.

use plangate_base::{Code, Failure, text::list};
use plangate_spec::Kind;

use super::{Stage, StageStatus};
use crate::{
    records::status::{Outcome, StepStatus},
    steps::Step,
};

impl Stage {
    /// Frees the locks, if no step has anything left to do.
    pub(crate) fn end(&mut self) {
        if matches!(self.status, StageStatus::Ended(_))
            || !self.steps.iter().all(|step| step.status().has_ended())
        {
            return;
        }
        // A cancellation that came too late to stop anything.
        let only_undoes = self.steps.iter().all(|step| step.on_failure);
        if !only_undoes
            && self.steps.iter().all(|step| {
                step.on_failure
                    || step.ended().is_some() && step.fatal_error().is_none()
                    || step.is_waived()
            })
        {
            self.failure = None;
        }
        let has_on_failure = self.steps.iter().any(|step| step.on_failure);
        if let Some(failure) = self
            .failure
            .clone()
            .filter(|_| has_on_failure && self.had_own_trouble() && !self.stopped)
        {
            let hint = format!(
                "the trouble was plangate's own, so no `on_failure` step ran; {}",
                failure.hint
            );
            self.failure = Some(Failure { hint, ..failure });
        }
        let rolled_back = self
            .steps
            .iter()
            .any(|step| step.on_failure && step.undoes && step.applied().is_some());
        let outcome = match (
            self.rollback_failure(),
            self.failure.as_ref().map(|failure| failure.code),
        ) {
            (Some(failure), _) => {
                self.failure = Some(failure.bounded());
                Outcome::RollbackFailed
            }
            (None, None) if self.status == StageStatus::Pending => Outcome::Skipped,
            (None, None) => Outcome::Succeeded,
            (None, Some(Code::RolloutStopped)) => Outcome::Skipped,
            (None, Some(Code::Cancelled | Code::LockBroken)) => Outcome::Cancelled,
            (None, Some(_)) if rolled_back => Outcome::RolledBack,
            (None, Some(Code::Rejected)) => Outcome::Rejected,
            (None, Some(Code::ApprovalExpired)) => Outcome::Expired,
            (None, Some(_)) => Outcome::Failed,
        };
        self.status = StageStatus::Ended(outcome);
    }

    /// Whether it has ended with a failure that speaks against the change.
    pub(super) fn blames_the_change(&self) -> bool {
        let Some(failure) = self
            .failure
            .as_ref()
            .filter(|_| self.phase().outcome().is_some())
        else {
            return false;
        };
        !self.stopped
            && !self.had_own_trouble()
            && !self.was_refused_an_apply(failure)
            && failure.code != Code::Cancelled
    }

    /// Why the stage cannot claim a clean rollback, what is left, and what to do.
    fn rollback_failure(&self) -> Option<Failure> {
        let cause = self.failure.as_ref()?;
        let begun = |step: &&Step| step.undoes && step.started_at().is_some();
        let last = self.steps.iter().rfind(begun)?;
        let run = &self.key.run;
        // A rollback that was asked for, and was called off or had nothing to go back to, has left nothing half undone.
        let had_no_target = last
            .error()
            .is_some_and(|error| error.code == Code::NoRevision);
        if !last.on_failure && (had_no_target || last.status() != StepStatus::Failed) {
            return None;
        }
        let unfinished = |step: &&Step| {
            step.undoes
                && step.kind != Kind::Approval
                && !step.is_waived()
                && step.status() != StepStatus::Succeeded
        };
        let mut left: Vec<_> = self
            .steps
            .iter()
            .filter(unfinished)
            .filter_map(|step| step.provisioner.as_ref())
            .collect();
        left.dedup();
        let unrecorded: u32 = self
            .steps
            .iter()
            .filter_map(|step| step.applied()?.unrecorded)
            .map(|(count, _)| count)
            .sum();
        let (problem, hint) = match (
            left.first(),
            self.steps
                .iter()
                .filter(begun)
                .find_map(|step| step.error()),
        ) {
            (Some(first), error) => (
                format!(
                    "{} may still hold what was to be undone: {}",
                    list(&left),
                    error.map_or("the run was stopped", |error| &error.message)
                ),
                format!(
                    "`plangate show {run}` has the plans; mend the cause, then `plangate rollback {first}` or start a new run"
                ),
            ),
            (None, _) if unrecorded > 0 => (
                format!(
                    "what the state knew of is undone, but {unrecorded} planned creates are not in it, and may exist"
                ),
                format!(
                    "`plangate show {run}` lists them with import blocks; import or delete each that exists"
                ),
            ),
            (None, _) => return None,
        };
        let cause = if last.on_failure {
            format!("\nThe rollback followed this failure: {cause}")
        } else {
            String::new()
        };
        Some(Failure::new(
            Code::RollbackFailed,
            format!("the rollback is not complete: {problem}{cause}"),
            hint,
        ))
    }
}
