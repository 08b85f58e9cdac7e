//! The executions of the run machine.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use aws_sdk_sfn::types::ExecutionStatus;
use plangate_base::StageId;
use plangate_run::run::Run;
use serde_json::json;

use super::{control::Control, settings::function};

/// A Map runs at most 40 iterations at once, so a wave is a Map of groups, each a Map of this many stages.
const GROUP: usize = 25;
/// Step Functions fails an execution as its history reaches 25,000 events.
const FULL_HISTORY: i64 = 24_990;

impl Control {
    fn machine(&self) -> String {
        function(&self.settings.stack, "run")
    }

    fn machine_arn(&self) -> String {
        self.settings.arn("states", &format!("stateMachine:{}", self.machine()))
    }

    fn execution_arn(&self, run: &Run) -> String {
        self.settings.arn("states", &format!("execution:{}:{}", self.machine(), run.execution_name()))
    }

    pub async fn has_full_history(&self, run: &Run) -> Result<bool> {
        let request = self.machines.get_execution_history().execution_arn(self.execution_arn(run));
        let request = request.reverse_order(true).max_results(1).include_execution_data(false);
        let last = request.send().await.context("reading the execution's history")?.events;
        Ok(last.iter().any(|event| event.id >= FULL_HISTORY))
    }

    /// Safe to repeat: the execution's name is the run's.
    pub async fn start_execution(&self, run: &Run) -> Result<()> {
        // `stages` is for the machine's previous definition, which an upgrade may replace after this function.
        let wave = |stages: &Vec<&StageId>| {
            let groups: Vec<_> = stages.chunks(GROUP).map(|group| json!({"stages": group})).collect();
            json!({"stages": stages, "groups": groups})
        };
        let waves: Vec<_> = run.waves().iter().map(wave).collect();
        let input = json!({"run": run.id, "pipeline": run.pipeline, "waves": waves});
        let request =
            self.machines.start_execution().state_machine_arn(self.machine_arn()).name(run.execution_name());
        match request.input(input.to_string()).send().await {
            Err(error)
                if !error.as_service_error().is_some_and(|error| error.is_execution_already_exists()) =>
            {
                Err(error).context("starting the execution")
            }
            _ => Ok(()),
        }
    }

    /// By name. The list can lag, so absence from it proves nothing.
    pub async fn running_executions(&self) -> Result<BTreeSet<String>> {
        let request = self
            .machines
            .list_executions()
            .state_machine_arn(self.machine_arn())
            .status_filter(ExecutionStatus::Running);
        let executions = request
            .max_results(1000)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .context("listing executions")?;
        Ok(executions.into_iter().map(|execution| execution.name).collect())
    }

    /// `None` if the run's execution does not exist.
    pub async fn execution_status(&self, run: &Run) -> Result<Option<ExecutionStatus>> {
        match self.machines.describe_execution().execution_arn(self.execution_arn(run)).send().await {
            Ok(execution) => Ok(Some(execution.status)),
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_execution_does_not_exist()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error).context("describing the execution"),
        }
    }
}
