//! What the kinds of step that have a job share: its launch, its runner's calls, and its result.

use plangate_base::{Code, Digest, Failure, Span, StepId, Time};
use plangate_spec::{failure_policy::FailurePolicy, protocol::Caller, report::JobReport};

use super::{Active, Attempt, Context, Next, Step};
use crate::records::{
    directive::MachineState,
    job::{Job, JobState, NotYours, Shortage},
};

/// What came of asking AWS for a runner.
#[derive(Clone, Debug)]
pub enum Launched {
    /// In this build, if it is CodeBuild's.
    Started {
        build: Option<String>,
    },
    Waits(Shortage),
    Refused(Failure),
}

/// What to do for a job that is not over. `state` is the one that launches it.
pub(crate) fn follow(
    mut job: Option<&mut Job>,
    state: MachineState,
    attempt: &mut Attempt,
    context: &Context<'_>,
) -> Option<Next> {
    let Context {
        spec,
        now,
        lock_broken,
        ..
    } = *context;
    let report = job.as_deref().and_then(Job::report);
    let is_overdue =
        attempt.is_overdue(now) && report.is_none_or(|report| report.failure.is_some());
    if attempt.stop.is_none() {
        let lapse = job.as_deref().and_then(|job| job.lapse(now));
        attempt.stop =
            lapse.or_else(|| is_overdue.then(|| timed_out(job.as_deref(), attempt, &spec.id)));
    }
    if attempt.stop.is_none() && job.as_deref().is_none_or(Job::is_live) {
        return Some(Next::Wait(state));
    }
    let job = job.as_mut()?;
    job.give_up(lock_broken, now);
    job.safe_at(lock_broken).map(Next::Settle)
}

/// For a job that is over: tries it again after a pause, if it has failed and its step allows. `state` launches it.
pub(crate) fn retry(
    job: &mut Option<Job>,
    state: MachineState,
    attempt: &mut Attempt,
    context: &Context<'_>,
) -> Option<Next> {
    let Context {
        spec,
        run,
        now,
        lock_broken,
        ..
    } = *context;
    if attempt.paused_until.is_some() && attempt.stop.is_some() {
        return Some(Next::End(attempt.stop.clone().into()));
    }
    let failed = job
        .as_ref()
        .filter(|_| run.stop.is_none() && !lock_broken)?;
    let retries = attempt.retries.unwrap_or(0);
    let pause = *spec.failure_policy.retry_after.get(retries as usize)?;
    if attempt.paused_until.is_none() {
        let failure = failure(Some(failed), attempt, &spec.id)?;
        failed
            .report()
            .filter(|report| !report.own_trouble && FailurePolicy::covers(failure.code))?;
        attempt.stop = None;
        attempt.pause(
            pause,
            &format!("try {} has failed with {}", retries + 1, failure.code),
            now,
        );
        return attempt.paused_until.map(Next::Settle);
    }
    *job = Some(failed.followed_by(failed.purpose));
    attempt.retries = Some(retries + 1);
    attempt.paused_until = None;
    attempt.deadline = None;
    attempt.note = None;
    Some(Next::Wait(state))
}

fn timed_out(job: Option<&Job>, attempt: &Attempt, id: &StepId) -> Failure {
    let timeout = attempt.timeout;
    let Some(job) = job else {
        return attempt.never_started(id);
    };
    match (job.placement.runner_kind.pool(), job.shortage()) {
        _ if !job.is_unclaimed() => attempt.timed_out(id),
        (Some(pool), _) => Failure::new(
            Code::RunnerNotStarted,
            format!("no runner of pool `{pool}` took step `{id}` within {timeout}"),
            format!("start one with `plangate runner --pool {pool}`"),
        ),
        (None, Some(shortage)) => Failure::new(
            Code::RunnerNotStarted,
            format!("step `{id}` waited {timeout} for {}", shortage.awaited()),
            shortage.hint(),
        ),
        (None, None) => attempt.never_started(id),
    }
}

/// How a job that is over has failed, if it has. A runner that finished its work outranks a late request to stop.
pub(crate) fn failure(job: Option<&Job>, attempt: &Attempt, id: &StepId) -> Option<Failure> {
    match job.and_then(Job::report).map(|report| &report.failure) {
        Some(Some(failure)) if failure.code == Code::Interrupted => {
            attempt.stop.clone().or(Some(attempt.timed_out(id)))
        }
        Some(failure) => failure.clone(),
        None => attempt.stop.clone(),
    }
}

pub(crate) fn waits(
    job: Option<&Job>,
    state: MachineState,
    attempt: &Attempt,
    lock_broken: bool,
    now: Time,
) -> bool {
    match state {
        MachineState::Settle => job
            .and_then(|job| job.safe_at(lock_broken))
            .is_some_and(|safe| now < safe),
        MachineState::Publish | MachineState::CheckPolicy => false,
        _ => attempt.is_undisturbed(now) && job.is_some_and(|job| job.waits(now)),
    }
}

impl Step {
    pub fn needs_job(&self) -> bool {
        self.active().is_some() && self.job().is_none() && self.stop().is_none()
    }

