//! Starts a runner for a job.

use anyhow::{Context, Result};
use plangate_aws::{Delivery, Invocation};
use plangate_run::{
    machine::{
        event::{Event, StageEvent},
        transition::RunnerStart,
    },
    steps::jobs::Launched,
};
use plangate_spec::{job::Purpose, placement::RunnerKind, protocol::RunnerEvent};

use crate::control::{
    Control,
    errors::{refusal, shortage},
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
        // Lambda accepts an event that it has no room for, and queues it. Only a call that waits is told of the throttle.
        let ping = (Delivery::Answer, RunnerEvent::Ping { ping: true });
        let launch = (Delivery::Event, RunnerEvent::Launch(launch.clone()));
        for (delivery, event) in job
            .is_relaunch()
            .then_some(ping)
            .into_iter()
            .chain([launch])
        {
            let invocation = Invocation {
                tenant: Some(tenant.clone()),
                ..self.invocation(runner, delivery, &event)?
            };
            if let Err(error) = self.ports.functions.invoke(invocation).await {
                return shortage(error).context("launching a runner");
            }
        }
        Ok(Launched::Started { build: None })
    }
}
