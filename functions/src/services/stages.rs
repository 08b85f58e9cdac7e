//! The one way that a stage changes: its record, its run's and its queues in one
//! commit, and only then the answers to task tokens.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use futures::future::try_join_all;
use plangate_base::{RunId, StageKey, Time};
use plangate_run::{
    audit::AuditEntry,
    notice::Notice,
    outbox::{Message, Work},
    queue::Queue,
    run::Run,
    stage::{MachineState, Stage, Submission, Task},
};
use plangate_runner::now;
use plangate_spec::{RunSpec, StageSpec, ticket::Verdict};
use plangate_store::{
    Attempts, Stored,
    schema::{Collection, Key},
};
use serde_json::json;

use super::{control::Control, outbox};

/// What a rule may look at besides the stage.
pub struct Context<'a> {
    pub run: &'a Run,
    pub spec: &'a StageSpec,
    pub now: Time,
}

pub struct Loaded {
    pub run: Stored<Run>,
    pub stage: Stored<Stage>,
    pub spec: StageSpec,
}

impl Control {
    /// A stage has no record until something happens to it.
    pub async fn load(&self, key: &StageKey) -> Result<Loaded> {
        let (run, stage) = tokio::try_join!(self.run(&key.run), self.records.get(Key::stage(key)))?;
        let run_spec = self.spec(&key.run).await?;
        let spec = run_spec
            .stage(&key.stage)
            .with_context(|| format!("run {} has no stage {}", key.run, key.stage))?
            .clone();
        Ok(Loaded { stage: stage.unwrap_or_else(|| Stored::new(Stage::new(&key.run, &spec))), run, spec })
    }

    /// Every stage of a run, in the spec's order.
    pub async fn stages(&self, run: &RunId, spec: &RunSpec) -> Result<Vec<Stage>> {
        let stored = self.records.all::<Stage>(Collection::stages(run)).await?;
        let mut stored: BTreeMap<_, _> =
            stored.into_iter().map(|stage| (stage.key.stage.clone(), stage)).collect();
        Ok(spec
            .stages()
            .map(|stage| stored.remove(&stage.id).unwrap_or_else(|| Stage::new(run, stage)))
            .collect())
    }

    /// Applies `rule` to the stage, as often as it takes to commit.
    pub async fn update<T>(
        &self,
        key: &StageKey,
        rule: impl Fn(&mut Stage, &Context<'_>) -> T,
    ) -> Result<(T, Stage)> {
        let (result, stage, mut admitted) = self.commit(key, rule).await?;
        while let Some(waiter) = admitted.pop() {
            match self.commit(&waiter, |_, _| ()).await {
                Ok(((), _, more)) => admitted.extend(more),
                Err(error) => tracing::warn!("leaving {waiter:?} for the sweeper to wake: {error:#}"),
            }
        }
        Ok((result, stage))
    }

    /// Brings the stage up to date with its run, its queues and the clock, and wakes the machine if it should move.
    pub async fn reconcile(&self, key: &StageKey) -> Result<()> {
        self.update(key, |_, _| ()).await.map(drop)
    }

    /// Applies `rule` and keeps the task's token, if the task is the one that the stage expects.
    pub async fn serve<T>(
        &self,
        task: &Task,
        states: &[MachineState],
        rule: impl Fn(&mut Stage, &Context<'_>) -> T,
    ) -> Result<(Option<T>, Stage)> {
        let (result, stage) = self
            .update(&task.stage, |stage, context| {
                stage.expects(task, states).then(|| {
                    stage.park(task);
                    rule(stage, context)
                })
            })
            .await?;
        if result.is_none() {
            // If anything waits on this token, it will ask what to do and be told.
            self.answer(task.token.as_slice()).await;
        }
        Ok((result, stage))
    }

    async fn commit<T>(
        &self,
        key: &StageKey,
        rule: impl Fn(&mut Stage, &Context<'_>) -> T,
    ) -> Result<(T, Stage, Vec<StageKey>)> {
        let mut attempts = Attempts::default();
        loop {
            let Loaded { mut run, mut stage, spec, .. } = self.load(key).await?;
            let (before, now) = (Stage::clone(&stage), now());
            if let Some(reason) = &run.stop {
                stage.stop(reason);
            }
            let result = rule(&mut stage, &Context { run: &run, spec: &spec, now });

            let blanks = stage.queues_to_update(&before).into_iter().map(Queue::new);
            let mut stored = try_join_all(blanks.map(|blank| self.records.get_or(blank))).await?;
            let mut queues: Vec<&mut Queue> = stored.iter_mut().map(|queue| &mut **queue).collect();
            queues.iter_mut().for_each(|queue| queue.resize(self.settings.slots));
            let admitted = stage.update_queues(&mut queues, now);
            run.note(&stage);

            let asked = Notice::approval(&run, &spec, &stage, &before)
                .map(|notice| Message::new("approval", now, Work::Announce(notice)));
            let messages: Vec<Message> = run.news(now).into_iter().chain(asked).collect();
            let mut writes = vec![stage.write()?, run.write()?];
            writes.extend(outbox::writes(messages.clone())?);
            writes.extend(stored.iter().map(Stored::write).collect::<Result<Vec<_>>>()?);
            for (step, approval, decision) in stage.decisions_since(&before) {
                let action = if decision.verdict == Verdict::Approve { "approve" } else { "reject" };
                let detail = json!({"stage": key.stage, "step": step, "digest": approval.digest(), "comment": decision.comment});
                writes
                    .push(Stored::new(AuditEntry::new(now, &decision.by, action, &key.run, detail)).write()?);
            }
            if self.records.commit(writes, &mut attempts).await? {
                self.answer(stage.wake(plangate_runner::now())).await;
                if !messages.is_empty() {
                    self.call_dispatcher().await;
                }
                return Ok((result, stage.into_inner(), admitted));
            }
        }
    }

    /// An answer carries nothing, and one that is lost is sent again by the sweeper.
    async fn answer(&self, tokens: &[String]) {
        for token in tokens {
            let Err(error) = self.machines.send_task_success().task_token(token).output("{}").send().await
            else {
                continue;
            };
            if !error
                .as_service_error()
                .is_some_and(|error| error.is_task_timed_out() || error.is_task_does_not_exist())
            {
                tracing::warn!("answering a task: {:#}", anyhow::Error::from(error));
            }
        }
    }
}

impl Control {
    pub async fn decide(&self, stage: &StageKey, submission: &Submission) -> Result<()> {
        Ok(self
            .update(stage, |stage, context| stage.decide(submission, context.spec, &context.run.started_by()))
            .await?
            .0?)
    }
}
