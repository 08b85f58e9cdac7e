//! Gives the plans of a phase their places in its batches, and stops the phase at a failure.
//!
//! All of a phase is planned at once, so that one decision can cover it. Only a plan with changes takes a place, so the first
//! batch really does try the change.

use std::collections::BTreeSet;

use plangate_base::{ProvisionerId, StageId};
use plangate_spec::{RunSpec, StageSpec, rollout::Undo};

use super::{
    run::{Run, StageLine, Turn},
    status::{Outcome, Phase},
};

pub(super) struct PhaseUnderWay<'a> {
    /// The stages that apply, in the order in which they are given places.
    members: &'a mut [StageLine],
    specs: &'a [StageSpec],
    /// The stage that follows each batch, if the phase has steps to pass.
    tests: &'a mut [StageLine],
    sizes: Vec<usize>,
    undo: Undo,
}

/// Whether it stops the later batches. A plan that is not approved only gives up its place.
fn has_failed(member: &StageLine) -> bool {
    member.phase.outcome() >= Some(Outcome::Cancelled)
}

/// A change that an earlier run has left untested counts too, or each new run would take it one provisioner further.
fn takes_a_place(member: &StageLine) -> bool {
    !member.has_ended() || !member.applied.is_empty() || member.is_untested
}

impl<'a> PhaseUnderWay<'a> {
    /// `None` if the wave is not of a rollout. `specs` are those of its `lines`.
    pub fn of(lines: &'a mut [StageLine], specs: &'a [StageSpec], spec: &RunSpec) -> Option<Self> {
        let phase = &spec.rollout[specs.first()?.applies_in_phase()?];
        let count = specs.iter().filter_map(StageSpec::applies_in_phase).count();
        let (members, tests) = lines.split_at_mut(count);
        Some(Self {
            members,
            specs,
            tests,
            sizes: phase.sizes(count),
            undo: phase.undo,
        })
    }

    /// Returns what is to be undone once the phase has ended, with the first batch that calls for it.
    pub fn advance(mut self) -> Option<(Undo, usize)> {
        let (filling, _) = self.filling();
        for member in self.members.iter_mut().filter(|member| member.has_ended()) {
            if member.is_untested || has_failed(member) {
                member.batch.get_or_insert(filling);
            }
        }
        let blamed = self
            .first_batch_to_blame()
            .filter(|_| self.undo != Undo::Nothing);

        // There is no point in applying or testing what is about to be undone.
        let first_undone = blamed.map(|batch| if self.undo == Undo::Batch { batch } else { 0 });
        if let Some(first) = first_undone {
            self.halt(first);
        }
        self.give_places();
        self.give_tests_their_turns(first_undone);
        blamed.map(|batch| (self.undo, batch))
    }

    /// The first batch that has room, or else the last, with its room.
    fn filling(&self) -> (usize, usize) {
        let mut room = self.sizes.clone();
        for member in self.members.iter().filter(|member| takes_a_place(member)) {
            if let Some(batch) = member.batch {
                room[batch] = room[batch].saturating_sub(1);
            }
        }
        let batch = room
            .iter()
            .position(|room| *room > 0)
            .unwrap_or(room.len() - 1);
        (batch, room[batch])
    }

    fn first_batch_where(
        &self,
        of_member: impl Fn(&StageLine, &StageSpec) -> bool,
        of_test: impl Fn(&StageLine) -> bool,
    ) -> Option<usize> {
        let members =
            (self.members.iter().zip(self.specs)).filter(|(member, spec)| of_member(member, spec));
        let batches = members.filter_map(|(member, _)| member.batch);
        batches.chain(self.tests.iter().position(of_test)).min()
    }

