//! Step Functions, for standard machines whose query language is JSONata.

mod execution;
mod jsonata;

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use plangate_functions::{
    aws::task_event,
    ports::{Execution, Machines, TaskFailure},
};
use plangate_run::machine::stuck::TaskEvent;
use serde_json::{Value, json};

use self::execution::Interpreter;
use super::{Client, Service, refusal};
use crate::account::{Account, ExecutionState, Thrown};

const STEP_FUNCTIONS: Service = ("states", "Step Functions");
const LATEST_EVENTS: usize = 1000;

impl Account {
    /// Ends it with this status, unless it has ended.
    pub fn end_execution(&self, arn: &str, status: &'static str, thrown: Option<Thrown>) {
        let mut state = self.state();
        if let Some(execution) = state
            .executions
            .get_mut(arn)
            .filter(|execution| execution.status == "RUNNING")
        {
            execution.status = status;
            execution.thrown = thrown;
            execution.task.abort();
        }
    }
}

#[async_trait]
impl Machines for Client {
    async fn start(&self, machine: &str, name: &str, input: String) -> Result<()> {
        let account = self.reach(STEP_FUNCTIONS, "StartExecution", &input).await?;
        let input: Value = serde_json::from_str(&input)?;
        let arn = format!(
            "{}:{name}",
            machine.replace(":stateMachine:", ":execution:")
        );
        let mut state = account.state();
        let Some((definition, role)) = state.machines.get(machine).cloned() else {
            return Err(refusal(STEP_FUNCTIONS, 400, "StateMachineDoesNotExist"));
        };
        if state.executions.contains_key(&arn) {
            return Ok(());
        }
        let interpreter = Interpreter {
            client: Client::new(&account, role),
            arn: arn.clone(),
            execution: json!({"Name": name, "Input": input}),
        };
        let task = tokio::spawn(async move { interpreter.execute(&definition).await });
        let execution = ExecutionState {
            machine: machine.to_owned(),
            name: name.to_owned(),
            input,
            started_at: account.now(),
            status: "RUNNING",
            thrown: None,
            history: Vec::new(),
            task: task.abort_handle(),
        };
        state.executions.insert(arn, execution);
        Ok(())
    }

    async fn answer(&self, token: &str, failure: Option<TaskFailure>) -> Result<()> {
        let (operation, answer) = match failure {
            None => ("SendTaskSuccess", Ok(json!({}))),
            Some(TaskFailure { error, cause }) => ("SendTaskFailure", Err(Thrown { error, cause })),
        };
        let account = self.reach(STEP_FUNCTIONS, operation, token).await?;
        if let Some(task) = account.state().tasks.remove(token) {
            _ = task.send(answer);
        }
        Ok(())
    }

    async fn running(&self, machine: &str) -> Result<BTreeSet<String>> {
        let account = self
            .reach(STEP_FUNCTIONS, "ListExecutions", machine)
            .await?;
        let state = account.state();
        let running = state
            .executions
            .values()
            .filter(|one| one.machine == machine && one.status == "RUNNING");
        Ok(running.map(|execution| execution.name.clone()).collect())
    }

    async fn describe(&self, execution: &str) -> Result<Option<Execution>> {
        let account = self
            .reach(STEP_FUNCTIONS, "DescribeExecution", execution)
            .await?;
        Ok(account.state().executions.get(execution).map(|found| {
            let thrown = found
                .thrown
                .clone()
                .map(|Thrown { error, cause }| (error, cause));
            let (error, cause) = thrown.unzip();
            Execution {
                status: found.status.to_owned(),
                error,
                cause,
            }
        }))
    }

    async fn stop(&self, execution: &str, _cause: &str) -> Result<()> {
        let account = self
            .reach(STEP_FUNCTIONS, "StopExecution", execution)
            .await?;
        account.end_execution(execution, "ABORTED", None);
        Ok(())
    }

    async fn is_standard(&self, machine: &str) -> Result<bool> {
        let account = self
            .reach(STEP_FUNCTIONS, "DescribeStateMachine", machine)
            .await?;
        match account.state().machines.contains_key(machine) {
            true => Ok(true),
            false => Err(refusal(STEP_FUNCTIONS, 400, "StateMachineDoesNotExist")),
        }
    }

    async fn latest_task_events(&self, execution: &str) -> Result<Vec<TaskEvent>> {
        let account = self
            .reach(STEP_FUNCTIONS, "GetExecutionHistory", execution)
            .await?;
        let state = account.state();
        let Some(ExecutionState { history, .. }) = state.executions.get(execution) else {
            return Err(refusal(STEP_FUNCTIONS, 400, "ExecutionDoesNotExist"));
        };
        let latest = &history[history.len().saturating_sub(LATEST_EVENTS)..];
        Ok(latest.iter().filter_map(task_event).collect())
    }
}
