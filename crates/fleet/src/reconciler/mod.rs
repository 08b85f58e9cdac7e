//! Decides which runs one pipeline should have, by comparing what is wanted for its provisioners with what is under way.
//!
//! No event decides anything. A scan, an ended run, a release and a timer only have this asked again. Each version of
//! what is wanted is tried once.

mod obstacles;
mod reasons;
mod runs;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, RunId, StageId, Time};
use plangate_pipeline::{project::Project, triggers::Triggers};
use plangate_run::records::{outbox::MessageKind, scan::ScanReason};
use plangate_spec::{RunSpec, Shape};

use self::obstacles::{Obstacle, Obstacles, open_stages};
use crate::{
    branch::BranchState,
    provisioner::{
        Provisioner,
        baseline::BaselineStatus,
        wanted::{Attempt, AttemptOutcome, Wanted},
    },
};

pub use self::{obstacles::provisioners_in, runs::TriggeredRun};

/// By provisioner, what the pipeline wants for it.
pub type AllWanted = BTreeMap<ProvisionerId, Vec<Wanted>>;

pub struct Facts<'a> {
    pub project: &'a Project,
    pub team: Option<&'a str>,
    pub triggers: &'a Triggers,
    /// What the pipeline runs with its variables' defaults.
    pub spec: &'a RunSpec,
    pub records: &'a BTreeMap<ProvisionerId, Provisioner>,
    /// The provisioners of other pipelines that any of them comes after, and those that any is renamed from.
    pub upstream: &'a BTreeMap<ProvisionerId, Provisioner>,
    /// Those that it follows, by their names.
    pub branches: &'a BTreeMap<String, BranchState>,
    /// The runs of the records' attempts, and all others of its triggers that are under way. One that is not here was never started.
    pub runs: &'a BTreeMap<RunId, TriggeredRun>,
    /// The runs of all pipelines that are under way.
    pub active: &'a BTreeSet<RunId>,
    /// For the run that may be started.
    pub next_run: &'a RunId,
    pub now: Time,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// To be written before the run is started.
    pub wanted: AllWanted,
    pub start: Option<Start>,
    /// The runs that are to give way, each with what it gives way to.
    pub supersede: BTreeMap<RunId, String>,
    pub messages: Vec<MessageKind>,
    /// When a freeze ends that something waits for.
    pub look_again: Option<Time>,
}

#[derive(Debug)]
pub struct Start {
    /// `None` is all.
    pub stages: Option<BTreeSet<StageId>>,
    /// The newest change among those that it is started for.
    pub cause: Wanted,
}

pub fn reconcile(facts: &Facts<'_>) -> Decision {
    let mut decision = Decision {
        wanted: facts
            .records
            .iter()
            .map(|(id, record)| (id.clone(), facts.with_outcomes(record)))
            .collect(),
        messages: facts.scans_owed(),
        ..Decision::default()
    };
    let having = |test: &dyn Fn(&Wanted) -> bool| -> BTreeSet<ProvisionerId> {
        let found = decision
            .wanted
            .iter()
            .filter(|(_, all)| all.iter().any(test));
        found.map(|(id, _)| id.clone()).collect()
    };
    let due = having(&|wanted| facts.is_due(wanted));
    let pushed = having(&|wanted| facts.is_due(wanted) && wanted.commit().is_some());
    let not_reached = having(&|wanted| wanted.outcome() == Some(AttemptOutcome::NotReached));

    let mut obstacles: Obstacles = (facts.records.iter())
        .filter_map(|(id, record)| {
            Some((
                id.clone(),
                facts.obstacle(record, &decision.wanted[id], !pushed.is_empty())?,
            ))
        })
        .collect();
    decision.supersede = facts.runs_in_the_way(&decision.wanted, &pushed, &obstacles);
    for (run, provisioners) in facts.under_way() {
        for id in provisioners {
            obstacles
                .entry(id.clone())
                .or_insert(Obstacle::Running(run.clone()));
        }
    }

    let mut affected = &due | &not_reached;
    // A change goes no further in its rollout until it has been tested, whichever run applied it.
    let untested = facts
        .records
        .values()
        .filter(|record| record.untested_by.is_some());
    affected.extend(untested.map(|record| record.id.clone()));
    let (stages, stopped) = open_stages(facts.spec, &affected, &obstacles);
    let reached = provisioners_in(facts.spec, &stages);
    let started_for = reached
        .iter()
        .filter_map(|id| decision.wanted.get(id))
        .flatten();
    let cause = started_for
        .filter(|wanted| facts.is_due(wanted))
        .max_by_key(|wanted| (wanted.commit().is_some(), wanted.since));
    if let Some(cause) = cause.cloned() {
        // Where stages are written, any of them may be what takes a new output up.
        let is_whole = cause.commit().is_none()
            && matches!(facts.spec.shape, Shape::Written | Shape::InOrder)
            && obstacles.is_empty();
        for (_, all) in decision
            .wanted
            .iter_mut()
            .filter(|(id, _)| is_whole || reached.contains(id))
        {
            all.iter_mut()
                .for_each(|wanted| wanted.attempt = Some(facts.attempt(wanted)));
        }
        decision.start = Some(Start {
            stages: (!is_whole).then_some(stages),
            cause,
        });
    }
    facts.explain(&mut decision, &obstacles, &stopped);
    decision
}