    /// A plan that fails says nothing against what has been applied, unless it depends on that.
    fn first_batch_to_blame(&self) -> Option<usize> {
        let applied = self
            .members
            .iter()
            .filter(|member| !member.applied.is_empty());
        let applied: BTreeSet<&StageId> = applied.map(|member| &member.id).collect();
        let is_to_blame = |member: &StageLine, spec: &StageSpec| {
            let mut involved = spec.needs.iter().chain([&member.id]);
            has_failed(member)
                && member.blames_the_change
                && involved.any(|id| applied.contains(id))
        };
        self.first_batch_where(is_to_blame, |test| test.blames_the_change)
    }

    /// Stops whatever has no place yet, and whatever is of this batch or a later one.
    fn halt(&mut self, first: usize) {
        let members = (self.members.iter_mut())
            .filter(|member| member.batch.is_none_or(|batch| batch >= first));
        let tests = self
            .tests
            .iter_mut()
            .skip(first)
            .filter(|test| test.turn == Turn::Go);
        for line in members.chain(tests).filter(|line| !line.has_ended()) {
            line.turn = Turn::Halt;
        }
    }

    fn members_of(&self, batch: usize) -> impl Iterator<Item = &StageLine> {
        self.members
            .iter()
            .filter(move |member| member.batch == Some(batch))
    }

    fn is_over(&self, batch: usize) -> bool {
        self.members_of(batch).all(StageLine::has_ended)
            && self.tests.get(batch).is_none_or(StageLine::has_ended)
    }

    /// After a failure the rest of its batch goes on, since they do not depend on it.
    fn give_places(&mut self) {
        let failed = self.first_batch_where(|member, _| has_failed(member), StageLine::went_wrong);
        let (batch, room) = self.filling();
        let is_open = batch
            .checked_sub(1)
            .is_none_or(|before| self.is_over(before));
        if failed.is_some_and(|failed| failed < batch || !is_open) {
            return self.halt(self.sizes.len());
        }
        if !is_open {
            return;
        }
        // The first batch is the first in order, whatever they wait for. Later ones pass over what waits for people or a lock.
        let mut stalled = BTreeSet::new();
        let waiting = (self.members.iter_mut().zip(self.specs))
            .filter(|(member, _)| member.batch.is_none() && !member.has_ended())
            .filter(|(member, _)| matches!(member.turn, Turn::Wait | Turn::Go));
        let next = waiting.filter(|(member, spec)| {
            let is_stalled = matches!(member.phase, Phase::Queued | Phase::AwaitingApproval)
                || spec.needs.iter().any(|id| stalled.contains(id));
            stalled.extend(is_stalled.then_some(&spec.id));
            batch == 0 || !is_stalled
        });
        for (member, _) in next.take(room) {
            if member.phase == Phase::AwaitingBatch {
                member.batch = Some(batch);
            }
        }
    }

    fn give_tests_their_turns(&mut self, first_undone: Option<usize>) {
        let (filling, room) = self.filling();
        let all_have_places =
            (self.members.iter()).all(|member| member.batch.is_some() || member.has_ended());
        for batch in 0..self.tests.len() {
            if self.tests[batch].turn != Turn::Wait {
                continue;
            }
            let is_closed = batch < filling || room == 0 || all_have_places;
            self.tests[batch].turn = if first_undone.is_some_and(|first| first <= batch) {
                Turn::Skip
            } else if !is_closed || !self.members_of(batch).all(StageLine::has_ended) {
                return;
            } else if self.members_of(batch).any(|member| member.is_untested) {
                Turn::Go
            } else {
                Turn::Skip
            };
        }
    }
}

impl Run {
    /// For a stage that follows a batch: the provisioners whose changes it tests.
    pub fn tested_by<'a>(&self, spec: &'a RunSpec, stage: &StageSpec) -> Vec<&'a ProvisionerId> {
        let Some(((_, batch), own)) = stage.follows_batch().zip(self.line(&stage.id)) else {
            return Vec::new();
        };
        let lines = self.stages.iter().filter(|line| line.wave == own.wave);
        let members = lines
            .zip(&spec.waves[own.wave])
            .filter(|(line, _)| line.batch == Some(batch) && line.is_untested);
        members
            .filter_map(|(_, member)| member.provisioners().next())
            .collect()
    }
}
