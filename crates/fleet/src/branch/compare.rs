//! Compares what each provisioner reads at a branch's head with what it was last given, and notes what is wanted.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, Time};
use plangate_pipeline::{branch::Branch, source_scan::Distance, triggers::Triggers};
use plangate_spec::{Inputs, RunSpec, ValuesFile, source_scan::Question};

use super::{BranchState, POLL};
use crate::provisioner::{
    Provisioner,
    baseline::{Baseline, BaselineStatus},
    keep_newest,
    wanted::{
        Change, Consent, MERGES_BYTES, MOST_AFTER, MOST_COUNTS, MergeCommit, NewCommit, Wanted,
    },
};

/// By a provisioner and an earlier commit.
#[derive(Default)]
pub struct Answers {
    /// Whether its files have changed since.
    pub have_changed: BTreeMap<(ProvisionerId, String), bool>,
    /// In how many commits, where that is known.
    pub commits: BTreeMap<ProvisionerId, BTreeMap<String, u32>>,
}

impl Answers {
    /// `have_changed` has one for each question.
    pub fn add(&mut self, questions: &[Question], have_changed: &[bool], distances: Vec<Distance>) {
        for (question, has_changed) in questions.iter().zip(have_changed) {
            let key = (question.provisioner.clone(), question.since.clone());
            *self.have_changed.entry(key).or_default() |= has_changed;
        }
        for Distance {
            provisioner,
            since,
            commits,
        } in distances
        {
            let known = self
                .commits
                .entry(provisioner)
                .or_default()
                .entry(since)
                .or_default();
            *known = commits.max(*known);
        }
    }
}

/// What a scan has found.
pub struct Head {
    pub commit: String,
    pub answers: Answers,
    /// Otherwise the answers are about the last push alone, as its webhook has listed it.
    pub is_read: bool,
    /// Set if it is taken for a push.
    pub pusher: Option<String>,
    /// The pull request whose merge made it.
    pub merge: Option<MergeCommit>,
    pub at: Time,
}

impl Head {
    /// What is not known counts as changed.
    fn differs_from(&self, id: &ProvisionerId, commit: &str) -> bool {
        let answer = self
            .answers
            .have_changed
            .get(&(id.clone(), commit.to_owned()));
        commit != self.commit && answer.is_none_or(|has_changed| *has_changed)
    }
}

