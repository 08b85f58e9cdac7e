//! The executions of the run machine.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use aws_sdk_sfn::types::ExecutionStatus;
use plangate_base::StageId;
use plangate_run::{
    intent::Intent,
    machine::{Answer, STEP_FAILED},
    run::Run,
};
use plangate_store::{ServiceResult, Unavailable};
use serde_json::json;

use super::{control::Control, settings::function};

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

    pub fn execution_arn(&self, run: &Run) -> String {
        self.settings.arn(
            "states",
            &format!("execution:{}:{}", self.machine(), run.execution_name()),
        )
    }

    /// Safe to repeat: the execution's name is the run's.
    pub async fn start_execution(&self, run: &Run) -> Result<()> {
        let wave = |stages: &Vec<&StageId>| {
            let groups: Vec<_> = stages
                .chunks(GROUP)
                .map(|group| json!({"stages": group}))
                .collect();
            json!({"groups": groups})
        };
        let waves: Vec<_> = run.waves().iter().map(wave).collect();
        let mut input = json!({"run": run.id, "pipeline": run.pipeline, "waves": waves});
        // Checks are most of a fleet's executions, and every state is paid for, so they have a short way of their own.
        if let (Intent::CheckDrift { .. }, [only]) = (&run.intent, &run.stages[..]) {
            input["check"] = json!(only.id);
        }
        let request = self
            .machines
            .start_execution()
            .state_machine_arn(self.machine_arn())
            .name(run.execution_name());
        match request.input(input.to_string()).send().await {
            Err(error)
                if !error
                    .as_service_error()
                    .is_some_and(|error| error.is_execution_already_exists()) =>
            {
                Err(error)
                    .blame("Step Functions")
                    .context("starting the execution")
            }
            _ => Ok(()),
        }
    }

    /// An answer carries nothing but how its step went, and one that is lost is sent again by the sweeper.
    pub async fn answer(
        &self,
        Answer {
            run,
            tokens,
            failure,
        }: &Answer,
    ) {
        for token in tokens {
            let sent = match failure {
                None => self
                    .machines
                    .send_task_success()
                    .task_token(token)
                    .output("{}")
                    .send()
                    .await
                    .map(drop)
                    .blame("Step Functions"),
                Some(code) => {
                    let request = self
                        .machines
                        .send_task_failure()
                        .task_token(token)
                        .error(STEP_FAILED);
                    request
                        .cause(format!("{code}: `plangate show {run}` says more"))
                        .send()
                        .await
                        .map(drop)
                        .blame("Step Functions")
                }
            };
            let is_spent = |error: &Unavailable| {
                ["TaskTimedOut", "TaskDoesNotExist"].contains(&error.cause.as_str())
            };
            if let Err(error) = sent
                && !error.downcast_ref().is_some_and(is_spent)
            {
                tracing::warn!("answering a task: {error:#}");
            }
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
            .blame("Step Functions")
            .context("listing executions")?;
        Ok(executions
            .into_iter()
            .map(|execution| execution.name)
            .collect())
    }

    /// `None` if the run's execution does not exist.
    pub async fn execution_status(&self, run: &Run) -> Result<Option<ExecutionStatus>> {
        match self
            .machines
            .describe_execution()
            .execution_arn(self.execution_arn(run))
            .send()
            .await
        {
            Ok(execution) => Ok(Some(execution.status)),
            Err(error)
                if error
                    .as_service_error()
                    .is_some_and(|error| error.is_execution_does_not_exist()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error)
                .blame("Step Functions")
                .context("describing the execution"),
        }
    }
}
