//! What a run says of the health of its provisioners.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, ProvisionerId, Time, text::shorten};
use plangate_run::{
    machine::stage::Stage,
    records::{
        intent::Intent,
        run::Run,
        status::{Outcome, StepStatus},
    },
    steps::Step,
};
use plangate_spec::{Action, RunSpec, StageSpec, drift::Remedy};

use crate::provisioner::history::{Mark, RunVerdict, RunVerdictKind};

/// Of one provisioner. Its record has room for no more.
pub(in crate::provisioner) const MOST_DEPENDENCIES: usize = 200;

/// A preview says nothing, and nor does a run that was rejected or cancelled before it changed anything.
pub fn verdicts(run: &Run, spec: &RunSpec, stages: &[Stage]) -> Vec<RunVerdict> {
    let mut all = Vec::new();
    for stage in stages.iter().filter(|stage| !stage.preview) {
        let Some(written) = spec.stage(&stage.key.stage) else {
            continue;
        };
        for step in &stage.steps {
            let Some((id, at)) = step.provisioner.as_ref().zip(step.ended_at()) else {
                continue;
            };
            for kind in of_apply(&run.intent, stage, written, step) {
                let failure = match kind {
                    RunVerdictKind::HalfApplied => step.error(),
                    RunVerdictKind::RolledBack => stage.failure.as_ref(),
                    _ => None,
                };
                let mark = Mark {
                    run: run.id.clone(),
                    at,
                    reason: failure.map(reason),
                };
                all.push(RunVerdict {
                    provisioner: id.clone(),
                    kind,
                    mark,
                });
            }
        }
        all.extend(of_failure(run, stage, run.tested_by(spec, written)));
        if let (Some(Outcome::Succeeded), Some(at)) = (stage.phase().outcome(), last_end(stage)) {
            all.extend(
                run.tested_by(spec, written)
                    .into_iter()
                    .map(|id| RunVerdict {
                        provisioner: id.clone(),
                        kind: RunVerdictKind::Tested,
                        mark: Mark {
                            run: run.id.clone(),
                            at,
                            reason: None,
                        },
                    }),
            );
        }
    }
    all
}

fn reason(failure: &Failure) -> String {
    shorten(failure.first_line(), 200)
}

fn of_apply(
    intent: &Intent,
    stage: &Stage,
    written: &StageSpec,
    step: &Step,
) -> Vec<RunVerdictKind> {
    let has_succeeded = step.status() == StepStatus::Succeeded;
    let plan = match written.step(&step.id).map(|step| &step.action) {
        Some(Action::Apply { plan, .. } | Action::Adopt { plan, .. }) => plan,
        // The old name has nothing left that could be unwell.
        Some(Action::ChangeIdentifier { .. }) if has_succeeded => {
            return vec![RunVerdictKind::Applied];
        }
        _ => return Vec::new(),
    };
    if !has_succeeded {
        return Vec::from_iter(
            step.may_have_applied()
                .then_some(RunVerdictKind::HalfApplied),
        );
    }
    let kind = match intent {
        _ if step.on_failure && step.undoes => RunVerdictKind::RolledBack,
        _ if intent.is_rollback_by_hand() => RunVerdictKind::RolledBack,
        Intent::RemedyDrift {
            remedy: Remedy::Accept,
            ..
        } => return vec![RunVerdictKind::DriftMended],
        // These put only a part in place.
        Intent::Surgery { .. } => return Vec::new(),
        Intent::Run { options, .. } if !options.targets.is_empty() => return Vec::new(),
        _ => RunVerdictKind::Applied,
    };
    // A `check` block that failed for the plan may fail still.
    let facts = stage
        .step(plan)
        .and_then(Step::planned)
        .map(|planned| &planned.facts);
    let mends_drift = facts.is_some_and(|facts| facts.failed_checks.is_empty());
    [kind]
        .into_iter()
        .chain(mends_drift.then_some(RunVerdictKind::DriftMended))
        .collect()
}

fn last_end(stage: &Stage) -> Option<Time> {
    stage.steps.iter().filter_map(Step::ended_at).max()
}

/// A step of no provisioner, such as a deploy, fails all that its stage had come to, or that the stage has `tested`.
fn of_failure(run: &Run, stage: &Stage, tested: Vec<&ProvisionerId>) -> Vec<RunVerdict> {
    let counts = matches!(
        run.intent,
        Intent::Run { .. }
            | Intent::Rollback { .. }
            | Intent::RollbackRun { .. }
            | Intent::Destroy { .. }
            | Intent::DestroySeveral { .. }
            | Intent::RemedyDrift { .. }
    );
    let has_failed = matches!(
        stage.phase().outcome(),
        Some(Outcome::Failed | Outcome::RollbackFailed)
    );
    let Some((failure, at)) = stage
        .failure
        .as_ref()
        .zip(last_end(stage))
        .filter(|_| counts && has_failed)
    else {
        return Vec::new();
    };
    if matches!(
        failure.code,
        Code::Held | Code::NoRevision | Code::ProvisionerTaken
    ) {
        return Vec::new();
    }
    let failed: Vec<Option<&ProvisionerId>> = (stage.steps.iter())
        .filter(|step| step.status() == StepStatus::Failed)
        .map(|step| step.provisioner.as_ref())
        .collect();
    let blamed: BTreeSet<&ProvisionerId> = (stage.steps.iter())
        .filter(|step| step.started_at().is_some())
        .filter_map(|step| step.provisioner.as_ref())
        .filter(|id| failed.contains(&None) || failed.contains(&Some(id)))
        .chain(tested)
        .collect();
    let verdict = |id: &ProvisionerId| RunVerdict {
        provisioner: id.clone(),
        kind: RunVerdictKind::Failed,
        mark: Mark {
            run: run.id.clone(),
            at,
            reason: Some(reason(failure)),
        },
    };
    blamed.into_iter().map(verdict).collect()
}

/// For each provisioner that it plans from a pipeline, those that it reads or comes after.
pub fn dependencies(spec: &RunSpec) -> BTreeMap<ProvisionerId, BTreeSet<ProvisionerId>> {
    let of_plans = spec.plans().map(|(id, inputs)| {
        let mut all = inputs.reads();
        all.extend(inputs.upstream().into_iter().cloned());
        all.remove(id);
        (
            id.clone(),
            all.into_iter().take(MOST_DEPENDENCIES).collect(),
        )
    });
    of_plans.collect()
}
