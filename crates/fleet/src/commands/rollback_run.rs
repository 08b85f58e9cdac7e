//! `rollback --run`: undoes all that a run has applied, the last first.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, ProvisionerId, StageId};
use plangate_run::{
    machine::stage::Stage,
    records::{run::Run, status::StepStatus},
};
use plangate_spec::{Origin, RunSpec, Shape, StageSpec, order};

use super::{Gated, roll_back_to};

/// Those that `run` has changed and has not rolled back itself, in the order of their first applies, each with its stage.
pub fn changed_by(run: &Run, stages: &[Stage]) -> Result<Vec<(ProvisionerId, StageId)>, Failure> {
    if run.ended_at.is_none() {
        let hint = format!("`plangate cancel {}` stops it", run.id.short());
        return Err(Failure::new(
            Code::Conflict,
            format!("run {} has not ended", run.id),
            hint,
        ));
    }
    let mut changed: Vec<(ProvisionerId, StageId)> = Vec::new();
    for stage in stages {
        for step in stage.steps.iter().filter(|step| step.may_have_applied()) {
            let Some(id) = &step.provisioner else {
                continue;
            };
            if step.on_failure && step.undoes && step.status() == StepStatus::Succeeded {
                changed.retain(|(other, _)| other != id);
            } else if changed.iter().all(|(other, _)| other != id) {
                changed.push((id.clone(), stage.key.stage.clone()));
            }
        }
    }
    if changed.is_empty() {
        return Err(Failure::new(
            Code::NoRevision,
            format!("run {} has left no change to undo", run.id),
            "`plangate revisions ID` lists the runs that have changed a provisioner",
        ));
    }
    Ok(changed)
}

/// `changed` are as [`changed_by`] gives them. Each goes through its own gate, as in the rollback of one.
pub fn rollback_run(
    run: &Run,
    spec: &RunSpec,
    changed: Vec<(Gated, StageId)>,
) -> Result<RunSpec, Failure> {
    let mut waves = spec.waves.clone();
    let with_changes: BTreeSet<&StageId> = changed.iter().map(|(_, stage)| stage).collect();
    order::retain(&mut waves, |stage| with_changes.contains(&stage.id));
    let needs: BTreeMap<&StageId, &[StageId]> = waves
        .iter()
        .flatten()
        .map(|stage| (&stage.id, &stage.needs[..]))
        .collect();

    // By the old stage: the new one for the last provisioner that it applied.
    let mut last_of = BTreeMap::<&StageId, StageId>::new();
    let mut batches = BTreeMap::<_, Vec<StageSpec>>::new();
    for (target, old) in &changed {
        let message = format!(
            "Undo what run {} did to {}?",
            run.id.short(),
            target.provisioner.id
        );
        let undoing = roll_back_to(target, Origin::BeforeOtherRun(run.id.clone()), message)?;
        for mut stage in undoing.waves.into_iter().flatten() {
            let before = needs[old].iter().chain([old]);
            stage.needs = before.filter_map(|id| last_of.get(id).cloned()).collect();
            last_of.insert(old, stage.id.clone());
            let batch = run.line(old).map(|line| (line.wave, line.batch));
            batches.entry(batch).or_default().push(stage);
        }
    }
    let mut waves: Vec<Vec<StageSpec>> = batches.into_values().collect();
    order::reverse(&mut waves);
    Ok(RunSpec {
        shape: Shape::ByDependency,
        facts: spec.facts.clone(),
        ..RunSpec::new(run.pipeline.clone(), run.team.clone(), waves)
    })
}
