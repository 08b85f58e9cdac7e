//! What keeps a provisioner from being run now.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, RunId, Span, StageId, Time};
use plangate_spec::{RunSpec, StageSpec};

use super::Facts;
use crate::{
    commands::renames,
    provisioner::{
        Provisioner,
        baseline::BaselineStatus,
        wanted::{AttemptOutcome, Consent, Wanted},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Obstacle {
    /// A hold or a freeze, in its own words, and when it ends by itself.
    Closed(String, Option<Time>),
    /// It was rolled back or destroyed, and its branch has nothing new for it.
    Undone {
        after_failure: bool,
    },
    /// Its own change has been tried, or has not been asked for.
    Declined,
    InvalidFile,
    /// Of another pipeline.
    Upstream(ProvisionerId),
    Running(RunId),
}

pub(super) type Obstacles = BTreeMap<ProvisionerId, Obstacle>;

impl Obstacle {
    /// It follows the name of what is wanted for `id`.
    pub fn in_words(&self, id: &ProvisionerId) -> String {
        match self {
            Self::Closed(words, _) => format!("waits, since {words}"),
            Self::Undone { .. } | Self::Declined => {
                format!("waits for `plangate release {id}`, or for a run")
            }
            Self::InvalidFile => "waits for its pipeline's file to be valid".to_owned(),
            Self::Upstream(other) => format!("waits for `{other}` of another pipeline"),
            Self::Running(run) => format!("waits for run {} to end", run.short()),
        }
    }

    /// Whether it keeps the stages after a provisioner from running, even if nothing is wanted for that one.
    fn stops_later_stages(&self) -> bool {
        !matches!(
            self,
            Self::Closed(..)
                | Self::Undone {
                    after_failure: false
                }
        )
    }
}

impl Facts<'_> {
    /// `is_for_push` if a push has asked for anything in the pipeline. No stage may then pass one that is behind.
    pub(super) fn obstacle(
        &self,
        record: &Provisioner,
        wanted: &[Wanted],
        is_for_push: bool,
    ) -> Option<Obstacle> {
        if let Err(failure) = record.check_open(self.project, self.spec, self.now) {
            let frozen = self.project.frozen(&record.id, &BTreeSet::new(), self.now);
            return Some(Obstacle::Closed(
                failure.message,
                frozen.map(|frozen| frozen.until),
            ));
        }
        let earlier = (self.spec.provisioners.get(&record.id).into_iter())
            .flat_map(|settings| settings.earlier_names())
            .filter_map(|id| self.upstream.get(id));
        if let Ok(Some(old)) = renames::predecessor(self.spec, record, earlier)
            && let Err(failure) = old.check_open(self.project, self.spec, self.now)
        {
            let thaw = self
                .project
                .frozen(&old.id, &BTreeSet::new(), self.now)
                .map(|frozen| frozen.until);
            // A release tells only the old name's own pipeline.
            let is_foreign = old
                .owner
                .as_ref()
                .is_some_and(|owner| owner.pipeline != self.spec.pipeline);
            let look_again = is_foreign.then(|| self.now + Span::minutes(5));
            return Some(Obstacle::Closed(failure.message, thaw.or(look_again)));
        }
        let is_due = wanted.iter().any(|wanted| self.is_due(wanted));
        let commits = || wanted.iter().filter(|wanted| wanted.commit().is_some());
        let is_declined = |wanted: &Wanted| match wanted.consent {
            _ if self.triggers.push.is_none() => false,
            Consent::ByHand => true,
            Consent::AtNextPush => is_for_push && !is_due,
            Consent::Given => false,
        };
        let has_failed = wanted
            .iter()
            .any(|wanted| wanted.outcome() == Some(AttemptOutcome::Stopped));
        if commits().any(is_declined) || has_failed && !is_due {
            return Some(Obstacle::Declined);
        }
        let is_asked = commits().any(|wanted| {
            wanted.consent == Consent::Given && wanted.outcome() != Some(AttemptOutcome::Stopped)
        });
        if let Some(baseline) = record
            .baseline
            .as_ref()
            .filter(|baseline| baseline.is_undone() && !is_asked)
        {
            return Some(Obstacle::Undone {
                after_failure: baseline.status == BaselineStatus::UndoneOnFailure,
            });
        }
        for new in commits()
            .filter(|wanted| wanted.consent == Consent::Given)
            .filter_map(Wanted::commit)
        {
            if self.branches[&new.branch]
                .invalid
                .contains(&self.spec.pipeline)
            {
                return Some(Obstacle::InvalidFile);
            }
            let mut before = new.after.iter().filter_map(|id| self.upstream.get(id));
            if let Some(other) = before.find(|other| self.is_unfinished(other, &new.branch)) {
                return Some(Obstacle::Upstream(other.id.clone()));
            }
        }
        None
    }

    /// Whether a provisioner of another pipeline has yet to get its change, and to pass the steps that follow it.
    fn is_unfinished(&self, record: &Provisioner, branch: &str) -> bool {
        let is_owed = |wanted: &Wanted| {
            wanted.branch() == Some(branch) && wanted.outcome() != Some(AttemptOutcome::NotApplied)
        };
        let last_run = record
            .baseline
            .as_ref()
            .and_then(|baseline| baseline.run.as_ref());
        record.wanted.iter().any(is_owed)
            || record.untested_by.is_some()
            || last_run.is_some_and(|run| self.active.contains(run))
            || record.history.open_failure().is_some()
            || record.history.open_half_apply().is_some()
            || record
                .baseline
                .as_ref()
                .is_some_and(|baseline| baseline.status == BaselineStatus::UndoneOnFailure)
    }
}

/// The stages that a run for the `affected` can have, and the provisioners that keep it from having others.
pub(super) fn open_stages(
    spec: &RunSpec,
    affected: &BTreeSet<ProvisionerId>,
    obstacles: &Obstacles,
) -> (BTreeSet<StageId>, BTreeSet<ProvisionerId>) {
    let stops = |(id, obstacle): &(&ProvisionerId, &Obstacle)| {
        affected.contains(*id) || obstacle.stops_later_stages()
    };
    let mut stopped: BTreeSet<ProvisionerId> = obstacles
        .iter()
        .filter(stops)
        .map(|(id, _)| id.clone())
        .collect();
    // A stage may be called for by something else in it, and must not change what is held or was undone.
    let in_the_way = provisioners_in(spec, &spec.stages_for(affected, &stopped));
    stopped.extend(
        in_the_way
            .into_iter()
            .filter(|id| obstacles.contains_key(id)),
    );
    (spec.stages_for(affected, &stopped), stopped)
}

pub fn provisioners_in(spec: &RunSpec, stages: &BTreeSet<StageId>) -> BTreeSet<ProvisionerId> {
    let stages = spec.stages().filter(|stage| stages.contains(&stage.id));
    stages.flat_map(StageSpec::provisioners).cloned().collect()
}

/// For each provisioner whose stage cannot run, one of the `stopped` that is in that stage or comes before it.
pub(super) fn blockers<'a>(
    spec: &'a RunSpec,
    stopped: &BTreeSet<ProvisionerId>,
) -> BTreeMap<&'a ProvisionerId, &'a ProvisionerId> {
    let of_stages = spec.blockers(stopped);
    let mut of_provisioners = BTreeMap::new();
    for stage in spec.stages() {
        if let Some(blocker) = of_stages.get(&stage.id) {
            of_provisioners.extend(stage.provisioners().map(|id| (id, *blocker)));
        }
    }
    of_provisioners
}
