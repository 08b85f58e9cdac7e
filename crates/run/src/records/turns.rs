//! Gives each stage of a run its turn. This is asked again whenever a stage moves, and never takes back what it has given.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use plangate_base::StageId;
use plangate_spec::{
    MOST_STAGES, RunSpec, StageSpec,
    rollout::{Role, Undo},
};

use super::{
    batches::PhaseUnderWay,
    run::{Run, StageLine, Turn},
    status::Outcome,
};

/// What a stage means for those that need it, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Met,
    Open,
    Lost,
}

impl Run {
    pub fn give_turns(&mut self, spec: &RunSpec) {
        if self.ended_at.is_some() {
            return;
        }
        let mut has_gone_wrong = false;
        for range in self.ranges_of_waves(false) {
            let lines = &mut self.stages[range.clone()];
            let stages = &spec.waves[lines[0].wave];
            let mut undo = None;
            if has_gone_wrong {
                let waiting = lines.iter_mut().filter(|line| line.turn == Turn::Wait);
                waiting.for_each(|line| line.turn = Turn::Skip);
            } else {
                follow_needs(lines, stages);
                undo = PhaseUnderWay::of(lines, stages, spec).and_then(PhaseUnderWay::advance);
            }
            if !lines.iter().all(StageLine::has_ended) {
                break;
            }
            has_gone_wrong |= lines.iter().any(StageLine::went_wrong);
            if let Some((undo, batch)) = undo.filter(|_| self.stop.is_none()) {
                self.add_undo_stages(spec, range, undo, batch);
            }
        }
        // One that cannot be undone keeps only what it depends on from being undone.
        let mut waves = self.ranges_of_waves(true).into_iter();
        if let Some(open) =
            waves.find(|range| !self.stages[range.clone()].iter().all(StageLine::has_ended))
            && let Some(first) = self.stages.iter().position(|line| line.is_undo)
            && let Some(stages) = spec.waves.last()
        {
            follow_needs(&mut self.stages[first..open.end], stages);
        }
        self.begin_parts();
    }

    /// Where each wave is in `stages`: of those that undo, or of the others.
    fn ranges_of_waves(&self, is_undo: bool) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        let mut start = 0;
        for wave in self.stages.chunk_by(|one, other| one.wave == other.wave) {
            ranges.extend((wave[0].is_undo == is_undo).then_some(start..start + wave.len()));
            start += wave.len();
        }
        ranges
    }

    /// Adds a wave for each batch that a failure in this `batch` of the `failed` phase undoes, the last first.
    fn add_undo_stages(&mut self, spec: &RunSpec, failed: Range<usize>, undo: Undo, batch: usize) {
        let Some(last) = self.stages.last().filter(|line| !line.is_undo).cloned() else {
            return;
        };
        let phase = self.stages[failed].iter();
        let in_reach: Vec<&StageLine> = match undo {
            Undo::Batch => phase.filter(|line| line.batch >= Some(batch)).collect(),
            Undo::Phase => phase.collect(),
            Undo::Run => self.stages.iter().collect(),
            Undo::Nothing => Vec::new(),
        };
        // A stage whose own apply has failed has rolled that back itself.
        let is_live = |line: &&StageLine| {
            line.phase.outcome() == Some(Outcome::Succeeded) && !line.applied.is_empty()
        };
        let places: BTreeMap<StageId, (usize, Option<usize>)> =
            (in_reach.into_iter().filter(is_live))
                .map(|line| (line.id.clone(), (line.wave, line.batch)))
                .collect();
        let batches: BTreeSet<_> = places.values().collect();
        let waves: BTreeMap<_, usize> = batches.into_iter().rev().zip(last.wave + 1..).collect();

        let wave_of = |stage: &StageSpec| match &stage.role {
            Some(Role::Undo { of }) => Some((waves[places.get(of)?], stage.id.clone())),
            _ => None,
        };
        let mut stages: Vec<(usize, StageId)> = spec.stages().filter_map(wave_of).collect();
        stages.sort_by_key(|(wave, _)| *wave);
        let lines = stages
            .into_iter()
            .enumerate()
            .map(|(index, (wave, id))| StageLine {
                is_undo: true,
                ..StageLine::new(id, wave, last.part + 1 + index / MOST_STAGES)
            });
        self.stages.extend(lines);
    }
}

/// Lets each of `lines` begin whose needs among them are met, and has each skipped that needs one that went wrong.
/// `stages` have their specs, each after those that it needs. One of them with no line passes on what it needs itself.
fn follow_needs(lines: &mut [StageLine], stages: &[StageSpec]) {
    let mut by_id: BTreeMap<StageId, &mut StageLine> = lines
        .iter_mut()
        .map(|line| (line.id.clone(), line))
        .collect();
    let mut needs = BTreeMap::<&StageId, Need>::new();
    for stage in stages
        .iter()
        .filter(|stage| stage.follows_batch().is_none())
    {
        let own = stage.needs.iter().filter_map(|id| needs.get(id).copied());
        let worst = own.max().unwrap_or(Need::Met);
        let Some(line) = by_id.get_mut(&stage.id) else {
            needs.insert(&stage.id, worst);
            continue;
        };
        if line.turn == Turn::Wait {
            line.turn = match worst {
                Need::Met => Turn::Go,
                Need::Open => Turn::Wait,
                Need::Lost => Turn::Skip,
            };
        }
        let need = match line.phase.outcome() {
            _ if matches!(line.turn, Turn::Skip | Turn::Halt) => Need::Lost,
            None => Need::Open,
            Some(Outcome::RolledBack) if line.is_undo => Need::Met,
            Some(_) if line.went_wrong() => Need::Lost,
            Some(_) => Need::Met,
        };
        needs.insert(&stage.id, need);
    }
}