    pub fn awaited_pool(&self) -> Option<&str> {
        self.job()
            .filter(|job| job.is_unclaimed())?
            .placement
            .runner_kind
            .pool()
    }

    /// What AWS lacks to start its runner.
    pub fn shortage(&self) -> Option<Shortage> {
        self.job()
            .filter(|job| job.is_unclaimed() && self.stop().is_none())?
            .shortage()
    }

    /// The job of a step in progress.
    fn job_mut(&mut self) -> Option<(&mut Job, &mut Attempt)> {
        let Active { attempt, progress } = self.active_mut()?;
        Some((progress.rules_mut().job_slot()?.as_mut()?, attempt))
    }

    /// Takes the job that it [needs](Self::needs_job), or why there can be none.
    pub(crate) fn open_job(&mut self, job: Result<Job, Failure>) {
        if !self.needs_job() {
            return;
        }
        match (job, self.active_mut()) {
            (Ok(job), Some(Active { attempt, progress })) => {
                if let Some(slot) = progress.rules_mut().job_slot() {
                    *slot = Some(job);
                    attempt.deadline = None;
                    if attempt.paused_until.take().is_some() {
                        attempt.note = None;
                    }
                }
            }
            (Err(failure), _) => self.interrupt(failure),
            (Ok(_), None) => {}
        }
    }

    /// Its job has come to hold a runner's slot.
    pub(crate) fn admit_job(&mut self, now: Time) {
        if let Some((job, attempt)) = self
            .job_mut()
            .filter(|(job, _)| job.state == JobState::Queued)
        {
            job.state = JobState::Ready;
            attempt.restart_clock(now);
        }
    }

    /// Returns whether a runner should be launched with the token.
    pub(crate) fn issue(&mut self, token: Digest, overdue: Time) -> bool {
        self.job_mut()
            .is_some_and(|(job, attempt)| attempt.stop.is_none() && job.issue(token, overdue))
    }

    /// If no runner was started, the next try comes after `pause` at the soonest.
    pub(crate) fn launched(&mut self, token: Digest, outcome: &Launched, pause: Span, now: Time) {
        let Some((job, _)) = self.job_mut() else {
            return;
        };
        if !matches!(&job.state, JobState::Launched { launch_tokens, .. } if launch_tokens.contains(&token))
        {
            return;
        }
        match outcome {
            Launched::Started { build } => {
                job.wait = None;
                job.build = build.clone();
            }
            Launched::Waits(shortage) => job.postpone(token, *shortage, pause, now),
            Launched::Refused(failure) => self.interrupt(failure.clone()),
        }
    }

    /// Returns whether a runner of `pool` may now claim its job with the token.
    pub(crate) fn offer(&mut self, pool: &str, token: Digest, now: Time, overdue: Time) -> bool {
        self.job_mut().is_some_and(|(job, attempt)| {
            attempt.stop.is_none() && job.offer(pool, token, now, overdue)
        })
    }

    /// This is the write that lets a plan be applied once: it succeeds for one runner only.
    pub(crate) fn claim(
        &mut self,
        caller: &Caller,
        may_begin: bool,
        lease: &Lease,
        now: Time,
    ) -> Result<(), NotYours> {
        let (job, attempt) = self.job_mut().ok_or(NotYours)?;
        if job.is_unclaimed() && may_begin && attempt.stop.is_none() {
            job.claim(
                caller.launch.digest(),
                caller.digest(),
                lease.until,
                lease.fence,
            )?;
            job.claimed_at = Some(now);
            attempt.restart_clock(now);
        }
        // A runner whose first answer was lost must still hear of its job, to report that it stopped.
        job.renew(caller.digest(), lease.until)?;
        job.extend_fence(lease.credentials_expire);
        Ok(())
    }

    /// The fence goes on record before the runner is given credentials that last until `credentials_expire`.
    pub(crate) fn heartbeat(
        &mut self,
        caller: &Caller,
        until: Time,
        credentials_expire: Option<Time>,
    ) -> Result<(), NotYours> {
        let (job, _) = self.job_mut().ok_or(NotYours)?;
        job.renew(caller.digest(), until)?;
        credentials_expire
            .into_iter()
            .for_each(|time| job.extend_fence(time));
        Ok(())
    }

    pub(crate) fn finish(&mut self, caller: &Caller, report: &JobReport) -> Result<(), NotYours> {
        if self.job().is_some_and(
            |job| matches!(job.state, JobState::Finished { holder, .. } if holder == caller.digest()),
        ) {
            return Ok(());
        }
        let (job, attempt) = self.job_mut().ok_or(NotYours)?;
        job.finish(caller.digest(), report.clone())?;
        // It was only out of touch.
        attempt
            .stop
            .take_if(|stop| stop.code == Code::RunnerLost && report.failure.is_none());
        Ok(())
    }
}

/// How long a runner that claims a job has it.
pub(crate) struct Lease {
    pub until: Time,
    /// When its platform ends it.
    pub fence: Time,
    pub credentials_expire: Time,
}
