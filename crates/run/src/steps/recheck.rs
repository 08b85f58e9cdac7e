//! A plan step that begins again, to see whether its plan still stands.

use std::collections::BTreeSet;

use plangate_base::Time;
use plangate_plan::checks::{self, Finding};
use plangate_spec::{
    StepSpec,
    report::{Artefact, Rechecked},
};

use super::{
    Active, Attempt, Ending, Progress, Step, StepState,
    plan::{PlanStep, Recheck},
};

/// Two are enough to tell anyone that someone else has decided.
const KEPT_DECIDERS: usize = 2;

impl PlanStep {
    /// Once a recheck's job has succeeded: how the step ends, unless its new plan is to be judged.
    pub(super) fn conclude_recheck(&mut self, attempt: &mut Attempt) -> Option<Ending> {
        let recheck = self.recheck.as_mut()?;
        let job = self.job.as_mut()?;
        let (earlier_job, earlier_plan) = *recheck.earlier.take()?;
        recheck.round = job.round;
        attempt.note = None;
        let report = job.report_mut()?;
        match report.rechecked {
            Some(Rechecked::Different) | None => {
                // The new plan is of the source that the earlier job sealed.
                if let Some(source) = earlier_job.artefact(Artefact::Source) {
                    report.artefacts.insert(Artefact::Source, source.digest);
                }
                recheck.replaced_for.append(&mut recheck.decided_by);
                recheck.replaced_for = few(&recheck.replaced_for);
                None
            }
            Some(Rechecked::Same) => {
                self.job = Some(earlier_job);
                self.planned = Some(earlier_plan);
                Some(Ending {
                    note: Some(format!(
                        "checked again, as {}, and it stands",
                        recheck.reason
                    )),
                    ..attempt.stop.clone().into()
                })
            }
        }
    }
}

fn few<'a>(people: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    let distinct = BTreeSet::from_iter(people).into_iter();
    distinct.take(KEPT_DECIDERS).cloned().collect()
}

impl Step {
    pub fn recheck(&self) -> Option<&Recheck> {
        match self.progress()? {
            Progress::Plan(step) => step.recheck.as_ref(),
            _ => None,
        }
    }

    fn ended_plan_mut(&mut self) -> Option<&mut PlanStep> {
        match &mut self.state {
            StepState::Ended(ended) => match &mut ended.progress {
                Progress::Plan(step) => Some(step),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn add_findings(&mut self, findings: impl Iterator<Item = Finding>) {
        if let Some(planned) = self.ended_plan_mut().and_then(|step| step.planned.as_mut()) {
            let all = planned.facts.findings.drain(..).chain(findings).collect();
            planned.facts.findings = checks::abridge(all);
        }
    }

    /// Has a plan step that has succeeded begin again.
    pub(crate) fn begin_recheck(
        &mut self,
        spec: &StepSpec,
        reason: &str,
        decided_by: Vec<String>,
        now: Time,
    ) {
        let Some(PlanStep {
            job: Some(job),
            planned: Some(planned),
            recheck,
        }) = self.ended_plan_mut().cloned()
        else {
            return;
        };
        let recheck = Recheck {
            reason: reason.to_owned(),
            round: recheck.as_ref().map_or(job.round, |last| last.round),
            earlier: Some(Box::new((job, planned))),
            decided_by: few(&decided_by),
            replaced_for: recheck.map(|last| last.replaced_for).unwrap_or_default(),
        };
        self.state = StepState::Active(Box::new(Active {
            attempt: Attempt {
                note: Some(format!("checks its plan again, as {reason}")),
                ..Attempt::new(spec.timeout, now)
            },
            progress: Progress::Plan(Box::new(PlanStep {
                recheck: Some(recheck),
                ..PlanStep::default()
            })),
        }));
    }
}
