//! Cancelling a run, and making way for one that supersedes others.

use anyhow::Result;
use plangate_base::{Code, Failure, RunId, StageKey};
use plangate_run::{
    queue::Queue,
    run::Run,
    stage::{Channel, Stage, StageStatus, Submission},
};
use plangate_spec::ticket::Verdict;

use super::{control::Control, stages::Context};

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

    /// Clears the way for a queued `stage`, as far as its run or its pipeline asks for that. A run that is at work is left to finish, or to come to a wait.
    pub async fn supersede(&self, stage: &Stage) -> Result<()> {
        if !matches!(stage.status, StageStatus::Queued { .. }) || stage.stopped {
            return Ok(());
        }
        let (run, spec) = tokio::try_join!(self.run(&stage.key.run), self.spec(&stage.key.run))?;
        if !run.intent.supersedes() && !spec.approvals().any(|approval| approval.supersede) {
            return Ok(());
        }
        for resource in stage.resources() {
            let queue = self.records.get_or(Queue::new(resource)).await?;
            let mut ahead: Vec<&StageKey> =
                queue.ahead_of(&stage.key).filter(|ahead| ahead.run != run.id).collect();
            if !run.intent.supersedes() {
                // Only the holder can be awaiting approval.
                ahead.truncate(1);
            }
            // From the back, so that none is let in only to be stopped.
            while let Some(other) = ahead.pop() {
                self.displace(other, &run).await?;
            }
        }
        Ok(())
    }

    async fn displace(&self, other: &StageKey, run: &Run) -> Result<()> {
        let by = format!("run {}", run.id);
        if run.intent.supersedes() {
            let reason = Failure::new(
                Code::Cancelled,
                format!("superseded by {by}"),
                format!("`plangate show {}` follows that one", run.id),
            );
            let (stopped, _) =
                self.update(other, |other, _| other.only_waits().then(|| other.stop(&reason))).await?;
            return if stopped.is_some() { self.cancel(&other.run, &reason).await.map(drop) } else { Ok(()) };
        }
        let reject = |other: &mut Stage, context: &Context<'_>| {
            let older = context.run.pipeline == run.pipeline && context.run.id < run.id;
            let (step, _) =
                other.awaited(context.spec).filter(|(_, approval)| approval.supersede && older)?;
            other
                .decide(
                    &Submission::unsigned(
                        step,
                        Verdict::Reject,
                        Channel::Automatic,
                        &format!("the newer {by}"),
                        context.now,
                    ),
                    context.spec,
                    &context.run.started_by(),
                )
                .ok()
        };
        self.update(other, reject).await.map(drop)
    }
}
