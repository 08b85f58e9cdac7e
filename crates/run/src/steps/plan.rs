//! A plan, of a pipeline's inputs or of a revision. Only the policies' verdict ends it well.

use std::collections::BTreeSet;

use plangate_base::{Code, Digest, Failure, StepKey, Time, text::shorten};
use plangate_expression::{Output, Outputs};
use plangate_plan::checks::{self, Finding, Level};
use plangate_spec::{
    Action, Origin, PlanSpec, Previewed, Reader, RunSpec, StepSpec,
    drift::DriftPurpose,
    export::Export,
    layout,
    report::{Artefact, JobReport},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Active, Attempt, Context, Ending, Next, Planned, Progress, Rules, Step, StepState, jobs,
};
use crate::records::{
    directive::{MachineState, ShownAs},
    intent::Intent,
    job::Job,
    run::Run,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub job: Option<Job>,
    pub planned: Option<Planned>,
    /// Set once the step has begun again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
}

/// What a step that has begun again keeps of its earlier plans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub reason: String,
    /// The plan in doubt and the job that made it, until it is known whether it stands.
    pub earlier: Option<Box<(Job, Planned)>>,
    /// The round of the step's last job.
    pub round: u32,
    /// Some of those who decided on the plan in doubt.
    pub decided_by: BTreeSet<String>,
    /// The same for the plans that this step has replaced.
    pub replaced_for: BTreeSet<String>,
}

/// What the checks and policies found in a plan.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    /// Those of the run's variables that are secrets to the plan.
    pub sensitive_variables: Option<BTreeSet<String>>,
}

/// What the console calls the state in which a step is planned, if not by the state's own name.
pub(crate) fn shown_as(spec: &StepSpec, state: MachineState) -> Option<ShownAs> {
    match &spec.action {
        _ if state != MachineState::Rollback => None,
        Action::Plan(PlanSpec {
            origin: Origin::Live(DriftPurpose::Check),
            ..
        }) => Some(ShownAs::CheckDrift),
        Action::Plan(PlanSpec {
            origin: Origin::Live(_),
            ..
        }) => Some(ShownAs::PlanRemedy),
        Action::Plan(PlanSpec {
            origin: Origin::Downstream(_),
            ..
        }) => Some(ShownAs::PlanDownstream),
        Action::Plan(PlanSpec { destroy: true, .. }) => Some(ShownAs::PlanDestroy),
        _ => None,
    }
}

/// A plan downstream that cannot be made fails no run. What its job said is for its own team alone.
fn why_unplanned(reader: &Reader, failure: &Failure, had_a_job: bool) -> String {
    match had_a_job && failure.code != Code::PutOff {
        true if reader.is_foreign => format!("its plan fails with {}", failure.code),
        true => shorten(&format!("its plan fails: {failure}"), 1000),
        false => shorten(&failure.message, 1000),
    }
}

/// What the note of a step starts with whose provisioner has no plan, though nothing has failed.
const PUT_OFF: &str = "put off: ";
const EXCLUDED: &str = "excluded: ";

/// Whether a skipped step's note is one that a reviewer must see.
pub fn is_why_unplanned(note: &str) -> bool {
    note.starts_with(PUT_OFF) || note.starts_with(EXCLUDED)
}

/// The note with which a step is skipped, if its `failure` is not to fail the run.
fn excuse(failure: &Failure, had_a_job: bool, context: &Context<'_>) -> Option<String> {
    let with = |start: &str| shorten(&format!("{start}{}", failure.message), 1000);
    match (failure.code, context.spec.reader()) {
        (Code::Cancelled, _) => None,
        (_, Some(reader)) => Some(why_unplanned(reader, failure, had_a_job)),
        (Code::PutOff, _) if context.run.intent.options().preview => Some(with(PUT_OFF)),
        (Code::Excluded, _) => Some(with(EXCLUDED)),
        _ => None,
    }
}

/// A drift check that has found no drift has nothing for a policy to judge.
fn is_clean_check(Planned { facts, .. }: &Planned, context: &Context<'_>) -> bool {
    matches!(context.run.intent, Intent::CheckDrift { .. })
        && (facts.drift_findings.as_ref()).is_some_and(|found| found.drifted.is_none())
}

/// Moves the plan's facts out of the report, so that the record has them once.
fn take_plan(report: &mut JobReport) -> Option<Planned> {
    Some(Planned {
        digest: *report.artefacts.get(&Artefact::Plan)?,
        summary: *report.artefacts.get(&Artefact::Summary)?,
        facts: report.plan.take()?,
        sensitive_variables: None,
    })
}

