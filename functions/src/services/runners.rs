//! Starts a runner for a job, or warms a sandbox for one.

use anyhow::{Context, Result};
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use plangate_run::{
    event::{Event, StageEvent},
    steps::jobs::Launched,
    transition::RunnerStart,
    warm_up::WarmUp,
};
use plangate_spec::{
    job::Purpose, layout, placement::RunnerKind, protocol::RunnerEvent, warm_up::LinkedArchive,
};
use plangate_store::ServiceResult;

use super::{
    control::Control,
    errors::{refusal, shortage},
    settings::function,
};

impl Control {
    /// Returns what came of it, if that changes the job's record.
    pub async fn start_runner(&self, start: &RunnerStart) -> Result<Option<Event>> {
        let RunnerStart {
            launch,
            job,
            timeout,
            ..
        } = start;
        let outcome = match job.placement.runner_kind {
            RunnerKind::CodeBuild => self.start_build(launch, job, *timeout).await,
            _ => self.invoke_runner(start).await,
        };
        Ok(match refusal(outcome)?.unwrap_or_else(Launched::Refused) {
            Launched::Started { build: None } if job.wait.is_none() => None,
            outcome => Some(Event::of_stage(
                &launch.step.stage(),
                StageEvent::Launched {
                    token: launch.digest(),
                    outcome,
                },
            )),
        })
    }

    /// It only saves time, so its failure is nobody's.
    pub async fn warm_up(&self, warm_up: Option<WarmUp>) {
        if let Some(warm_up) = warm_up
            && let Err(error) = self.send_warm_up(warm_up).await
        {
            tracing::warn!("the apply will start cold: {error:#}");
        }
    }

    async fn send_warm_up(
        &self,
        WarmUp {
            provisioner,
            archives,
        }: WarmUp,
    ) -> Result<()> {
        let mut warm_up = Vec::new();
        for archive in archives {
            let link = self
                .objects
                .link_to_get(&layout::archive(archive, &provisioner), None)
                .await?;
            warm_up.push(LinkedArchive {
                archive,
                url: link.url,
            });
        }
        let event = serde_json::to_vec(&RunnerEvent::WarmUp { warm_up })?;
        (self.lambda.invoke())
            .function_name(function(&self.settings.stack, "apply-runner"))
            .tenant_id(provisioner.to_string())
            .invocation_type(InvocationType::Event)
            .payload(Blob::new(event))
            .send()
            .await
            .blame("Lambda")?;
        Ok(())
    }

    async fn invoke_runner(&self, start: &RunnerStart) -> Result<Launched> {
        let RunnerStart {
            launch,
            job,
            tenant,
            ..
        } = start;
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
            .tenant_id(tenant);
        // Lambda accepts an event that it has no room for, and queues it. Only a call that waits is told of the throttle.
        let ping = job.is_relaunch().then_some((
            InvocationType::RequestResponse,
            RunnerEvent::Ping { ping: true },
        ));
        for (kind, event) in ping
            .into_iter()
            .chain([(InvocationType::Event, RunnerEvent::Launch(launch.clone()))])
        {
            let call = request
                .clone()
                .invocation_type(kind)
                .payload(Blob::new(serde_json::to_vec(&event)?));
            if let Err(error) = call.send().await {
                return shortage(error)
                    .blame("Lambda")
                    .context("launching a runner");
            }
        }
        Ok(Launched::Started { build: None })
    }
}
