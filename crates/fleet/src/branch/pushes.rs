//! Which stages a push calls for, counted from what each provisioner was last given.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId, Time};
use plangate_pipeline::branch::Branch;
use plangate_spec::{Inputs, RunSpec, StageSpec, ValuesFile, survey::Question};

use crate::provisioner::{
    Provisioner,
    baseline::{Baseline, Standing},
};

/// What a push means for one pipeline.
#[derive(Debug, Default)]
pub struct Verdict {
    pub affected: BTreeSet<ProvisionerId>,
    /// Those that keep the stages after them from running.
    stopped: BTreeSet<ProvisionerId>,
    /// Those that need no change and may have none: they are held, frozen, or rolled back by hand.
    undone: BTreeSet<ProvisionerId>,
    /// When the first freeze ends that kept one from running.
    pub thaw: Option<Time>,
}

pub struct Pushed<'a> {
    pub branch: &'a Branch<'a>,
    pub spec: &'a RunSpec,
    pub records: &'a BTreeMap<ProvisionerId, Provisioner>,
}

impl Pushed<'_> {
    /// The plans that read the branch.
    fn plans(&self) -> impl Iterator<Item = (&ProvisionerId, &Inputs)> {
        self.spec
            .plans()
            .filter(|(_, inputs)| inputs.sources().any(|source| self.branch.feeds(source)))
    }

    fn question(&self, id: &ProvisionerId, inputs: &Inputs, since: &str) -> Question {
        let reached = self
            .records
            .get(id)
            .and_then(|record| record.paths.as_ref());
        Question {
            provisioner: id.clone(),
            since: since.to_owned(),
            paths: self.branch.paths(inputs, reached),
        }
    }

    /// The commit of the branch that a plan with these inputs last had.
    fn commit<'b>(&self, inputs: &Inputs, baseline: &'b Baseline) -> Option<&'b String> {
        if self.branch.feeds(&inputs.source) {
            return baseline.commit.as_ref();
        }
        inputs.files().find_map(|file| match file {
            ValuesFile::Remote { id, source, .. } if self.branch.feeds(source) => {
                baseline.commits.get(id)
            }
            _ => None,
        })
    }

    /// What has to be known for a [`Self::verdict`].
    pub fn questions(&self) -> Vec<Question> {
        let ask = |(id, inputs): (&ProvisionerId, &Inputs)| {
            let baseline = self.records.get(id)?.baseline()?;
            Some(self.question(id, inputs, self.commit(inputs, &baseline)?))
        };
        self.plans().filter_map(ask).collect()
    }

    /// Whether anything has changed for any of them since `commit`.
    pub fn questions_since(&self, commit: &str) -> Vec<Question> {
        self.plans()
            .map(|(id, inputs)| self.question(id, inputs, commit))
            .collect()
    }

    /// `has_changed` answers for a provisioner and a commit.
    pub fn verdict(
        &self,
        has_changed: &dyn Fn(&ProvisionerId, &str) -> bool,
        now: Time,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        for (id, inputs) in self.plans() {
            let baseline = self.records.get(id).and_then(Provisioner::baseline);
            let written = self
                .spec
                .provisioners
                .get(id)
                .and_then(|settings| settings.written);
            let is_same = |baseline: &Baseline| {
                baseline
                    .written
                    .is_none_or(|before| Some(before) == written)
                    && self
                        .commit(inputs, baseline)
                        .is_some_and(|commit| !has_changed(id, commit))
            };
            match baseline.filter(is_same).map(|baseline| baseline.standing) {
                Some(Standing::Applied) => {}
                Some(Standing::UndoneByHand) => _ = verdict.undone.insert(id.clone()),
                Some(Standing::UndoneOnFailure) => _ = verdict.stopped.insert(id.clone()),
                Some(Standing::Owed) | None => _ = verdict.affected.insert(id.clone()),
            }
        }
        verdict.note_holds(self, now);
        verdict
    }
}

impl Verdict {
    fn note_holds(&mut self, pushed: &Pushed<'_>, now: Time) {
        for (id, record) in pushed.records {
            let frozen = pushed.branch.project.frozen(id, &BTreeSet::new(), now);
            if self.affected.contains(id) {
                self.thaw = self
                    .thaw
                    .into_iter()
                    .chain(frozen.as_ref().map(|frozen| frozen.until))
                    .min();
            }
            if record.hold.is_some() || record.held_by.is_some() || frozen.is_some() {
                if self.affected.contains(id) {
                    &mut self.stopped
                } else {
                    &mut self.undone
                }
                .insert(id.clone());
            }
        }
    }

    /// The stages to run, with `waiting` put off until other pipelines have had their turn.
    pub fn stages(&self, spec: &RunSpec, waiting: &BTreeSet<ProvisionerId>) -> BTreeSet<StageId> {
        let mut stopped = &self.stopped | waiting;
        let mut stages = spec.stages_for(&self.affected, &stopped);
        // A stage may be called for by something else in it, and must not bring back what was undone.
        let chosen = spec.stages().filter(|stage| stages.contains(&stage.id));
        let undone: Vec<&ProvisionerId> = chosen
            .flat_map(StageSpec::provisioners)
            .filter(|id| self.undone.contains(id))
            .collect();
        if !undone.is_empty() {
            stopped.extend(undone.into_iter().cloned());
            stages = spec.stages_for(&self.affected, &stopped);
        }
        stages
    }
}

/// For each provisioner that is `affected`, the affected ones of other pipelines that it comes after, directly or not.
pub fn waits_across(
    specs: &[&RunSpec],
    affected: &BTreeSet<ProvisionerId>,
) -> BTreeMap<ProvisionerId, BTreeSet<ProvisionerId>> {
    let has_affected = |spec: &&&RunSpec| spec.plans().any(|(id, _)| affected.contains(id));
    if specs.iter().filter(has_affected).count() < 2 {
        return BTreeMap::new();
    }
    let mut upstream = BTreeMap::<&ProvisionerId, BTreeSet<&ProvisionerId>>::new();
    specs
        .iter()
        .flat_map(|spec| spec.plans())
        .for_each(|(id, inputs)| upstream.entry(id).or_default().extend(inputs.upstream()));
    let mut waits = BTreeMap::new();
    for spec in specs {
        for (id, _) in spec.plans().filter(|(id, _)| affected.contains(id)) {
            let mut seen = BTreeSet::new();
            let mut next = vec![id];
            while let Some(one) = next.pop() {
                next.extend(
                    upstream
                        .get(one)
                        .into_iter()
                        .flatten()
                        .filter(|other| seen.insert(**other)),
                );
            }
            // In a cycle, each would wait for the other for good.
            let foreign = seen.iter().filter(|other| {
                affected.contains(other)
                    && !spec.provisioners.contains_key(other)
                    && !seen.contains(id)
            });
            let foreign: BTreeSet<ProvisionerId> = foreign.map(|other| (*other).clone()).collect();
            waits.extend((!foreign.is_empty()).then(|| (id.clone(), foreign)));
        }
    }
    waits
}
