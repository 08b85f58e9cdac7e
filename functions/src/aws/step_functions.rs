use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Client, cause};
use plangate_base::Time;
use plangate_run::machine::stuck::{Call, TaskEvent, TaskEventKind};
use serde_json::{Value, json};

use crate::ports::{Execution, Machines, TaskFailure};

/// The most that one call gives.
const PAGE: u32 = 1000;

pub struct StepFunctions(pub Client);

impl StepFunctions {
    /// Calls it in the region of `arn`.
    async fn call(&self, arn: &str, operation: &str, input: Value) -> Result<Value> {
        self.0.for_resource(arn).call(operation, input).await
    }
}

/// Takes these errors for success.
fn unless(errors: &[&str], answer: Result<Value>) -> Result<Option<Value>> {
    match answer {
        Err(error) if cause(&error).is_some_and(|cause| errors.contains(&cause)) => Ok(None),
        answer => answer.map(Some),
    }
}

#[async_trait]
impl Machines for StepFunctions {
    async fn start(&self, machine: &str, name: &str, input: String) -> Result<()> {
        let input = json!({"stateMachineArn": machine, "name": name, "input": input});
        let started = self.call(machine, "StartExecution", input).await;
        unless(&["ExecutionAlreadyExists"], started).map(drop)
    }

    async fn answer(&self, token: &str, failure: Option<TaskFailure>) -> Result<()> {
        let (operation, input) = match failure {
            None => (
                "SendTaskSuccess",
                json!({"taskToken": token, "output": "{}"}),
            ),
            Some(TaskFailure { error, cause }) => (
                "SendTaskFailure",
                json!({"taskToken": token, "error": error, "cause": cause}),
            ),
        };
        let sent = self.0.call(operation, input).await;
        // Nothing waits on such a token, and no later try would change that.
        unless(&["TaskTimedOut", "TaskDoesNotExist", "InvalidToken"], sent).map(drop)
    }

    async fn running(&self, machine: &str) -> Result<BTreeSet<String>> {
        let mut input =
            json!({"stateMachineArn": machine, "statusFilter": "RUNNING", "maxResults": PAGE});
        let mut names = BTreeSet::new();
        loop {
            let mut page = self.call(machine, "ListExecutions", input.clone()).await?;
            let executions = page["executions"].as_array().into_iter().flatten();
            names.extend(
                executions.filter_map(|execution| execution["name"].as_str().map(str::to_owned)),
            );
            input["nextToken"] = page["nextToken"].take();
            if input["nextToken"].is_null() {
                return Ok(names);
            }
        }
    }

    async fn describe(&self, execution: &str) -> Result<Option<Execution>> {
        let described = self
            .call(
                execution,
                "DescribeExecution",
                json!({"executionArn": execution}),
            )
            .await;
        let found = unless(&["ExecutionDoesNotExist"], described)?;
        Ok(found.map(serde_json::from_value).transpose()?)
    }

    async fn stop(&self, execution: &str, cause: &str) -> Result<()> {
        let input = json!({"executionArn": execution, "cause": cause});
        let stopped = self.call(execution, "StopExecution", input).await;
        let Err(error) = stopped else { return Ok(()) };
        // Step Functions does not document its answer for one that has ended.
        match self.describe(execution).await {
            Ok(found) if found.as_ref().is_none_or(|found| found.status != "RUNNING") => Ok(()),
            _ => Err(error),
        }
    }

    async fn is_standard(&self, machine: &str) -> Result<bool> {
        let input = json!({"stateMachineArn": machine});
        Ok(self.call(machine, "DescribeStateMachine", input).await?["type"] == "STANDARD")
    }

    async fn latest_task_events(&self, execution: &str) -> Result<Vec<TaskEvent>> {
        let input = json!({"executionArn": execution, "reverseOrder": true, "maxResults": PAGE});
        let history = self.call(execution, "GetExecutionHistory", input).await?;
        let events = history["events"].as_array().into_iter().flatten();
        Ok(events.rev().filter_map(task_event).collect())
    }
}

/// From an event of an execution's history. `None` if it is not of a task.
pub fn task_event(event: &Value) -> Option<TaskEvent> {
    let failed = |details: &str| {
        TaskEventKind::Failed(
            event[details]["error"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let kind = match event["type"].as_str()? {
        "TaskScheduled" => TaskEventKind::Scheduled(call(
            event["taskScheduledEventDetails"]["parameters"].as_str()?,
        )?),
        "TaskStarted" => TaskEventKind::Started,
        "TaskSubmitted" => TaskEventKind::Submitted,
        "TaskSucceeded" => TaskEventKind::Succeeded,
        "TaskFailed" => failed("taskFailedEventDetails"),
        "TaskStartFailed" => failed("taskStartFailedEventDetails"),
        "TaskSubmitFailed" => failed("taskSubmitFailedEventDetails"),
        _ => return None,
    };
    Some(TaskEvent {
        id: event["id"].as_i64()?,
        previous: event["previousEventId"].as_i64().unwrap_or(0),
        at: Time(jiff::Timestamp::from_second(event["timestamp"].as_f64()? as i64).ok()?),
        kind,
    })
}

/// From the `Arguments` of a task state of the run machine.
fn call(parameters: &str) -> Option<Call> {
    let parameters: Value = serde_json::from_str(parameters).ok()?;
    let (_, function) = parameters["FunctionName"].as_str()?.rsplit_once('-')?;
    let stage = parameters["Payload"]["stage"]["stage"].as_str();
    Some(Call {
        function: function.to_owned(),
        stage: stage.and_then(|stage| stage.parse().ok()),
    })
}
