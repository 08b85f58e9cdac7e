//! How far a run's rollout has come.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId};
use plangate_run::{
    machine::stage::Stage,
    records::{
        run::{Run, StageLine, Turn},
        status::{Outcome, Phase},
    },
};
use plangate_spec::{RunSpec, StageSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RolloutPhaseView {
    /// Its place in the pipeline's file, from 1 on.
    pub number: usize,
    /// The patterns that its environments fit.
    pub environments: Vec<String>,
    /// The size of each batch, if all its provisioners have changes.
    pub batches: Vec<usize>,
    /// In the order in which they are given places in batches.
    pub provisioners: Vec<RolloutMemberView>,
    /// For each batch, the stage with the steps that it must pass.
    pub then: Vec<StageId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RolloutMemberView {
    pub provisioner: ProvisionerId,
    pub environment: Option<String>,
    pub stage: StageId,
    /// From 1 on. Null until it has a place, and for good if it needs none.
    pub batch: Option<usize>,
    /// Its plan may be applied, and waits for a place.
    pub awaits_batch: bool,
    /// What it applied has been taken back, after a failure elsewhere.
    pub is_undone: bool,
}

impl RolloutPhaseView {
    /// Such as `2, batch 1`, if the stage is of this phase.
    pub(crate) fn place_of(&self, stage: &StageId) -> Option<String> {
        let member = self
            .provisioners
            .iter()
            .find(|member| member.stage == *stage);
        let follows = self
            .then
            .iter()
            .position(|id| id == stage)
            .map(|index| Some(index + 1));
        Some(match member.map(|member| member.batch).or(follows)? {
            Some(batch) if self.batches.len() > 1 => format!("{}, batch {batch}", self.number),
            _ => self.number.to_string(),
        })
    }
}

pub(crate) fn phases(run: &Run, spec: &RunSpec) -> Vec<RolloutPhaseView> {
    let undos = run.stages.iter().filter(|line| line.is_undo);
    let undone = undos.filter(|line| line.phase.outcome() == Some(Outcome::RolledBack));
    let undone: BTreeSet<&ProvisionerId> = undone.flat_map(|line| &line.applied).collect();
    let lines = run.stages.chunk_by(|one, other| one.wave == other.wave);
    let phase = |(stages, lines): (&Vec<StageSpec>, &[_])| {
        let index = stages.first()?.applies_in_phase()?;
        let member = |(stage, line): (&StageSpec, &StageLine)| {
            let id = stage.provisioners().next()?;
            Some(RolloutMemberView {
                provisioner: id.clone(),
                environment: spec.fact(id, "environment").map(str::to_owned),
                stage: stage.id.clone(),
                batch: line.batch.map(|batch| batch + 1),
                awaits_batch: line.phase == Phase::AwaitingBatch && line.batch.is_none(),
                is_undone: undone.contains(id),
            })
        };
        let provisioners: Vec<_> = stages.iter().zip(lines).filter_map(member).collect();
        let then = stages
            .iter()
            .filter(|stage| stage.follows_batch().is_some());
        Some(RolloutPhaseView {
            number: index + 1,
            environments: spec.rollout[index].environments.clone(),
            batches: spec.rollout[index].sizes(provisioners.len()),
            provisioners,
            then: then.map(|stage| stage.id.clone()).collect(),
        })
    };
    spec.waves.iter().zip(lines).filter_map(phase).collect()
}

/// In the run's order, less the stages that a rollout has had no use for. `stages` are in the spec's.
pub(crate) fn stages_in_sight<'a>(
    run: &Run,
    spec: &RunSpec,
    stages: &'a [Stage],
) -> Vec<&'a Stage> {
    let by_id: BTreeMap<&StageId, _> = spec
        .stages()
        .zip(stages)
        .map(|pair| (&pair.0.id, pair))
        .collect();
    let in_sight = |line: &StageLine| {
        let (written, stage) = by_id.get(&line.id)?;
        (written.follows_batch().is_none() || line.turn != Turn::Skip).then_some(*stage)
    };
    run.stages.iter().filter_map(in_sight).collect()
}
