//! The executions of the run machine.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use plangate_base::StageId;
use plangate_run::records::{
    directive::{STEP_FAILED, TaskAnswer},
    intent::Intent,
    run::Run,
};
use serde_json::json;

use crate::{control::Control, ports::TaskFailure, settings::function};

/// A Map runs at most 40 iterations at once, so a wave is a Map of groups, each a Map of this many stages.
const GROUP: usize = 25;

impl Control {
    fn machine(&self) -> String {
        function(&self.settings.stack, "run")
    }

    fn machine_arn(&self) -> String {
        self.settings
            .arn("states", &format!("stateMachine:{}", self.machine()))
    }

    pub fn execution_arn(&self, run: &Run, part: usize) -> String {
        self.settings.arn(
            "states",
            &format!("execution:{}:{}", self.machine(), run.execution_name(part)),
        )
    }

    /// Safe to repeat: the run's record gives the execution its name.
    pub async fn start_execution(&self, run: &Run, part: usize) -> Result<()> {
        let wave = |stages: &Vec<&StageId>| {
            let groups: Vec<_> = stages
                .chunks(GROUP)
                .map(|group| json!({"stages": group}))
                .collect();
            json!({"groups": groups})
        };
        let waves: Vec<_> = run.waves(part).iter().map(wave).collect();
        let mut input = json!({"run": run.id, "pipeline": run.pipeline, "waves": waves});
        // Checks are most of a fleet's executions, and every state is paid for, so they have a short way of their own.
        if let (Intent::CheckDrift { .. }, [only]) = (&run.intent, &run.stages[..]) {
            input["check"] = json!(only.id);
        }
        let (machine, name) = (self.machine_arn(), run.execution_name(part));
        let started = self
            .ports
            .machines
            .start(&machine, &name, input.to_string());
        started.await.context("starting the execution")
    }

    /// An answer carries nothing but how its step went, and one that is lost is sent again by the sweeper.
    pub async fn answer(&self, answer: &TaskAnswer) {
        let failure = answer.failure.map(|code| TaskFailure {
            error: STEP_FAILED.to_owned(),
            cause: format!("{code}: `plangate show {}` says more", answer.run),
        });
        for token in &answer.tokens {
            if let Err(error) = self.ports.machines.answer(token, failure.clone()).await {
                tracing::warn!("answering a task: {error:#}");
            }
        }
    }

    /// By name. The list can lag, so absence from it proves nothing.
    pub async fn running_executions(&self) -> Result<BTreeSet<String>> {
        let names = self.ports.machines.running(&self.machine_arn()).await;
        names.context("listing executions")
    }

    /// `None` if the part's execution does not exist.
    pub async fn execution_status(&self, run: &Run, part: usize) -> Result<Option<String>> {
        let execution = self
            .ports
            .machines
            .describe(&self.execution_arn(run, part))
            .await;
        let execution = execution.context("describing the execution")?;
        Ok(execution.map(|execution| execution.status))
    }
}
