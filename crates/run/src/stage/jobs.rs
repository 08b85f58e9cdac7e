//! A stage's dealings with runners, and the gate in front of every apply.

use std::collections::BTreeSet;

use plangate_base::{
    Code, Digest, Failure, Secret, Span, StepId, StepKey, Time, sealed::Sealed, text::shorten,
};
use plangate_plan::checks::{self, Finding, Level};
use plangate_spec::{Action, StageSpec, protocol::Caller, report::Report};

use super::{
    Stage, StageStatus,
    step::{Planned, Step, StepStatus},
};
use crate::job::{Job, JobState, NotYours, Shortage};

impl Stage {
    /// The step in progress, and what it is to do.
    pub fn action<'a>(&self, spec: &'a StageSpec) -> Option<(StepKey, &'a Action)> {
        let id = &self.current()?.id;
        Some((self.key.step(id), &spec.step(id)?.action))
    }

    /// The job of the step in progress.
    pub fn job(&self) -> Option<&Job> {
        self.current()?.job.as_ref()
    }

    pub fn needs_job(&self) -> bool {
        self.current().is_some_and(|step| step.job.is_none() && step.stop.is_none())
    }

    pub fn has_changes(&self, plan: &StepId) -> bool {
        self.step(plan)
            .and_then(|step| step.planned.as_ref())
            .is_some_and(|planned| planned.facts.has_changes)
    }

    /// The plan step whose plan the step in progress may apply. It is asked when the job is written and again when it is claimed.
    pub fn authorize(&self, spec: &StageSpec) -> Result<(&Step, &Planned), Failure> {
        let refuse = |reason: &str| {
            Failure::new(Code::PlanRefused, format!("the plan was not applied: {reason}"), "start a new run")
        };
        let action = self.action(spec).filter(|_| self.status == StageStatus::Running);
        let (provisioner, plan) = action
            .and_then(|(_, action)| action.applies())
            .ok_or_else(|| refuse("no apply is in progress"))?;
        let step = self.step(plan).filter(|step| {
            step.status == StepStatus::Succeeded && step.provisioner.as_ref() == Some(provisioner)
        });
        let (step, planned) = step
            .and_then(|step| Some((step, step.planned.as_ref()?)))
            .ok_or_else(|| refuse("its plan step did not succeed"))?;
        let passed = |gate: &Step| {
            let approved = gate
                .approval
                .as_ref()
                .is_some_and(|approval| approval.plans.get(plan) == Some(&planned.digest));
            gate.waived || gate.status == StepStatus::Succeeded && approved
        };
        if !spec.approvals_of(plan).all(|(gate, _)| self.step(&gate.id).is_some_and(passed)) {
            return Err(refuse("it is not the plan that was approved"));
        }
        Ok((step, planned))
    }

    /// Gives the step in progress the job that it [needs](Self::needs_job).
    pub fn open_job(&mut self, job: Job) {
        if let Some(step) = self.current_mut() {
            step.job = Some(job);
            // The timeout starts anew when the job has its slot.
            step.deadline = None;
        }
    }

    /// Returns whether a runner should be launched with the ticket.
    pub fn issue(&mut self, launch_token: &Secret, overdue: Time) -> bool {
        let job = self.current_mut().filter(|step| step.stop.is_none()).and_then(|step| step.job.as_mut());
        job.is_some_and(|job| job.issue(Digest::of(launch_token.expose()), overdue))
    }

    /// No runner was started with the ticket. The next try comes after `pause` at the soonest.
    pub fn postpone(&mut self, launch_token: &Secret, shortage: Shortage, pause: Span, now: Time) {
        if let Some(job) = self.job_issued(launch_token) {
            job.postpone(Digest::of(launch_token.expose()), shortage, pause, now);
        }
    }

    /// A runner was started with the ticket, in this `build` if it is CodeBuild's.
    pub fn started(&mut self, launch_token: &Secret, build: Option<String>) {
        if let Some(job) = self.job_issued(launch_token) {
            (job.wait, job.build) = (None, build);
        }
    }

    /// The job that the ticket can still claim.
    fn job_issued(&mut self, launch_token: &Secret) -> Option<&mut Job> {
        let launch_token = Digest::of(launch_token.expose());
        let job = self.current_mut()?.job.as_mut()?;
        matches!(&job.state, JobState::Launched { launch_tokens, .. } if launch_tokens.contains(&launch_token)).then_some(job)
    }

    /// Returns the step whose job a runner of `pool` may now claim with the ticket.
    pub fn offer(&mut self, pool: &str, launch_token: &Secret, now: Time, overdue: Time) -> Option<StepKey> {
        let key = self.key.clone();
        let step = self.current_mut().filter(|step| step.stop.is_none())?;
        step.job
            .as_mut()?
            .offer(pool, Digest::of(launch_token.expose()), now, overdue)
            .then(|| key.step(&step.id))
    }

    /// Goes on record before the runner is given credentials that last `until`.
    pub fn extend_fence(&mut self, caller: &Caller, until: Time) {
        if let Ok((job, _)) = self.job_of(caller) {
            job.extend_fence(until);
        }
    }

    fn job_of(&mut self, caller: &Caller) -> Result<(&mut Job, bool), NotYours> {
        let step = self.steps.iter_mut().find(|step| step.id == caller.launch.step.step).ok_or(NotYours)?;
        Ok((step.job.as_mut().ok_or(NotYours)?, step.stop.is_some()))
    }

    /// This is the write that lets a plan be applied once: it succeeds for one runner only.
    pub fn claim(
        &mut self,
        caller: &Caller,
        spec: &StageSpec,
        lease: Time,
        fence: Time,
    ) -> Result<(), NotYours> {
        let is_apply = spec
            .step(&caller.launch.step.step)
            .is_some_and(|step| matches!(step.action, Action::Apply { .. }));
        let refused = is_apply && self.authorize(spec).is_err();
        match self.job_of(caller)? {
            (job, false) if !refused => job.claim(caller.launch.digest(), caller.digest(), lease, fence),
            // A runner whose first answer was lost must still hear of its job, to report that it stopped.
            (job, _) => job.renew(caller.digest(), lease),
        }
    }

    /// Returns whether the runner must stop.
    pub fn heartbeat(&mut self, caller: &Caller, lease: Time) -> Result<bool, NotYours> {
        let (job, stop) = self.job_of(caller)?;
        job.renew(caller.digest(), lease).map(|()| stop)
    }

    pub fn finish(&mut self, caller: &Caller, report: Report) -> Result<(), NotYours> {
        self.job_of(caller)?.0.finish(caller.digest(), report)
    }

    /// Ends the plan or policy step in progress with what the checks and policies found.
    pub fn judged(&mut self, verdict: Result<Vec<Finding>, Failure>, now: Time) {
        let Some(step) = self.current_mut() else { return };
        let failure = match (verdict, &mut step.planned) {
            (Ok(findings), Some(Planned { facts, .. })) => {
                facts.findings = checks::abridge([std::mem::take(&mut facts.findings), findings].concat());
                checks::denial(&facts.findings, "plan")
            }
            (Ok(findings), None) => {
                let warnings = findings.iter().filter(|finding| finding.level == Level::Warn);
                let note = warnings
                    .map(|finding| format!("{}: {}", finding.source, finding.message))
                    .collect::<Vec<_>>();
                step.note = (!note.is_empty()).then(|| shorten(&note.join("; "), 1000));
                checks::denial(&findings, "policy step's input")
            }
            (Err(failure), _) => Some(failure),
        };
        step.end(failure, now);
    }

    /// Says which of the run's variables are secrets to the plan in progress.
    pub fn note_sensitive_variables(&mut self, names: BTreeSet<String>) {
        if let Some(planned) = self.current_mut().and_then(|step| step.planned.as_mut()) {
            planned.sensitive_variables = Some(names);
        }
    }

    /// Ends the step in progress, whose result is now on record.
    pub fn published(&mut self, published: Published, now: Time) {
        let Some(step) = self.current_mut() else { return };
        let Published { outputs, revision, unrecorded, planned, failure, changed_outputs, note } = published;
        step.changed_outputs = changed_outputs;
        let result = if step.job.is_some() { step.result() } else { failure };
        if step.job.is_none() && revision.is_some() {
            step.note = Some("no changes".to_owned());
        }
        step.note = note.or(step.note.take());
        (step.outputs, step.revision, step.unrecorded, step.planned) =
            (outputs, revision, unrecorded, planned);
        step.end(result, now);
    }
}

/// What a control function has put on record for a step.
#[derive(Clone, Default)]
pub struct Published {
    pub outputs: Option<Sealed>,
    pub revision: Option<u32>,
    pub changed_outputs: Vec<String>,
    pub unrecorded: Option<(u32, Digest)>,
    pub planned: Option<Planned>,
    /// For a step with no job to report one.
    pub failure: Option<Failure>,
    /// What could not be published.
    pub note: Option<String>,
}
