//! Writes a job, once, and launches runners for it until one claims it.

use anyhow::{Context, Result};
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use plangate_model::{
    Failure, ProvisionerId, Secret, StepKey,
    broker::Launch,
    job::{Grant, Job, Powers, Purpose},
    layout,
    sealed::{Protects, Scope},
    stage::{Stage, State, Task},
    venue::Venue,
};

use serde::Serialize;

use crate::{
    builds,
    control::Control,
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
            let prepared = refusal(prepare(&loaded).await)?;
            self.update(&task.stage, |stage, _| match &prepared {
                _ if !stage.expects(task, &[state]) || !stage.needs_job() => {}
                Ok(job) => stage.open_job(job.clone()),
                Err(failure) => stage.interrupt(failure.clone()),
            })
            .await?;
        }

        let ticket = Secret::new(random_hex());
        let issue = |stage: &mut Stage, context: &stages::Context<'_>| {
            let builds = stage.job().is_some_and(|job| job.site.venue == Venue::CodeBuild);
            stage.issue(
                &ticket,
                context.now + if builds { builds::START } else { self.settings.intervals.lease },
            )
        };
        let (issued, stage) = self.serve(task, &[state], issue).await?;
        let Some(job) = stage.job().filter(|_| issued == Some(true)) else { return Ok(()) };
        let scope = &job.grant.key.scope;
        let launch = Launch { step: scope.step.clone(), ticket };
        if let Some(step) = stage.current().filter(|_| job.site.venue == Venue::CodeBuild) {
            if let Err(failure) =
                refusal(self.start_build(&launch, job.site.wish.image.clone(), step.timeout).await)?
            {
                self.serve(task, &[state], |stage, _| stage.interrupt(failure.clone())).await?;
            }
            return Ok(());
        }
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
            .tenant_id(scope.tenant());
        request
            .invocation_type(InvocationType::Event)
            .payload(Blob::new(serde_json::to_vec(&launch)?))
            .send()
            .await
            .map(drop)
            .context("launching a runner")
    }
}
