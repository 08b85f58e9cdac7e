//! Starts a runner for a job.

use anyhow::{Context, Result};
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use plangate_run::{
    event::{Event, StageEvent},
    steps::jobs::Launched,
    transition::RunnerStart,
};
use plangate_spec::{job::Purpose, placement::RunnerKind, protocol::RunnerEvent};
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
