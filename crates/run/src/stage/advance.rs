//! How a step that has begun comes to its end. None ends while anything of it can still write.

use plangate_base::{Code, Failure, Time};
use plangate_spec::{JOB_TIMEOUT, Kind, job::Purpose, report::Artefact};

use super::{
    cursor::MachineState,
    step::{Planned, Step},
};
use crate::{
    deploy::Deployment,
    job::{Job, JobState},
};

/// A state to enter, and when to ask again at the latest.
pub type Move = (MachineState, Option<Time>);

impl Step {
    /// `own` is the state that does the step's work. `None` means that the step has ended.
    pub(super) fn advance(&mut self, own: MachineState, broken: bool, now: Time) -> Option<Move> {
        let overdue = self.is_overdue(now) && self.report().is_none_or(|report| report.failure.is_some());
        let trouble =
            self.job.as_ref().and_then(|job| job.lapse(now)).or_else(|| overdue.then(|| self.timed_out()));
        self.stop = self.stop.take().or(trouble);
        if own == MachineState::Deploy {
            return self.advance_deployment(broken, now);
        }
        // These are short, and once begun are seen through, so that what they did is on record.
        let unstoppable = matches!(own, MachineState::Publish | MachineState::ReplaceState);
        if unstoppable || self.stop.is_none() && self.job.as_ref().is_none_or(Job::is_live) {
            return Some((own, self.deadline));
        }
        if let Some(job) = &mut self.job {
            job.give_up(broken, now);
            if let Some(safe) = job.safe_at(broken) {
                return Some((MachineState::Settle, Some(safe)));
            }
            if job.needs_recovery() {
                self.recover();
                return Some((own, None));
            }
            if let Some(next) = job
                .detour()
                .filter(|_| matches!(own, MachineState::Plan | MachineState::Rollback) && self.stop.is_none())
            {
                (*job, self.deadline) = (next, None);
                return Some((own, None));
            }
            if job.artefact(Artefact::Outputs).is_some() && job.purpose == Purpose::Script
                || self.may_have_applied()
            {
                return Some((MachineState::Publish, None));
            }
        }
        let mut result = self.result();
        if matches!(own, MachineState::Plan | MachineState::Rollback) && result.is_none() {
            self.planned = self.report().and_then(Planned::of);
            // Only the policies' verdict ends a plan step well.
            if self.planned.is_some() && self.stop.is_none() {
                return Some((MachineState::CheckPolicy, None));
            }
            result = self.stop.clone().or(Some(Failure::internal("the runner reported no plan")));
        }
        self.end(result, now);
        None
    }

    /// Follows an apply that did not tidy up after itself with a job that does. It is not to be cancelled.
    fn recover(&mut self) {
        self.recovering =
            Some(self.result().unwrap_or_else(|| Failure::internal("the apply left its state unread")));
        (self.stop, self.deadline, self.timeout) = (None, None, JOB_TIMEOUT);
        self.job = self.job.take().map(|job| job.followed_by(Purpose::Recover));
    }

    fn advance_deployment(&mut self, broken: bool, now: Time) -> Option<Move> {
        let result = match &self.deployment {
            None | Some(Deployment::Executing { .. }) if self.stop.is_none() => {
                return Some((MachineState::Deploy, self.deadline));
            }
            Some(Deployment::Executing { .. }) => return Some((MachineState::StopDeploy, None)),
            // A function cannot be stopped.
            Some(Deployment::Invoking { fence, .. }) if now < *fence && !broken => {
                return Some((MachineState::Settle, Some(*fence)));
            }
            Some(Deployment::Invoking { .. }) => self.stop.clone().or_else(|| {
                Some(Failure::new(
                    Code::DeployFailed,
                    "the function's answer was lost, so whether it succeeded is not known",
                    "read the function's own log",
                ))
            }),
            Some(Deployment::Ended { failure }) => failure.clone(),
            None => self.stop.clone(),
        };
        self.end(result, now);
        None
    }

    /// How the step went, once its job is over. A runner that finished its work outranks a late request to stop.
    pub fn result(&self) -> Option<Failure> {
        match self.job.as_ref().map(|job| &job.state) {
            _ if let Some(failure) = self.recovering.clone() => {
                Some(match self.report().and_then(|report| report.failure.clone()) {
                    Some(also) => Failure::new(
                        failure.code,
                        format!("{also}\nThe apply had failed: {failure}"),
                        also.hint,
                    ),
                    None => failure,
                })
            }
            Some(JobState::Finished { report, .. }) => match &report.failure {
                Some(failure) if failure.code == Code::Interrupted => {
                    self.stop.clone().or(Some(self.timed_out()))
                }
                other => other.clone(),
            },
            _ => self.stop.clone(),
        }
    }

    pub(super) fn timed_out(&self) -> Failure {
        let Self { id, timeout, .. } = self;
        match self.kind {
            _ if let Some(pool) = self.awaited_pool() => Failure::new(
                Code::RunnerNotStarted,
                format!("no runner of pool `{pool}` took step `{id}` within {timeout}"),
                format!("start one with `plangate runner --pool {pool}`"),
            ),
            _ if let Some(shortage) = self.shortage() => Failure::new(
                Code::RunnerNotStarted,
                format!("step `{id}` waited {timeout} for {}", shortage.awaited()),
                shortage.hint(),
            ),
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
