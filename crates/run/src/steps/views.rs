//! What can be read of a step, whatever its state.

use plangate_base::{Code, Failure, Time, sealed::Sealed};
use plangate_spec::{failure_policy::FailurePolicy, report::JobReport};

use super::{Active, Ended, Planned, Progress, Step, StepState};
use crate::records::{approval::Approval, job::Job, status::StepStatus};

impl Step {
    pub fn active(&self) -> Option<&Active> {
        match &self.state {
            StepState::Active(active) => Some(active),
            _ => None,
        }
    }

    pub fn ended(&self) -> Option<&Ended> {
        match &self.state {
            StepState::Ended(ended) => Some(ended),
            _ => None,
        }
    }

    pub fn progress(&self) -> Option<&Progress> {
        let of_active = self.active().map(|active| &active.progress);
        of_active.or(self.ended().map(|ended| &ended.progress))
    }

    pub fn status(&self) -> StepStatus {
        match &self.state {
            StepState::Pending => StepStatus::Pending,
            StepState::NotReached | StepState::Waived(_) => StepStatus::Skipped,
            StepState::Active(_) if self.approval().is_some() => StepStatus::AwaitingApproval,
            StepState::Active(_) => StepStatus::Running,
            StepState::Ended(ended) => match ended.error.as_ref().map(|error| error.code) {
                None => StepStatus::Succeeded,
                Some(Code::RolloutStopped) => StepStatus::Skipped,
                Some(Code::Rejected) => StepStatus::Rejected,
                Some(Code::ApprovalExpired) => StepStatus::Expired,
                Some(Code::Cancelled | Code::LockBroken) => StepStatus::Cancelled,
                Some(_) => StepStatus::Failed,
            },
        }
    }

    pub fn is_waived(&self) -> bool {
        matches!(self.state, StepState::Waived(_))
    }

    pub fn started_at(&self) -> Option<Time> {
        let of_active = self.active().map(|active| active.attempt.started_at);
        of_active.or(self.ended().map(|ended| ended.started_at))
    }

    pub fn ended_at(&self) -> Option<Time> {
        Some(self.ended()?.ended_at)
    }

    pub fn error(&self) -> Option<&Failure> {
        self.ended()?.error.as_ref()
    }

    /// Its error, unless the stage goes on after that. Nobody knows for sure what an apply did that had to be recovered.
    pub fn fatal_error(&self) -> Option<&Failure> {
        let ended = self.ended()?;
        let can_pass = self.goes_on && !ended.own_trouble && !self.was_recovered();
        ended
            .error
            .as_ref()
            .filter(|error| !(can_pass && FailurePolicy::covers(error.code)))
    }

    /// Why it is being given up.
    pub fn stop(&self) -> Option<&Failure> {
        self.active()?.attempt.stop.as_ref()
    }

    /// Why it had nothing to do, what it waits for, or what is worth knowing of its end.
    pub fn note(&self) -> Option<String> {
        match &self.state {
            StepState::Pending | StepState::NotReached => None,
            StepState::Waived(reason) => Some(reason.clone()),
            StepState::Active(active) => match &active.attempt.trouble {
                Some(trouble) => Some(format!("{}; plangate keeps trying", trouble.message)),
                None => active.attempt.note.clone(),
            },
            StepState::Ended(ended) => ended.note.clone(),
        }
    }

    pub fn job(&self) -> Option<&Job> {
        self.progress()?.rules().job()
    }

    pub fn report(&self) -> Option<&JobReport> {
        self.job()?.report()
    }

    pub fn planned(&self) -> Option<&Planned> {
        match self.progress()? {
            Progress::Plan(step) => step.planned.as_ref(),
            Progress::State(step) => step.planned.as_ref(),
            _ => None,
        }
    }

    /// What it published for later steps.
    pub fn outputs(&self) -> Option<&Sealed> {
        match self.progress()? {
            Progress::Apply(step) => step.applied.as_ref()?.outputs.as_ref(),
            Progress::Script(step) => step.outputs.as_ref(),
            Progress::State(step) => step.outputs.as_ref(),
            _ => None,
        }
    }

    pub fn approval(&self) -> Option<&Approval> {
        match self.progress()? {
            Progress::Approval(step) => step.approval.as_ref(),
            _ => None,
        }
    }

    pub fn awaits_approval(&self) -> bool {
        self.status() == StepStatus::AwaitingApproval && self.stop().is_none()
    }
}
