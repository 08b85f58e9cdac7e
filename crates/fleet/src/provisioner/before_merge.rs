//! A pull request that is applied before it is merged holds its provisioners, until it is merged or undone.

use plangate_base::{Code, Failure, Time};
use plangate_pipeline::git_host::PullRequestKey;
use plangate_run::records::{intent::Cause, run::Run};
use plangate_spec::RunSpec;

use super::baseline::BaselineStatus;
use crate::provisioner::{Provisioner, PullRequestHold};

impl Provisioner {
    pub fn hold_of(&self, pull_request: &PullRequestKey) -> Option<&PullRequestHold> {
        let is_its = |hold: &&PullRequestHold| hold.pull_request.name() == pull_request.name();
        self.held_by.as_ref().filter(is_its)
    }

    /// Refuses a run of `spec` unless it is for the pull request that holds the provisioner, if one does.
    pub fn check_pull_request(&self, spec: &RunSpec) -> Result<(), Failure> {
        let is_of_another =
            |hold: &&PullRequestHold| spec.pull_request != Some(hold.pull_request.name());
        let Some(PullRequestHold {
            pull_request,
            by,
            at,
            ..
        }) = self.held_by.as_ref().filter(is_of_another)
        else {
            return Ok(());
        };
        Err(Failure::new(
            Code::Held,
            format!(
                "`{}` is held by {pull_request}, which {by} applied at {at}",
                self.id
            ),
            format!(
                "merge or close that; `plangate release {}` lets go and leaves its changes in place",
                self.id
            ),
        ))
    }

    /// Has the pull request that `run` is about to apply hold it, unless one does already.
    pub fn hold_for(&mut self, run: &Run, now: Time) {
        let Some(Cause::BeforeMerge {
            pull_request, base, ..
        }) = run.intent.cause()
        else {
            return;
        };
        let hold = PullRequestHold {
            pull_request: pull_request.clone(),
            base: base.clone(),
            by: run.starter.clone(),
            at: now,
            live: self.live,
            baseline: self.baseline(),
            first_revision: self.next_revision(),
            has_changed: false,
            outputs_taken: None,
        };
        self.held_by.get_or_insert(hold);
    }

    /// Whether closing the pull request that holds it calls for a rollback.
    pub fn has_unmerged_changes(&self) -> bool {
        let differs = |hold: &PullRequestHold| {
            hold.has_changed || hold.live.is_some() && hold.live != self.live
        };
        self.held_by.as_ref().is_some_and(differs)
    }

    /// Ends the hold of a pull request that is not merged. What it has applied stays until the next push.
    pub fn let_pull_request_stand(&mut self, now: Time) {
        if self.held_by.take().is_some()
            && let Some(baseline) = &mut self.baseline
        {
            baseline.since = Some(now);
        }
    }

    /// Ends the hold of a pull request that has been undone, so that pushes are compared as if it had never been.
    pub fn forget_pull_request(&mut self) {
        let Some(hold) = self.held_by.take() else {
            return;
        };
        let was_owed = self
            .baseline
            .as_ref()
            .is_some_and(|baseline| baseline.status == BaselineStatus::Owed);
        self.commit.take_if(|_| hold.baseline.is_none());
        self.baseline = hold.baseline;
        if was_owed {
            self.owe_a_plan();
        }
        if let Some(wanted) = hold.outputs_taken {
            self.want_outputs(wanted);
        }
    }
}
