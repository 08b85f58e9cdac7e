//! Writes a job, once, and launches runners for it until one claims it.

use anyhow::{Context, Result};
use aws_sdk_lambda::{error::ProvideErrorMetadata, primitives::Blob, types::InvocationType};
use plangate_model::{
    Failure, ProvisionerId, Secret, StepKey,
    broker::Launch,
    job::{Grant, Job, Powers, Purpose, Shortage},
    layout,
    run::Run,
    sealed::{Protects, Scope},
    stage::{Stage, State, Task},
    venue::Venue,
};

use serde::Serialize;

use crate::{
    control::Control,
    runner::Event,
    settings::function,
    stages::{self, Loaded},
};

pub fn random_hex() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Splits an error that fails the step from one that is worth another try.
pub fn refusal<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

/// What came of asking AWS for a runner.
pub enum Outcome {
    Started { build: Option<String> },
    Waits(Shortage),
}

/// Turns an error that says "not now" into a wait.
pub fn shortage<E: ProvideErrorMetadata>(error: E) -> Result<Outcome, E> {
    error.code().and_then(Shortage::behind).map(Outcome::Waits).ok_or(error)
}

impl Control {
    /// Seals `order` under a new data key, and grants it with `powers`.
    pub async fn grant(
        &self,
        step: StepKey,
        provisioner: Option<ProvisionerId>,
        order: &impl Serialize,
        powers: Powers,
    ) -> Result<Grant> {
        let stem = format!("{}order", layout::step(&step));
        let (data_key, key) =
            self.keys.generate(Scope { protects: Protects::Job, step, provisioner }).await?;
        let order = self.seal(&stem, &data_key, key.clone(), order).await?;
        Ok(Grant {
            order,
            input: None,
            upload: None,
            more_uploads: Default::default(),
            reads_exports: false,
            key,
            powers,
            apply_powers: Powers::default(),
        })
    }

    /// `prepare` makes the job of the step in progress, and is called only if it has none.
    pub async fn launch(
        &self,
        task: &Task,
        state: State,
        prepare: impl AsyncFnOnce(&Loaded) -> Result<Job>,
    ) -> Result<()> {
        let loaded = self.load(&task.stage).await?;
        if loaded.stage.expects(task, &[state]) && loaded.stage.needs_job() {
            let mut prepared = refusal(prepare(&loaded).await)?;
            if let Ok(job) = &mut prepared
                && !self.settings.tenant_isolation
            {
                job.site = job.site.clone().without_lambda();
            }
            self.update(&task.stage, |stage, _| match &prepared {
                _ if !stage.expects(task, &[state]) || !stage.needs_job() => {}
                Ok(job) => stage.open_job(job.clone()),
                Err(failure) => stage.interrupt(failure.clone()),
            })
            .await?;
        }
        self.start_runner(task, state, &loaded.run).await
    }

    /// Starts a runner with a new ticket, if the job is ready for one.
    async fn start_runner(&self, task: &Task, state: State, run: &Run) -> Result<()> {
        let (ticket, intervals) = (Secret::new(random_hex()), self.settings.intervals);
        let (issued, stage) = self
            .serve(task, &[state], |stage, context| stage.issue(&ticket, context.now + intervals.lease))
            .await?;
        let Some((step, job)) = stage.current().zip(stage.job()).filter(|_| issued == Some(true)) else {
            return Ok(());
        };
        let launch = Launch { step: job.grant.key.scope.step.clone(), ticket: ticket.clone() };
        let outcome = match job.site.venue {
            Venue::CodeBuild => self.start_build(&launch, job, step.timeout).await,
            _ => self.invoke_runner(launch, job, run).await,
        };
        match refusal(outcome)? {
            Ok(Outcome::Started { build: None }) if job.wait.is_none() => Ok(()),
            Ok(Outcome::Started { build }) => {
                self.update(&task.stage, |stage, _| stage.started(&ticket, build.clone())).await.map(drop)
            }
            Ok(Outcome::Waits(shortage)) => {
                let postpone = |stage: &mut Stage, context: &stages::Context<'_>| {
                    stage.postpone(&ticket, shortage, intervals.heartbeat, context.now)
                };
                self.update(&task.stage, postpone).await.map(drop)
            }
            Err(failure) => {
                self.serve(task, &[state], |stage, _| stage.interrupt(failure.clone())).await.map(drop)
            }
        }
    }

    async fn invoke_runner(&self, launch: Launch, job: &Job, run: &Run) -> Result<Outcome> {
        let runner = match job.purpose {
            Purpose::Plan => "plan-runner",
            Purpose::Preview => "preview-runner",
            Purpose::Apply | Purpose::Recover | Purpose::CreateWorkspace => "apply-runner",
            Purpose::Script => "script-runner",
        };
        let request = self
            .lambda
            .invoke()
            .function_name(function(&self.settings.stack, runner))
            .tenant_id(job.tenant(run));
        // Lambda accepts an event that it has no room for, and queues it. Only a call that waits is told of the throttle.
        let ping = job.is_relaunch().then_some((InvocationType::RequestResponse, Event::Ping { ping: true }));
        for (kind, event) in ping.into_iter().chain([(InvocationType::Event, Event::Launch(launch))]) {
            let call = request.clone().invocation_type(kind).payload(Blob::new(serde_json::to_vec(&event)?));
            if let Err(error) = call.send().await {
                return shortage(error).context("launching a runner");
            }
        }
        Ok(Outcome::Started { build: None })
    }
}
