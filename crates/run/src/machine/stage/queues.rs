//! A stage's place in the queues of its locks follows from its record, so the two are written together and cannot disagree.

use std::collections::BTreeSet;

use plangate_base::{StageKey, Time};

use super::{Stage, StageStatus};
use crate::records::{
    queue::{Queue, Resource},
    run::{Run, Turn},
};

impl Stage {
    pub(crate) fn enqueue(&mut self, run: &Run, now: Time) {
        if self.status == StageStatus::Pending
            && run.turn(&self.key.stage) == Turn::Go
            && self.failure.is_none()
            && !self.steps.iter().all(|step| step.is_waived())
        {
            self.status = StageStatus::Queued { since: now };
        }
    }

    /// The queues that the stage belongs in.
    pub fn resources(&self) -> BTreeSet<Resource> {
        let is_under_way = matches!(
            self.status,
            StageStatus::Queued { .. } | StageStatus::Running
        );
        self.steps
            .iter()
            .filter(|_| is_under_way && !self.preview)
            .filter_map(|step| step.provisioner.clone())
            .map(Resource::Provisioner)
            .collect()
    }

    /// The queues to read after a change from `before`: those to join or leave, and those it waits in.
    pub(crate) fn queues_to_update(&self, before: &Stage) -> BTreeSet<Resource> {
        let (had, wants) = (before.resources(), self.resources());
        let mut resources: BTreeSet<Resource> = had.symmetric_difference(&wants).cloned().collect();
        if matches!(self.status, StageStatus::Queued { .. }) {
            resources.extend(wants);
        }
        resources
    }

    /// Joins and leaves `queues`, which are those of [`Self::queues_to_update`], and goes ahead if it
    /// holds what it waits for. Returns the stages that its leaving let in.
    pub(crate) fn update_queues(
        &mut self,
        queues: &mut [Queue],
        is_urgent: bool,
        now: Time,
    ) -> Vec<StageKey> {
        let (key, wants) = (self.key.clone(), self.resources());
        let full = queues
            .iter()
            .filter(|queue| wants.contains(&queue.resource))
            .find_map(|queue| queue.admits(&key).err());
        let mut admitted = Vec::new();
        for queue in queues.iter_mut() {
            if !wants.contains(&queue.resource) {
                admitted.extend(queue.leave(&key));
            } else if full.is_none() {
                queue.join(&key, is_urgent, now);
            }
        }
        let holds = |resource: &Resource| {
            queues
                .iter()
                .any(|queue| queue.resource == *resource && queue.holds(&key))
        };
        if let Some(failure) = full {
            self.stop(&failure);
        } else if matches!(self.status, StageStatus::Queued { .. })
            && self.failure.is_none()
            && wants.iter().all(holds)
        {
            self.status = StageStatus::Running;
        }
        admitted
    }
}
