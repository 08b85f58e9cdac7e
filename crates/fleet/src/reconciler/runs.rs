//! What the reconciler needs to know of the runs that triggers have started.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, ProvisionerId, RunId};
use plangate_run::{
    machine::stage::Stage,
    records::{
        run::Run,
        status::{Outcome, Status},
    },
};
use plangate_spec::{RunSpec, StageSpec};

use crate::provisioner::wanted::AttemptOutcome;

/// A run with all its parts.
#[derive(Clone, Debug)]
pub enum TriggeredRun {
    UnderWay {
        /// The part that it has come to.
        part: RunId,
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
    /// `specs` are of all its parts, begun or not.
    pub fn under_way<'a>(part: &Run, specs: impl Iterator<Item = &'a RunSpec>) -> Self {
        let stages = specs
            .flat_map(RunSpec::stages)
            .filter(|stage| stage.skipped.is_none());
        Self::UnderWay {
            part: part.id.clone(),
            provisioners: stages.flat_map(StageSpec::provisioners).cloned().collect(),
            is_superseded: part.superseded_by.is_some(),
        }
    }

    /// `stages` are those of all its parts that were begun.
    pub fn ended(last: &Run, stages: &[Stage]) -> Self {
        let mut outcomes = BTreeMap::new();
        for stage in stages {
            let has_begun = stage.steps.iter().any(|step| step.started_at().is_some());
            let outcome = match &stage.failure {
                Some(failure) if has_begun && !is_put_off(failure.code, last) => {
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
        let has_failed = last
            .error
            .as_ref()
            .map(|error| !is_put_off(error.code, last));
        Self::Ended {
            status: last.status(),
            was_put_off: last.cancelled_at.is_none()
                && has_failed.map_or(last.superseded_by.is_some(), |has_failed| !has_failed),
            outcomes,
        }
    }
}
