//! Writes a job, once, and launches runners for it until one claims it.

use anyhow::{Context, Result};
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use plangate_base::{
    ProvisionerId, Secret, StepKey,
    sealed::{Protects, Scope},
};
use plangate_run::{
    job::Job,
    run::Run,
    stage::{MachineState, Stage, Task},
};
use plangate_spec::{
    job::{Grant, Permissions, Purpose},
    layout,
    placement::RunnerKind,
    protocol::{Launch, RunnerEvent},
};
use serde::Serialize;

use super::{
    control::{Control, random_hex},
    errors::refusal,
    launched::{Launched, shortage},
    settings::function,
    stages::{self, Loaded},
};

impl Control {
    /// Seals `order` under a new data key, and grants it with `powers`.
    pub async fn grant(
        &self,
        step: StepKey,
        provisioner: Option<ProvisionerId>,
        job_spec: &impl Serialize,
        permissions: Permissions,
    ) -> Result<Grant> {
        let stem = format!("{}order", layout::step(&step));
        let (data_key, key) =
            self.keys.generate(Scope { protects: Protects::Job, step, provisioner }).await?;
        let job_spec = self.seal(&stem, &data_key, key.clone(), job_spec).await?;
        Ok(Grant {
            job_spec,
            input: None,
            upload: None,
            more_uploads: Default::default(),
            reads_exports: false,
            key,
            permissions,
            apply_permissions: Permissions::default(),
        })
    }

    /// `prepare` makes the job of the step in progress, and is called only if it has none.
    pub async fn launch(
        &self,
        task: &Task,
        state: MachineState,
        prepare: impl AsyncFnOnce(&Loaded) -> Result<Job>,
    ) -> Result<()> {
        let loaded = self.load(&task.stage).await?;
        if loaded.stage.expects(task, &[state]) && loaded.stage.needs_job() {
            let mut prepared = refusal(prepare(&loaded).await)?;
            if let Ok(job) = &mut prepared
                && !self.settings.tenant_isolation
            {
                job.placement = job.placement.clone().without_lambda();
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
    async fn start_runner(&self, task: &Task, state: MachineState, run: &Run) -> Result<()> {
        let (launch_token, intervals) = (Secret::new(random_hex()), self.settings.intervals);
        let (issued, stage) = self
            .serve(task, &[state], |stage, context| stage.issue(&launch_token, context.now + intervals.lease))
            .await?;
        let Some((step, job)) = stage.current().zip(stage.job()).filter(|_| issued == Some(true)) else {
            return Ok(());
        };
        let launch = Launch { step: job.grant.key.scope.step.clone(), launch_token: launch_token.clone() };
        let outcome = match job.placement.runner_kind {
            RunnerKind::CodeBuild => self.start_build(&launch, job, step.timeout).await,
            _ => self.invoke_runner(launch, job, run).await,
        };
        match refusal(outcome)? {
            Ok(Launched::Started { build: None }) if job.wait.is_none() => Ok(()),
            Ok(Launched::Started { build }) => self
                .update(&task.stage, |stage, _| stage.started(&launch_token, build.clone()))
                .await
                .map(drop),
            Ok(Launched::Waits(shortage)) => {
                let postpone = |stage: &mut Stage, context: &stages::Context<'_>| {
                    stage.postpone(&launch_token, shortage, intervals.heartbeat, context.now)
                };
                self.update(&task.stage, postpone).await.map(drop)
            }
            Err(failure) => {
                self.serve(task, &[state], |stage, _| stage.interrupt(failure.clone())).await.map(drop)
            }
        }
    }

    async fn invoke_runner(&self, launch: Launch, job: &Job, run: &Run) -> Result<Launched> {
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
            .tenant_id(job.tenant(&run.pipeline, run.team.as_deref()));
        // Lambda accepts an event that it has no room for, and queues it. Only a call that waits is told of the throttle.
        let ping =
            job.is_relaunch().then_some((InvocationType::RequestResponse, RunnerEvent::Ping { ping: true }));
        for (kind, event) in ping.into_iter().chain([(InvocationType::Event, RunnerEvent::Launch(launch))]) {
            let call = request.clone().invocation_type(kind).payload(Blob::new(serde_json::to_vec(&event)?));
            if let Err(error) = call.send().await {
                return shortage(error).context("launching a runner");
            }
        }
        Ok(Launched::Started { build: None })
    }
}