/// One pipeline, against one branch.
pub struct Comparison<'a> {
    branch: &'a Branch<'a>,
    /// As the last scan has left it.
    state: &'a BranchState,
    spec: &'a RunSpec,
    triggers: &'a Triggers,
    /// The inputs of each provisioner's plans that read the branch.
    plans: BTreeMap<&'a ProvisionerId, Vec<&'a Inputs>>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        branch: &'a Branch<'a>,
        state: &'a BranchState,
        spec: &'a RunSpec,
        triggers: &'a Triggers,
    ) -> Self {
        let stages = spec.stages().filter(|stage| stage.skipped.is_none());
        let steps = stages.flat_map(|stage| &stage.steps);
        let mut plans = BTreeMap::<_, Vec<_>>::new();
        for (id, inputs) in steps.filter_map(|step| step.planned()) {
            if inputs.sources().any(|source| branch.feeds(source)) {
                plans.entry(id).or_default().push(inputs);
            }
        }
        Self {
            branch,
            state,
            spec,
            triggers,
            plans,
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

    fn position_in(&self, record: &Provisioner) -> Option<usize> {
        record.position_of(&self.spec.pipeline, Some(&self.state.name))
    }

    /// What has to be known for [`Self::observe`].
    pub fn questions(&self, record: &Provisioner) -> Vec<Question> {
        let before_hold = record
            .held_by
            .as_ref()
            .and_then(|hold| hold.baseline.clone());
        let baselines = [record.baseline(), before_hold];
        let wanted = self.position_in(record).map(|index| &record.wanted[index]);
        let mut questions = Vec::new();
        for inputs in self.plans.get(&record.id).into_iter().flatten() {
            let live = baselines
                .iter()
                .flatten()
                .filter_map(|baseline| self.commit(inputs, baseline));
            // The run that is under way may make its commit the live one before the answers come.
            let coming = wanted.into_iter().flat_map(|wanted| {
                let tried = wanted
                    .attempt
                    .iter()
                    .filter_map(|attempt| attempt.commit.as_ref());
                tried.chain(wanted.commit().map(|new| &new.commit))
            });
            questions.extend(live.chain(coming).map(|since| Question {
                provisioner: record.id.clone(),
                since: since.clone(),
                paths: self.branch.paths(inputs, record.paths.as_ref()),
                opened: record.opened.clone(),
            }));
        }
        questions
    }

    fn has_same_files(&self, id: &ProvisionerId, baseline: &Baseline, head: &Head) -> bool {
        self.plans[id].iter().all(|inputs| {
            self.commit(inputs, baseline)
                .is_some_and(|commit| !head.differs_from(id, commit))
        })
    }

    /// Brings up to date what the pipeline wants of the branch for this provisioner.
    pub fn observe(&self, record: &mut Provisioner, head: &Head) {
        let id = record.id.clone();
        let position = self.position_in(record);
        if !self.plans.contains_key(&id) {
            position.map(|index| record.wanted.remove(index));
            return;
        }
        let written = self
            .spec
            .provisioners
            .get(&id)
            .and_then(|settings| settings.written);
        let is_same = |baseline: &Baseline| {
            baseline.is_as_written(written) && self.has_same_files(&id, baseline, head)
        };
        let baseline = record.baseline();
        let same = baseline.as_ref().filter(|baseline| is_same(baseline));
        let live = same.filter(|baseline| baseline.status == BaselineStatus::Applied);
        let is_pushed = head.pusher.is_some();
        let counted = head
            .answers
            .commits
            .get(&id)
            .into_iter()
            .flatten()
            .take(MOST_COUNTS);
        let mut new = NewCommit {
            branch: self.state.name.clone(),
            commit: head.commit.clone(),
            written,
            by: self.pusher(head).to_owned(),
            after: BTreeSet::new(),
            merges: Vec::from_iter(head.merge.clone()),
            commits_since: BTreeMap::from_iter(
                counted.map(|(since, count)| (since.clone(), *count)),
            ),
        };

        let Some(index) = position else {
            // While a pull request holds it, that is what is wanted, until the branch has something of its own.
            let before_hold = record.held_by.as_ref().map(|hold| hold.baseline.as_ref());
            let is_of_holder = before_hold.is_some_and(|before| before.map_or(!is_pushed, is_same));
            if live.is_none() && !same.is_some_and(Baseline::is_undone) && !is_of_holder {
                let consent = self.consent(&id, baseline.as_ref(), head);
                record.want(Wanted::new(
                    &self.spec.pipeline,
                    Change::Commit(new),
                    consent,
                    head.at,
                ));
            }
            return;
        };
        let wanted = &mut record.wanted[index];
        // A run that was started for it may have applied something else since, or be about to.
        let is_settled =
            |live: &Baseline| wanted.attempt.is_none() || live.since >= Some(wanted.since);
        if head.is_read && live.is_some_and(is_settled) {
            record.wanted.remove(index);
            return;
        }
        let Change::Commit(earlier) = &mut wanted.change else {
            return;
        };
        if earlier.written == written && !head.differs_from(&id, &earlier.commit) {
            if is_pushed && wanted.consent == Consent::AtNextPush && self.triggers.push.is_some() {
                wanted.consent = Consent::Given;
                *earlier = new;
            } else if same.is_some_and(|baseline| baseline.status == BaselineStatus::Released)
                && wanted.consent == Consent::AtNextPush
            {
                wanted.consent = self.consent(&id, same, head);
            }
        } else if is_pushed || wanted.attempt.is_none() {
            new.merges.splice(
                ..0,
                earlier
                    .merges
                    .iter()
                    .filter(|merge| Some(*merge) != head.merge.as_ref())
                    .cloned(),
            );
            keep_newest(&mut new.merges, MERGES_BYTES);
            let consent = if is_pushed {
                self.consent(&id, None, head)
            } else {
                wanted.consent
            };
            record.want(Wanted::new(
                &self.spec.pipeline,
                Change::Commit(new),
                consent,
                head.at,
            ));
        }
    }

    fn pusher<'b>(&'b self, head: &'b Head) -> &'b str {
        let last = self.state.push.as_ref().map(|(_, by)| by);
        head.pusher.as_ref().or(last).map_or(POLL, String::as_str)
    }

    fn consent(&self, id: &ProvisionerId, baseline: Option<&Baseline>, head: &Head) -> Consent {
        let pushed_at = self.state.push.as_ref().map(|(at, _)| *at);
        match baseline {
            _ if self.triggers.push.is_none() => Consent::AtNextPush,
            _ if head.pusher.is_some() => Consent::Given,
            None => Consent::AtNextPush,
            Some(baseline) if baseline.status == BaselineStatus::Released => Consent::Given,
            // An earlier release has left it behind, and nobody may expect it to move now.
            Some(Baseline { since: None, .. }) => Consent::ByHand,
            // The push came while a run was on its way to apply something else.
            Some(baseline)
                if pushed_at > baseline.since && !self.has_same_files(id, baseline, head) =>
            {
                Consent::Given
            }
            Some(_) => Consent::AtNextPush,
        }
    }

    /// Whether a push has asked for something that the provisioner does not have yet.
    pub fn is_affected(&self, record: &Provisioner) -> bool {
        self.position_in(record)
            .is_some_and(|index| record.wanted[index].consent == Consent::Given)
    }

    /// Has its change wait for those of `before`.
    pub fn put_after(&self, record: &mut Provisioner, before: Option<&BTreeSet<ProvisionerId>>) {
        if let Some(index) = self.position_in(record)
            && let Change::Commit(new) = &mut record.wanted[index].change
        {
            new.after = before
                .into_iter()
                .flatten()
                .take(MOST_AFTER)
                .cloned()
                .collect();
        }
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
