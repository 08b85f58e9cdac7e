//! An apply or an adoption: the gate in front of it, the recovery after one that was cut off, and its record.

use plangate_base::{Code, Digest, Failure, Span, StepId, Time, sealed::Sealed, text::shorten};
use plangate_spec::{Action, JOB_TIMEOUT, StageSpec, job::Purpose};
use serde::{Deserialize, Serialize};

use super::{Active, Attempt, Context, Ending, Next, Planned, Progress, Rules, Step, jobs};
use crate::records::{
    directive::MachineState,
    job::{Job, JobState},
    status::StepStatus,
};

/// A release wakes an apply that waits for it. It looks for itself after this long, in case that is lost.
const HOLD_PAUSE: Span = Span::minutes(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApplyStep {
    /// `None` for a plan with no changes, which needs no runner.
    pub job: Option<Job>,
    /// Set once `job` has become the recovery that follows the apply.
    pub recovery: Option<Recovery>,
    pub applied: Option<Applied>,
}

/// How an apply failed that did not tidy up after itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub failure: Failure,
    pub own_trouble: bool,
}

/// What is on record of an apply, whether it succeeded or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub revision: Option<u32>,
    pub outputs: Option<Sealed>,
    /// The names of the outputs that it changed, or `*` for many.
    pub changed_outputs: Vec<String>,
    /// How many planned creates the state lacks, and the digest of their list.
    pub unrecorded: Option<(u32, Digest)>,
    /// For one that failed: the digest of what became of each change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "fates")]
    pub resource_outcomes: Option<Digest>,
    /// The provisioner now has a change that has not passed the steps of its phase.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untested: bool,
}

/// The plan step whose plan the step `id` may carry out. It is asked when the job is written, and again when it is claimed.
pub fn authorize<'a>(
    steps: &'a [Step],
    spec: &StageSpec,
    id: &StepId,
) -> Result<(&'a Step, &'a Planned), Failure> {
    let refuse = |reason: &str| {
        Failure::new(
            Code::PlanRefused,
            format!("the plan was not applied: {reason}"),
            "start a new run",
        )
    };
    let find = |id: &StepId| steps.iter().find(|step| step.id == *id);
    let written = spec
        .step(id)
        .filter(|_| find(id).and_then(Step::active).is_some());
    let (provisioner, plan) = written
        .and_then(|step| step.action.applies())
        .ok_or_else(|| refuse("no apply is in progress"))?;
    let step = find(plan).filter(|step| {
        step.status() == StepStatus::Succeeded && step.provisioner.as_ref() == Some(provisioner)
    });
    let (step, planned) = step
        .and_then(|step| Some((step, step.planned()?)))
        .ok_or_else(|| refuse("its plan step did not succeed"))?;
    let passed = |gate: &Step| {
        let is_approved = gate
            .approval()
            .is_some_and(|approval| approval.plans.get(plan) == Some(&planned.digest));
        gate.is_waived() || gate.status() == StepStatus::Succeeded && is_approved
    };
    if !spec
        .approvals_of(plan)
        .all(|(gate, _)| find(&gate.id).is_some_and(passed))
    {
        return Err(refuse("it is not the plan that was approved"));
    }
    Ok((step, planned))
}

impl ApplyStep {
    /// Whether the engine may have been started on the plan. A recovery that finds it never was says so.
    fn may_have_applied(&self) -> bool {
        match (&self.job, self.job().and_then(Job::report)) {
            (None, _) => false,
            (Some(_), Some(report)) if self.recovery.is_some() => {
                report.applied || report.failure.is_some()
            }
            (Some(_), Some(report)) => report.applied || report.state_incomplete,
            (Some(job), None) => self.recovery.is_some() || job.state == JobState::Lost,
        }
    }

    /// Follows an apply whose runner fell silent, or could not save the state, with a job that tidies up. Returns whether it did.
    fn recover(&mut self, attempt: &mut Attempt, id: &StepId) -> bool {
        let Some(job) = self.job.as_ref().filter(|_| self.recovery.is_none()) else {
            return false;
        };
        let is_silent = job.state == JobState::Lost;
        if !is_silent && !job.report().is_some_and(|report| report.state_incomplete) {
            return false;
        }
        let next = job.followed_by(Purpose::Recover);
        let outcome = self.outcome(attempt, id);
        self.recovery = Some(Recovery {
            failure: outcome
                .error
                .unwrap_or_else(|| Failure::internal("the apply left its state unread")),
            // A runner that died before it could write a report has left the apply half done.
            own_trouble: outcome.own_trouble && !is_silent,
        });
        self.job = Some(next);
        attempt.stop = None;
        attempt.deadline = None;
        attempt.timeout = JOB_TIMEOUT;
        true
    }

    /// A recovery may find that the apply's runner finished after all, and only could not say so.
    fn take_undelivered_report(&mut self, attempt: &mut Attempt) {
        let Some(job) = &mut self.job else { return };
        let Some(own) = job
            .report_mut()
            .and_then(|report| report.undelivered.take())
        else {
            return;
        };
        let Some(recovery) = &mut self.recovery else {
            return;
        };
        if own.state_incomplete {
            recovery.own_trouble =
                own.own_trouble || own.failure.as_ref().is_none_or(Failure::is_own_trouble);
            if let Some(failure) = own
                .failure
                .filter(|failure| failure.code != Code::Interrupted)
            {
                recovery.failure = failure.bounded();
            }
        } else if let Some(report) = job.report_mut() {
            // If it was interrupted, this is why.
            attempt.stop = Some(recovery.failure.clone());
            *report = *own;
            self.recovery = None;
        }
    }

