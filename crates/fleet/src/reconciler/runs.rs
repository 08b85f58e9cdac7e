//! What the reconciler needs to know of the runs that triggers have started.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, ProvisionerId};
use plangate_run::{
    machine::stage::Stage,
    records::{
        run::Run,
        status::{Outcome, Status},
    },
};
use plangate_spec::{RunSpec, StageSpec};

use crate::provisioner::wanted::AttemptOutcome;

#[derive(Clone, Debug)]
pub enum TriggeredRun {
    UnderWay {
        provisioners: BTreeSet<ProvisionerId>,
        is_superseded: bool,
    },
    Ended {
        status: Status,
        /// It was superseded, or met a hold or a freeze. That says nothing against what it had left.
        was_put_off: bool,
        outcomes: BTreeMap<ProvisionerId, AttemptOutcome>,
    },
}

fn is_put_off(code: Code, run: &Run) -> bool {
    matches!(code, Code::Held | Code::Frozen)
        || code == Code::Cancelled && run.superseded_by.is_some()
}

impl TriggeredRun {
    pub fn under_way(run: &Run, spec: &RunSpec) -> Self {
        let stages = spec.stages().filter(|stage| stage.skipped.is_none());
        Self::UnderWay {
            provisioners: stages.flat_map(StageSpec::provisioners).cloned().collect(),
            is_superseded: run.superseded_by.is_some(),
        }
    }

    pub fn ended(run: &Run, stages: &[Stage]) -> Self {
        let mut outcomes = BTreeMap::new();
        let is_needed = |stage: &&Stage| run.line(&stage.key.stage).is_some();
        for stage in stages.iter().filter(is_needed) {
            let has_begun = stage.steps.iter().any(|step| step.started_at().is_some());
            let outcome = match &stage.failure {
                // It is the change that has failed in its phase.
                Some(failure) if failure.code == Code::RolloutStopped => match run.error.as_ref() {
                    Some(cause) if is_put_off(cause.code, run) => AttemptOutcome::NotReached,
                    _ => AttemptOutcome::Stopped,
                },
                Some(failure) if has_begun && !is_put_off(failure.code, run) => {
                    AttemptOutcome::Stopped
                }
                None if has_begun && stage.phase().outcome() == Some(Outcome::Succeeded) => {
                    AttemptOutcome::NotApplied
                }
                _ => AttemptOutcome::NotReached,
            };
            for id in stage
                .steps
                .iter()
                .filter_map(|step| step.provisioner.clone())
            {
                let known = outcomes.entry(id).or_insert(outcome);
                if *known != AttemptOutcome::Stopped
                    && !stage.steps.iter().all(|step| step.is_waived())
                {
                    *known = outcome;
                }
            }
        }
        let has_failed = run.error.as_ref().map(|error| !is_put_off(error.code, run));
        Self::Ended {
            status: run.status(),
            was_put_off: run.cancelled_at.is_none()
                && has_failed.map_or(run.superseded_by.is_some(), |has_failed| !has_failed),
            outcomes,
        }
    }
}
