//! A stage's place in queues follows from its record, so the two are written together and cannot disagree.

use std::collections::BTreeSet;

use plangate_base::{StageKey, Time};
use plangate_spec::placement::RunnerKind;

use super::{Stage, StageStatus};
use crate::{
    job::JobState,
    queue::{Queue, Resource},
};

impl Stage {
    pub(crate) fn enqueue(&mut self, now: Time) {
        if self.status == StageStatus::Pending
            && self.failure.is_none()
            && !self.steps.iter().all(|step| step.is_waived())
        {
            self.status = StageStatus::Queued { since: now };
        }
    }

    fn slots(&self) -> Resource {
        match self.job().map(|job| &job.placement.runner_kind) {
            Some(RunnerKind::Pool(name)) => Resource::Pool(name.clone()),
            _ if self.is_drift_check => Resource::Checks,
            Some(RunnerKind::CodeBuild) => Resource::Builds,
            _ => Resource::Runners,
        }
    }

    /// The queues that the stage belongs in.
    pub fn resources(&self) -> BTreeSet<Resource> {
        if !matches!(
            self.status,
            StageStatus::Queued { .. } | StageStatus::Running
        ) {
            return BTreeSet::new();
        }
        let locks = self
            .steps
            .iter()
            .filter(|_| !self.preview)
            .filter_map(|step| step.provisioner.clone())
            .map(Resource::Provisioner);
        let slot = self
            .job()
            .filter(|job| {
                if job.placement.runner_kind.pool().is_some() {
                    job.is_unclaimed()
                } else {
                    job.is_live()
                }
            })
            .map(|_| self.slots());
        locks.chain(slot).collect()
    }

    /// The queues to read after a change from `before`: those to join or leave, and those it waits in.
    pub(crate) fn queues_to_update(&self, before: &Stage) -> BTreeSet<Resource> {
        let (had, wants) = (before.resources(), self.resources());
        let mut resources: BTreeSet<Resource> = had.symmetric_difference(&wants).cloned().collect();
        if matches!(self.status, StageStatus::Queued { .. }) {
            resources.extend(wants);
        } else if self.job().is_some_and(|job| job.state == JobState::Queued) {
            resources.insert(self.slots());
        }
        resources
    }

    /// Joins and leaves `queues`, which are those of [`Self::queues_to_update`], and goes ahead if it
    /// holds what it waits for. Returns the stages that its leaving let in.
    pub(crate) fn update_queues(&mut self, queues: &mut [Queue], now: Time) -> Vec<StageKey> {
        let (key, wants, slots) = (self.key.clone(), self.resources(), self.slots());
        let full = queues
            .iter()
            .filter(|queue| wants.contains(&queue.resource))
            .find_map(|queue| queue.admits(&key).err());
        let mut admitted = Vec::new();
        for queue in queues.iter_mut() {
            if !wants.contains(&queue.resource) {
                admitted.extend(queue.leave(&key));
            } else if full.is_none() {
                queue.join(&key, now);
            }
        }
        let holds = |resource: &Resource| {
            queues
                .iter()
                .any(|queue| queue.resource == *resource && queue.holds(&key))
        };
        if let Some(failure) = full {
            self.stop(&failure);
        } else if matches!(self.status, StageStatus::Queued { .. }) {
            if self.failure.is_none() && wants.iter().all(holds) {
                self.status = StageStatus::Running;
            }
        } else if let Some(step) = self.current_mut().filter(|_| holds(&slots)) {
            step.admit_job(now);
        }
        admitted
    }
}
