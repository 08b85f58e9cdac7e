//! Cancelling a run, and making way for one that supersedes others.

use anyhow::Result;
use plangate_model::{
    Code, Failure, RunId, StageKey,
    queue::Queue,
    stage::{Stage, StageStatus},
};

use crate::control::Control;

impl Control {
    /// Returns whether the run had anything left to stop. Each stage takes the reason from the run, here or at the next sweep.
    pub async fn cancel(&self, id: &RunId, reason: &Failure) -> Result<bool> {
        let (run, open) =
            self.records.change(self.run(id).await?.into_inner(), |run| Ok(run.cancel(reason))).await?;
        for stage in run.active() {
            self.reconcile(&StageKey { run: id.clone(), stage: stage.clone() }).await?;
        }
        Ok(open)
    }

    /// Cancels the runs that only wait ahead of `stage`. One that is at work is left to finish, or to come to a wait.
    pub async fn supersede(&self, stage: &Stage) -> Result<()> {
        if !matches!(stage.status, StageStatus::Queued { .. }) || stage.stopped {
            return Ok(());
        }
        let run = &stage.key.run;
        let reason = Failure::new(
            Code::Cancelled,
            format!("superseded by run {run}"),
            format!("`plangate show {run}` follows that one"),
        );
        for resource in stage.resources() {
            let queue = self.records.get_or(Queue::new(resource)).await?;
            // From the back, so that none is let in only to be cancelled.
            for ahead in queue.ahead_of(&stage.key).rev().filter(|ahead| ahead.run != *run) {
                let (stopped, _) =
                    self.update(ahead, |other, _| other.only_waits().then(|| other.stop(&reason))).await?;
                if stopped.is_some() {
                    self.cancel(&ahead.run, &reason).await?;
                }
            }
        }
        Ok(())
    }
}