impl Facts<'_> {
    /// Its pipeline may have lost its trigger since it was pushed.
    fn is_due(&self, wanted: &Wanted) -> bool {
        wanted.is_due() && (wanted.commit().is_none() || self.triggers.push.is_some())
    }

    fn attempt(&self, wanted: &Wanted) -> Attempt {
        Attempt {
            run: self.next_run.clone(),
            commit: wanted
                .branch()
                .and_then(|name| self.branches[name].head.clone()),
            is_outdated: false,
            outcome: None,
        }
    }

    /// What the pipeline still wants for a provisioner, with how its attempts have ended.
    fn with_outcomes(&self, record: &Provisioner) -> Vec<Wanted> {
        let is_followed = |wanted: &&Wanted| {
            wanted
                .branch()
                .is_none_or(|name| self.branches.contains_key(name))
        };
        let mut all: Vec<Wanted> = record
            .wanted_by(&self.spec.pipeline)
            .filter(is_followed)
            .cloned()
            .collect();
        for wanted in &mut all {
            wanted.attempt = wanted
                .attempt
                .take()
                .and_then(|attempt| self.with_outcome(&record.id, attempt));
        }
        all
    }

    /// `None` if it does not count as a try.
    fn with_outcome(&self, id: &ProvisionerId, attempt: Attempt) -> Option<Attempt> {
        if attempt.outcome.is_some() {
            return Some(attempt);
        }
        let TriggeredRun::Ended {
            was_put_off,
            outcomes,
            ..
        } = self.runs.get(&attempt.run)?
        else {
            return Some(attempt);
        };
        let outcome = outcomes
            .get(id)
            .copied()
            .unwrap_or(AttemptOutcome::NotReached);
        let counts = outcome == AttemptOutcome::Stopped || !was_put_off;
        counts.then_some(Attempt {
            outcome: Some(outcome),
            ..attempt
        })
    }

    fn under_way(&self) -> impl Iterator<Item = (&RunId, &BTreeSet<ProvisionerId>)> {
        self.runs.iter().filter_map(|(id, run)| match run {
            TriggeredRun::UnderWay { provisioners, .. } => Some((id, provisioners)),
            TriggeredRun::Ended { .. } => None,
        })
    }

    /// A run gives way if a push has changed any of its provisioners, or if it alone keeps a push from running.
    fn runs_in_the_way(
        &self,
        wanted: &AllWanted,
        pushed: &BTreeSet<ProvisionerId>,
        obstacles: &Obstacles,
    ) -> BTreeMap<RunId, String> {
        let reachable = |obstacles: &Obstacles| {
            &provisioners_in(self.spec, &open_stages(self.spec, pushed, obstacles).0) & pushed
        };
        let without_runs = reachable(obstacles);
        let mut found = BTreeMap::new();
        for (run_id, run) in self.runs {
            let TriggeredRun::UnderWay {
                provisioners,
                is_superseded: false,
            } = run
            else {
                continue;
            };
            let mut with_it = obstacles.clone();
            with_it.extend(
                provisioners
                    .iter()
                    .map(|id| (id.clone(), Obstacle::Running(run_id.clone()))),
            );
            let blocked = &without_runs - &reachable(&with_it);
            let overtakes = |id: &ProvisionerId, wanted: &Wanted| {
                let is_outdated = wanted
                    .attempt
                    .as_ref()
                    .is_some_and(|attempt| attempt.is_outdated && attempt.run == *run_id);
                is_outdated
                    || self.is_due(wanted) && (provisioners.contains(id) || blocked.contains(id))
            };
            let mut all = wanted
                .iter()
                .flat_map(|(id, all)| all.iter().map(move |wanted| (id, wanted)));
            if let Some((id, newer)) =
                all.find(|(id, wanted)| wanted.commit().is_some() && overtakes(id, wanted))
            {
                let to = match newer.commit().filter(|_| newer.is_due()) {
                    Some(new) => format!("the push of {}", new.commit),
                    None => format!("a person's change to `{id}`"),
                };
                found.insert(run_id.clone(), to);
            }
        }
        found
    }

    /// For the branches that have not been compared with what an apply or a person has made of a provisioner since.
    fn scans_owed(&self) -> Vec<MessageKind> {
        let is_unscanned = |branch: &&BranchState| {
            self.records.values().any(|record| {
                let written = self
                    .spec
                    .provisioners
                    .get(&record.id)
                    .and_then(|settings| settings.written);
                let is_at_head = record
                    .baseline
                    .as_ref()
                    .zip(branch.head.as_ref())
                    .is_some_and(|(baseline, head)| {
                        baseline.status == BaselineStatus::Applied
                            && baseline.has_commit(head)
                            && baseline.is_as_written(written)
                    });
                let is_wanted = record
                    .position_of(&self.spec.pipeline, Some(&branch.name))
                    .is_some();
                record.baseline_changed_at > branch.scanned_at && (is_wanted || !is_at_head)
            })
        };
        self.branches
            .values()
            .filter(is_unscanned)
            .map(|branch| branch.scan(ScanReason::Refresh))
            .collect()
    }
}