    /// How it went, once its job is over.
    fn outcome(&self, attempt: &Attempt, id: &StepId) -> Ending {
        let failure = jobs::failure(self.job(), attempt, id).filter(|_| self.job.is_some());
        let Some(recovery) = &self.recovery else {
            let is_own = self
                .job()
                .and_then(Job::report)
                .is_some_and(|report| report.own_trouble);
            let outcome = Ending::from(failure);
            return Ending {
                own_trouble: outcome.own_trouble || is_own,
                ..outcome
            };
        };
        match failure {
            None => Ending {
                error: Some(recovery.failure.clone()),
                own_trouble: recovery.own_trouble,
                note: None,
            },
            // With no recovery, nobody knows what the apply did.
            Some(also) => {
                let message = format!("{also}\nThe apply had failed: {}", recovery.failure);
                Ending {
                    error: Some(Failure::new(recovery.failure.code, message, also.hint)),
                    own_trouble: true,
                    note: None,
                }
            }
        }
    }
}

impl Rules for ApplyStep {
    fn reason_to_skip(&self, context: &Context<'_>) -> Result<Option<&'static str>, Failure> {
        match &context.spec.action {
            Action::Adopt { provisioner, plan } if context.has_changes(plan) => Err(Failure::new(
                Code::NotAdoptable,
                format!(
                    "the configuration does not match the state of `{provisioner}`, so it was not adopted"
                ),
                "make the plan come out empty, or apply it with `plangate run`",
            )),
            _ => Ok(context.reason_to_skip_apply()),
        }
    }

    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        let id = &context.spec.id;
        if !context
            .spec
            .action
            .applies()
            .is_some_and(|(_, plan)| context.has_changes(plan))
        {
            return Next::Run(MachineState::Publish);
        }
        if let Some(next) = jobs::follow(self.job.as_mut(), MachineState::Apply, attempt, context) {
            return next;
        }
        self.take_undelivered_report(attempt);
        if self.recover(attempt, id) {
            Next::Wait(MachineState::Apply)
        } else if self.may_have_applied() {
            Next::Run(MachineState::Publish)
        } else if self.job.is_none() {
            Next::End(attempt.stop.clone().into())
        } else {
            Next::End(self.outcome(attempt, id))
        }
    }

    fn can_be_stopped(&self) -> bool {
        self.recovery.is_none()
    }

    fn can_be_given_up(&self, _: &Context<'_>) -> bool {
        self.recovery.is_none() && self.job.as_ref().is_none_or(Job::is_unclaimed)
    }

    fn waits(&self, state: MachineState, attempt: &Attempt, lock_broken: bool, now: Time) -> bool {
        jobs::waits(self.job(), state, attempt, lock_broken, now)
    }

    fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    fn job_slot(&mut self) -> Option<&mut Option<Job>> {
        Some(&mut self.job)
    }
}

impl Step {
    fn as_apply(&self) -> Option<&ApplyStep> {
        match self.progress()? {
            Progress::Apply(step) => Some(step),
            _ => None,
        }
    }

    pub fn applied(&self) -> Option<&Applied> {
        self.as_apply()?.applied.as_ref()
    }

    pub fn may_have_applied(&self) -> bool {
        self.as_apply().is_some_and(ApplyStep::may_have_applied)
    }

    /// Has an apply that has not begun wait, with its plan and its approvals.
    pub(crate) fn await_release(&mut self, hold: &str, now: Time) {
        if let Some(Active { attempt, .. }) = self.active_mut() {
            attempt.pause(HOLD_PAUSE, hold, now);
            attempt.note = Some(shorten(&format!("waits, since {hold}"), 500));
            attempt.is_held = true;
        }
    }

    pub(crate) fn resume(&mut self, now: Time) {
        if let Some(Active { attempt, .. }) =
            self.active_mut().filter(|active| active.attempt.is_held)
        {
            attempt.paused_until = None;
            attempt.note = None;
            attempt.is_held = false;
            attempt.restart_clock(now);
        }
    }

    pub fn awaits_release(&self) -> bool {
        self.active().is_some_and(|active| active.attempt.is_held) && self.job().is_none()
    }

    pub fn was_recovered(&self) -> bool {
        self.as_apply().is_some_and(|step| step.recovery.is_some())
    }

    /// For an apply that is about to be recorded: whether all of its plan was carried out.
    pub fn is_complete(&self) -> bool {
        let parts = self.as_apply().zip(self.active());
        parts.is_some_and(|(step, active)| step.outcome(&active.attempt, &self.id).error.is_none())
    }

    /// Ends an apply whose result is now on record.
    pub(crate) fn record_apply(&mut self, applied: &Applied, note: Option<String>, now: Time) {
        let id = self.id.clone();
        let Some(Active {
            attempt,
            progress: Progress::Apply(step),
        }) = self.active_mut()
        else {
            return;
        };
        step.applied = Some(applied.clone());
        let note = note.or(step.job.is_none().then(|| "no changes".to_owned()));
        let outcome = Ending {
            note,
            ..step.outcome(attempt, &id)
        };
        self.end(outcome, now);
    }
}
