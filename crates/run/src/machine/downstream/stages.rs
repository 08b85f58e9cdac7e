//! Adds a stage to a preview for each provisioner that could be affected. Whether it is shows only once the plans are made.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId, StepId};
use plangate_spec::{
    Action, Kind, MOST_STAGES, Origin, PlanSpec, Reader, RunSpec, StageSpec, StepSpec,
};

/// A provisioner that has a live revision.
pub struct Live {
    pub id: ProvisionerId,
    pub team: Option<String>,
    pub reads: BTreeSet<ProvisionerId>,
}

/// Whose credentials the planned values may be used with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// The change is of a protected source.
    AnyTeam,
    OwnTeam,
    /// It is from a fork, which only this pipeline has allowed.
    OwnPipeline,
}

/// The readers of `planned`, and theirs in turn, each in a wave after all that it reads. A cycle comes last.
fn waves<'a>(planned: &BTreeSet<ProvisionerId>, fleet: &'a [Live]) -> Vec<Vec<&'a Live>> {
    let mut readers_of = BTreeMap::<&ProvisionerId, Vec<&Live>>::new();
    for live in fleet {
        for read in live.reads.iter().filter(|read| **read != live.id) {
            readers_of.entry(read).or_default().push(live);
        }
    }
    let mut waiting = BTreeMap::new();
    let mut next: Vec<&ProvisionerId> = planned.iter().collect();
    while let Some(id) = next.pop() {
        for reader in readers_of.get(id).into_iter().flatten() {
            if waiting.insert(&reader.id, *reader).is_none() {
                next.push(&reader.id);
            }
        }
    }
    let mut waves = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |live: &&Live| {
            live.reads
                .iter()
                .all(|read| *read == live.id || !waiting.contains_key(read))
        };
        let mut wave: Vec<&Live> = waiting.values().copied().filter(is_ready).collect();
        if wave.is_empty() {
            wave = waiting.values().copied().collect();
        }
        wave.iter().for_each(|live| _ = waiting.remove(&live.id));
        waves.push(wave);
    }
    waves
}

fn free_id(spec: &RunSpec, wanted: &str) -> StageId {
    let numbered = (1..).map(|number| format!("downstream-{number}"));
    let names = [wanted.to_owned()].into_iter().chain(numbered);
    let mut ids = names.filter_map(|name| name.parse::<StageId>().ok());
    ids.find(|id| spec.stage(id).is_none())
        .expect("the numbers never end")
}

fn push_stage(spec: &mut RunSpec, name: &str, steps: Vec<StepSpec>) {
    let stage = StageSpec {
        preview: true,
        ..StageSpec::new(free_id(spec, name), steps)
    };
    spec.waves
        .last_mut()
        .expect("a wave has been begun")
        .push(stage);
}

/// With `has_policies`, a last stage lets the policies judge each plan again, with what it does downstream.
pub fn add_stages(spec: &mut RunSpec, fleet: &[Live], trust: Trust, has_policies: bool) {
    let planned: BTreeSet<ProvisionerId> = spec.plans().map(|(id, _)| id.clone()).collect();
    let waves = waves(&planned, fleet);
    let readers = waves.iter().flatten().map(|live| &live.id);
    let reached: BTreeSet<ProvisionerId> = readers.chain(&planned).cloned().collect();
    let dependencies = spec.plans().flat_map(|(_, inputs)| inputs.dependencies());
    let mut read: BTreeSet<ProvisionerId> = dependencies.cloned().collect();
    // Each that has only its plan of the preview's own, with that plan's place in the run.
    let mut places: BTreeMap<ProvisionerId, usize> =
        spec.plans().map(|(id, _)| id.clone()).zip(0..).collect();
    for mut wave in waves {
        // Such a plan takes the planned outputs of those before it, and so has told all.
        wave.retain(|live| {
            let is_before = |id: &ProvisionerId| {
                let both = places.get(id).zip(places.get(&live.id));
                both.is_some_and(|(its, own)| its <= own)
            };
            let mut reads = live.reads.iter().filter(|id| reached.contains(id));
            let is_told = reads.all(is_before);
            if !is_told {
                places.remove(&live.id);
            }
            !is_told
        });
        let room = (MOST_STAGES - 1).saturating_sub(spec.stages().count());
        let (fitting, rest) = wave.split_at(room.min(wave.len()));
        spec.readers_left_out
            .extend(rest.iter().map(|live| live.id.clone()));
        spec.waves.extend((!fitting.is_empty()).then(Vec::new));
        for live in fitting {
            let is_foreign = live.team.is_some() && live.team != spec.team;
            let reader = Reader {
                reads: live
                    .reads
                    .iter()
                    .filter(|id| **id != live.id && reached.contains(id))
                    .cloned()
                    .collect(),
                team: live.team.clone(),
                is_foreign,
                has_credentials: match trust {
                    Trust::AnyTeam => true,
                    Trust::OwnTeam => !is_foreign,
                    Trust::OwnPipeline => !is_foreign && planned.contains(&live.id),
                },
            };
            read.extend(reader.reads.clone());
            let plan = PlanSpec {
                provisioner: live.id.clone(),
                origin: Origin::Downstream(reader),
                destroy: false,
            };
            let step = StepSpec::new(StepId::derived("plan", ""), Kind::Plan, Action::Plan(plan));
            push_stage(spec, &format!("downstream-{}", live.id), vec![step]);
        }
    }
    let steps = judging_steps(spec, &read);
    if has_policies && !steps.is_empty() {
        spec.waves.push(Vec::new());
        push_stage(spec, "downstream", steps);
    }
}

/// One for each plan whose outputs are `read`.
fn judging_steps(spec: &RunSpec, read: &BTreeSet<ProvisionerId>) -> Vec<StepSpec> {
    let mut steps: Vec<StepSpec> = Vec::new();
    for stage in spec.stages().filter(|stage| stage.skipped.is_none()) {
        for plan in &stage.steps {
            let Some((provisioner, _)) = plan.planned().filter(|(id, _)| read.contains(id)) else {
                continue;
            };
            let id = StepId::numbered(provisioner.as_str(), |id| {
                steps.iter().any(|step| step.id == *id)
            });
            let action = Action::JudgeDownstream {
                stage: stage.id.clone(),
                plan: plan.id.clone(),
            };
            steps.push(StepSpec::new(id, Kind::Policy, action));
        }
    }
    steps
}
