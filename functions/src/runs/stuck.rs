//! Reads a run's execution history, to say which of its tasks keep failing.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_run::{
    machine::{
        stage::Stage,
        stuck::{self, Stuck},
    },
    records::run::Run,
};

use crate::control::Control;

impl Control {
    /// Empty also if the history cannot be read: that must not keep anyone from seeing the run.
    pub async fn stuck(&self, run: &Run, stages: &[Stage]) -> Vec<Stuck> {
        if !stuck::may_be_stuck(run, stages, self.now()) {
            return Vec::new();
        }
        let parts: BTreeSet<usize> = (stages.iter())
            .filter_map(|stage| Some(run.line(&stage.key.stage)?.part))
            .collect();
        let mut found = Vec::new();
        for part in run
            .parts_under_way()
            .into_iter()
            .filter(|part| parts.contains(part))
        {
            let execution = self.execution_arn(run, part);
            match self.ports.machines.latest_task_events(&execution).await {
                Ok(events) => found.extend(stuck::find(&events, self.now())),
                Err(error) => tracing::warn!("reading the history of run {}: {error:#}", run.id),
            }
        }
        found
    }

    /// The same for all its stages.
    pub async fn stuck_anywhere(&self, run: &Run) -> Result<Vec<Stuck>> {
        if run.ended_at.is_some() {
            return Ok(Vec::new());
        }
        let spec = self.spec(&run.id).await?;
        let stages = self.stages.all(&run.id, &spec).await?;
        Ok(self.stuck(run, &stages).await)
    }
}
