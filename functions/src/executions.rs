//! The executions of the run machine.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use aws_sdk_sfn::types::ExecutionStatus;
use plangate_model::{StageId, run::Run};
use serde_json::json;

use crate::{control::Control, settings::function};

impl Control {
    fn machine(&self) -> String {
        function(&self.settings.stack, "run")
    }

    fn machine_arn(&self) -> String {
        self.settings.arn("states", &format!("stateMachine:{}", self.machine()))
    }

    /// Safe to repeat: the execution's name is the run's.
    pub async fn start_execution(&self, run: &Run) -> Result<()> {
        let waves = run.stages.chunk_by(|one, other| one.wave == other.wave);
        let waves: Vec<Vec<&StageId>> =
            waves.map(|wave| wave.iter().map(|line| &line.id).collect()).collect();
        let waves: Vec<_> = waves.iter().map(|stages| json!({"stages": stages})).collect();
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
        let arn =
            self.settings.arn("states", &format!("execution:{}:{}", self.machine(), run.execution_name()));
        match self.machines.describe_execution().execution_arn(arn).send().await {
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