impl Rules for PlanStep {
    fn reason_to_skip(&self, context: &Context<'_>) -> Result<Option<&'static str>, Failure> {
        let has_nothing_to_undo = match &context.spec.action {
            Action::Plan(PlanSpec {
                provisioner,
                origin: Origin::BeforeRun | Origin::Inputs(_) | Origin::Latest,
                ..
            }) => context.spec.undoes && !context.run.has_applied(Some(provisioner)),
            _ => false,
        };
        Ok(has_nothing_to_undo.then_some("this run applied nothing"))
    }

    fn advance(&mut self, attempt: &mut Attempt, context: &Context<'_>) -> Next {
        let is_forward = context.spec.planned().is_some() && !context.spec.undoes
            || context.spec.surgery.is_some()
            || self.recheck.is_some();
        let state = if is_forward {
            MachineState::Plan
        } else {
            MachineState::Rollback
        };
        if let Some(next) = jobs::follow(self.job.as_mut(), state, attempt, context) {
            return next;
        }
        if let Some(detour) = self
            .job
            .as_ref()
            .and_then(|job| job.detour(attempt.retries.unwrap_or(0)))
            .filter(|_| attempt.stop.is_none() && attempt.paused_until.is_none())
        {
            self.job = Some(detour);
            attempt.deadline = None;
            return Next::Wait(state);
        }
        if let Some(next) = jobs::retry(&mut self.job, state, attempt, context) {
            return next;
        }
        if let Some(failure) = jobs::failure(self.job(), attempt, &context.spec.id) {
            let excuse = excuse(&failure, self.job.is_some(), context);
            return match excuse.filter(|_| self.recheck.is_none()) {
                Some(note) => Next::Waive(note),
                None => Next::End(Some(failure).into()),
            };
        }
        if let Some(ending) = self.conclude_recheck(attempt) {
            return Next::End(ending);
        }
        if self.planned.is_none() {
            self.planned = self
                .job
                .as_mut()
                .and_then(Job::report_mut)
                .and_then(take_plan);
        }
        match (&self.planned, &attempt.stop) {
            (_, Some(stop)) => Next::End(Some(stop.clone()).into()),
            (None, None) => {
                Next::End(Some(Failure::internal("the runner reported no plan")).into())
            }
            // It can never be applied, so there is nothing for a policy to allow.
            (Some(_), None) if context.spec.reader().is_some() => Next::End(None.into()),
            (Some(planned), None) if is_clean_check(planned, context) => Next::End(None.into()),
            (Some(_), None) => Next::Run(MachineState::CheckPolicy),
        }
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
    /// Ends a plan step that awaits the policies' verdict.
    pub(crate) fn judge_plan(&mut self, verdict: &Result<Judgement, Failure>, now: Time) {
        let Some(Active {
            progress: Progress::Plan(step),
            ..
        }) = self.active_mut()
        else {
            return;
        };
        let note = (step.recheck.as_ref())
            .map(|recheck| format!("made again, as {}, and it differs", recheck.reason));
        let Some(planned) = &mut step.planned else {
            return;
        };
        let failure = match verdict.clone() {
            Ok(Judgement {
                findings,
                sensitive_variables,
            }) => {
                planned.facts.findings =
                    checks::abridge([planned.facts.findings.clone(), findings].concat());
                planned.sensitive_variables = sensitive_variables;
                checks::denial(&planned.facts.findings, "plan")
            }
            // It was made against another provisioner's state, so its changes are not this one's.
            Err(failure) if failure.code == Code::Conflict => {
                step.planned = None;
                Some(failure)
            }
            Err(failure) => Some(failure),
        };
        self.end(
            Ending {
                note,
                ..failure.into()
            },
            now,
        );
    }

    /// Whether a preview could make no plan of its own files yet.
    pub fn is_put_off(&self) -> bool {
        matches!(&self.state, StepState::Waived(note) if note.starts_with(PUT_OFF))
    }

    /// Whether its plan has the changes that were previewed, if any were.
    pub fn is_as(&self, previewed: &Previewed) -> Option<bool> {
        Some(self.planned()?.facts.effect? == *previewed.changes.get(self.provisioner.as_ref()?)?)
    }

    /// Whoever comments `plangate apply` means what was previewed, so any other change needs an approval.
    pub fn departure_from_preview(&self, run: &Run, spec: &RunSpec) -> Option<Finding> {
        let previewed = spec
            .previewed
            .as_ref()
            .filter(|_| run.intent.is_before_merge())?;
        let departs = self.planned()?.facts.has_changes
            && !self.undoes
            && self.is_as(previewed) != Some(true);
        let message = "these are not the changes that the pull request shows".to_owned();
        Level::Approval
            .finding("plangate", message)
            .filter(|_| departs)
    }

    /// The digest of the export, if its plan has one.
    pub fn exported(&self, export: Export) -> Option<Digest> {
        self.report()?.artefacts.get(&export.artefact()).copied()
    }

    /// The outputs of a plan step.
    pub fn plan_outputs(&self, key: &StepKey, bucket: &str) -> Outputs {
        let Some(planned) = self.planned() else {
            return Outputs::new();
        };
        let facts = &planned.facts;
        let mut commits = facts.commits.clone();
        commits.extend(
            facts
                .commit
                .clone()
                .map(|commit| ("source".to_owned(), commit)),
        );
        let values = [
            ("commit", json!(facts.commit)),
            ("commits", json!(commits)),
            ("has_changes", json!(facts.has_changes)),
            ("exit_code", json!(if facts.has_changes { 2 } else { 0 })),
            ("changes", json!(facts.changes)),
            ("digest", json!(planned.digest)),
        ];
        let exports = Export::ALL
            .into_iter()
            .filter(|export| self.exported(*export).is_some())
            .map(|export| {
                (
                    export.to_string(),
                    format!("s3://{bucket}/{}", layout::artefact(key, export.artefact())).into(),
                )
            });
        let values = values
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .chain(exports);
        values
            .map(|(name, value)| (name, Output::new(value, false)))
            .collect()
    }
}
