//! Cancelling a run, and making way for one that supersedes others.

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, RunId, StageKey};
use plangate_fleet::provisioner::expiry::EXPIRY;
use plangate_run::{
    machine::{
        event::{Event, RunEvent, StageEvent},
        stage::{Stage, StageStatus},
        transition::Reply,
    },
    records::{
        audit::AuditEntry,
        drift::SCHEDULE,
        intent::Intent,
        queue::{Queue, Resource},
        run::Run,
    },
};
use plangate_spec::RunSpec;

use crate::control::Control;

impl Control {
    /// Returns whether the run had anything left to stop.
    pub async fn cancel(&self, id: &RunId, reason: &Failure) -> Result<bool> {
        let committed = self
            .handle(Event::Run(id.clone(), RunEvent::Cancelled(reason.clone())))
            .await?;
        Ok(committed.reply == Reply::Taken)
    }

    /// The same for a person, who then gets the run's end whichever of its tasks keeps failing.
    pub async fn cancel_by_hand(
        &self,
        id: &RunId,
        reason: &Failure,
        entry: AuditEntry,
    ) -> Result<bool> {
        let event = Event::Run(
            id.clone(),
            RunEvent::CancelledByHand(reason.clone(), Box::new(entry)),
        );
        Ok(self.handle(event).await?.reply == Reply::Taken)
    }

    /// Clears the way for a queued `stage`, as far as its run or its pipeline asks for that. A run that is at work is left to finish, or to come to a wait.
    pub async fn supersede(&self, stage: &Stage) -> Result<()> {
        if !matches!(stage.status, StageStatus::Queued { .. }) || stage.stopped {
            return Ok(());
        }
        let (run, spec) = tokio::try_join!(self.run(&stage.key.run), self.spec(&stage.key.run))?;
        self.overtake_holders(stage, &run, &spec).await?;
        if !run.intent.supersedes() && !spec.approvals().any(|approval| approval.supersede) {
            return Ok(());
        }
        for resource in stage.resources() {
            let queue = self.records.get_or(Queue::new(resource)).await?;
            let mut ahead: Vec<&StageKey> = queue
                .ahead_of(&stage.key)
                .filter(|ahead| ahead.run != run.id)
                .collect();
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

    /// Has each run give way that holds a lock which `stage` need not wait for.
    async fn overtake_holders(&self, stage: &Stage, run: &Run, spec: &RunSpec) -> Result<()> {
        for resource in stage.resources() {
            let queue = self.records.get_or(Queue::new(resource)).await?;
            let Some(holder) = queue
                .ahead_of(&stage.key)
                .next()
                .filter(|holder| holder.run != run.id)
            else {
                continue;
            };
            if self.overtakes(run, spec, holder).await? {
                self.give_way(&holder.run, &format!("run {}", run.id))
                    .await?;
            }
        }
        Ok(())
    }

    /// A repair under a hold goes before a run that could not apply anyway, and an apply before an expiry's destroy.
    /// Whatever no timer has started goes before a bake. Of two rollouts that meet, the newer goes on.
    async fn overtakes(&self, run: &Run, spec: &RunSpec, holder: &StageKey) -> Result<bool> {
        if !spec.under_holds.is_empty() {
            return Ok(self.spec(&holder.run).await?.under_holds.is_empty());
        }
        let other = self.load(holder).await?;
        let applies = matches!(run.intent, Intent::Run { .. }) && !run.intent.destroys();
        let is_timed = [SCHEDULE, EXPIRY].contains(&run.starter.as_str());
        let is_older_rollout = !spec.rollout.is_empty() && run.id < other.run.id;
        Ok(applies && other.run.starter == EXPIRY
            || other.stage.is_baking() && !is_timed && !is_older_rollout)
    }

    /// Wakes the apply that waits for the provisioner's hold to end, if one does.
    pub async fn resume(&self, id: &ProvisionerId) -> Result<()> {
        let queue = self
            .records
            .get_or(Queue::new(Resource::Provisioner(id.clone())))
            .await?;
        if let Some(holder) = queue.entries.first() {
            self.tell(&holder.stage, StageEvent::HoldEnded).await?;
        }
        Ok(())
    }

    /// Has a run stop wherever it only plans or waits. An apply that has begun goes on, with the rest of its stage.
    pub async fn give_way(&self, run: &RunId, to: &str) -> Result<()> {
        self.handle(Event::Run(run.clone(), RunEvent::Superseded(to.to_owned())))
            .await
            .map(drop)
    }

    async fn displace(&self, other: &StageKey, run: &Run) -> Result<()> {
        if run.intent.supersedes() {
            let message = format!("superseded by run {}", run.id);
            let reason = Failure::new(
                Code::Cancelled,
                message,
                format!("`plangate show {}` follows that one", run.id),
            );
            if self
                .tell(other, StageEvent::Superseded(reason.clone()))
                .await?
                .0
                == Reply::Taken
            {
                self.cancel(&other.run, &reason).await?;
            }
        } else if self.run(&other.run).await?.pipeline == run.pipeline {
            self.tell(other, StageEvent::NewerRun(run.id.clone()))
                .await?;
        }
        Ok(())
    }
}
