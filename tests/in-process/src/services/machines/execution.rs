//! Carries out a machine's definition, and keeps its history.

use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use plangate_aws::{Delivery, Invocation, cause};
use plangate_functions::ports::Functions;
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::sleep};

use super::jsonata::fill;
use crate::{account::Thrown, services::Client};

/// Of an inline Map.
const MOST_ITERATIONS: u64 = 40;

pub struct Interpreter {
    pub client: Client,
    pub arn: String,
    /// As `$states.context.Execution`.
    pub execution: Value,
}

/// The machine's top, or one iteration of a Map.
#[derive(Clone)]
struct Branch {
    /// Those that it has assigned, and `states`.
    variables: Value,
    last_event: usize,
}

/// A state's output, and the state to go on with.
type Transition<'a> = (Value, Option<&'a str>);

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Branch {
    fn fill(&self, template: &Value) -> Value {
        fill(template, &self.variables)
    }

    fn set(&mut self, name: &str, value: Value) {
        self.variables["states"][name] = value;
    }

    /// For a state, or a catcher. With no `Output` it passes on what `$states` has as `usual`.
    fn leave<'a>(&mut self, rule: &'a Value, usual: &str) -> Transition<'a> {
        let output = rule.get("Output").map_or_else(
            || self.variables["states"][usual].clone(),
            |output| self.fill(output),
        );
        if let Value::Object(assigned) = self.fill(&rule["Assign"]) {
            self.variables.as_object_mut().unwrap().extend(assigned);
        }
        (output, rule["Next"].as_str())
    }
}

/// Whether a retrier or a catcher is for this error.
fn applies(rule: &Value, thrown: &Thrown) -> bool {
    items(&rule["ErrorEquals"])
        .iter()
        .any(|name| match name.as_str().unwrap() {
            "States.ALL" => true,
            "States.TaskFailed" => thrown.error != "States.Timeout",
            name => name == thrown.error,
        })
}

impl Interpreter {
    pub async fn execute(&self, definition: &Value) {
        let branch = Branch {
            variables: json!({"states": {"context": {"Execution": self.execution}}}),
            last_event: 0,
        };
        let account = self.client.account();
        let states = self.run(definition, branch, self.execution["Input"].clone());
        let (status, thrown) = match account.unless_it_panics(states).await {
            Some(Ok(_)) => ("SUCCEEDED", None),
            failed => ("FAILED", failed.and_then(Result::err)),
        };
        account.end_execution(&self.arn, status, thrown);
    }

    /// `details` has the event's type, and is named for it.
    fn record(&self, branch: &mut Branch, kind: &str, details: (&str, Value)) {
        let account = self.client.account();
        let timestamp = account.now().0.as_second();
        let mut state = account.state();
        let history = &mut state.executions.get_mut(&self.arn).unwrap().history;
        let (id, previous) = (history.len() + 1, branch.last_event);
        let name = format!("{}EventDetails", details.0);
        history.push(json!({"id": id, "previousEventId": previous, "timestamp": timestamp, "type": kind, name: details.1}));
        branch.last_event = id;
    }

    fn run<'a>(
        &'a self,
        machine: &'a Value,
        mut branch: Branch,
        mut input: Value,
    ) -> BoxFuture<'a, Result<Value, Thrown>> {
        let states = async move {
            let mut next = machine["StartAt"].as_str();
            while let Some(name) = next {
                let state = &machine["States"][name];
                let entered = json!({"name": name, "input": input.to_string()});
                self.record(
                    &mut branch,
                    &format!("{}StateEntered", text(&state["Type"])),
                    ("stateEntered", entered),
                );
                branch.set("input", input);
                (input, next) = self.enter(state, &mut branch).await?;
            }
            Ok(input)
        };
        states.boxed()
    }

    async fn enter<'a>(
        &self,
        state: &'a Value,
        branch: &mut Branch,
    ) -> Result<Transition<'a>, Thrown> {
        let result = match state["Type"].as_str().unwrap() {
            "Pass" | "Succeed" => return Ok(branch.leave(state, "input")),
            "Choice" => {
                let chosen = items(&state["Choices"])
                    .iter()
                    .find(|choice| branch.fill(&choice["Condition"]) == true);
                let (output, next) = branch.leave(chosen.unwrap_or(state), "input");
                return Ok((output, next.or(state["Default"].as_str())));
            }
            "Wait" => {
                sleep(Duration::from_secs(
                    branch.fill(&state["Seconds"]).as_u64().unwrap(),
                ))
                .await;
                return Ok(branch.leave(state, "input"));
            }
            "Fail" => {
                let [error, cause] = ["Error", "Cause"].map(|key| text(&branch.fill(&state[key])));
                return Err(Thrown { error, cause });
            }
            "Map" => self.map(state, branch).await,
            "Task" => self.task(state, branch).await,
            other => panic!("there is no state of type {other} here"),
        };
        match result {
            Ok(result) => {
                branch.set("result", result);
                Ok(branch.leave(state, "result"))
            }
            Err(thrown) => {
                let catcher = items(&state["Catch"])
                    .iter()
                    .find(|catcher| applies(catcher, &thrown));
                branch.set(
                    "errorOutput",
                    json!({"Error": thrown.error, "Cause": thrown.cause}),
                );
                Ok(branch.leave(catcher.ok_or(thrown)?, "errorOutput"))
            }
        }
    }

    async fn map(&self, state: &Value, branch: &Branch) -> Result<Value, Thrown> {
        let at_once = state["MaxConcurrency"].as_u64().unwrap_or(MOST_ITERATIONS);
        let each = branch.fill(&state["Items"]);
        let iterations: Vec<_> = (items(&each).iter())
            .map(|item| self.run(&state["ItemProcessor"], branch.clone(), item.clone()))
            .collect();
        let outputs = stream::iter(iterations)
            .buffer_unordered(at_once as usize)
            .try_collect();
        outputs.await.map(Value::Array)
    }

    /// With its retries.
    async fn task(&self, state: &Value, branch: &mut Branch) -> Result<Value, Thrown> {
        let retriers = items(&state["Retry"]);
        let mut retries = vec![0; retriers.len()];
        loop {
            let thrown = match self.attempt(state, branch).await {
                Err(thrown) => thrown,
                result => return result,
            };
            let Some(index) = retriers
                .iter()
                .position(|retrier| applies(retrier, &thrown))
            else {
                return Err(thrown);
            };
            if i64::from(retries[index]) >= retriers[index]["MaxAttempts"].as_i64().unwrap_or(3) {
                return Err(thrown);
            }
            sleep(self.pause(&retriers[index], retries[index])).await;
            retries[index] += 1;
        }
    }

    fn pause(&self, retrier: &Value, retries: i32) -> Duration {
        let account = self.client.account();
        let number = |key: &str, usual: f64| retrier[key].as_f64().unwrap_or(usual);
        let grown = number("IntervalSeconds", 1.0) * number("BackoffRate", 2.0).powi(retries);
        let mut seconds = grown.min(number("MaxDelaySeconds", f64::MAX));
        if retrier["JitterStrategy"] == "FULL" {
            seconds *= account.random() as f64 / u128::MAX as f64;
        }
        Duration::from_secs_f64(seconds)
            .min(account.faults.longest_retry_pause(&self.execution["Input"]))
    }

    async fn attempt(&self, state: &Value, branch: &mut Branch) -> Result<Value, Thrown> {
        let account = self.client.account();
        let mut answer = None;
        if text(&state["Resource"]).ends_with(".waitForTaskToken") {
            let (token, (sender, receiver)) = (account.new_id(), oneshot::channel());
            branch.variables["states"]["context"]["Task"] = json!({"Token": token});
            account.state().tasks.insert(token, sender);
            answer = Some(receiver);
        }
        let arguments = branch.fill(&state["Arguments"]);
        let seconds = branch.fill(&state["TimeoutSeconds"]).as_u64();
        self.record(
            branch,
            "TaskScheduled",
            (
                "taskScheduled",
                json!({"parameters": arguments.to_string()}),
            ),
        );
        self.record(branch, "TaskStarted", ("taskStarted", json!({})));
        let work = async {
            let result = self.invoke(&arguments).await?;
            let Some(answer) = answer else {
                return Ok(result);
            };
            self.record(branch, "TaskSubmitted", ("taskSubmitted", json!({})));
            answer.await.unwrap()
        };
        let Ok(result) =
            tokio::time::timeout(seconds.map_or(Duration::MAX, Duration::from_secs), work).await
        else {
            self.record(branch, "TaskTimedOut", ("taskTimedOut", json!({})));
            return Err(Thrown {
                error: "States.Timeout".to_owned(),
                cause: String::new(),
            });
        };
        match &result {
            Ok(output) => self.record(
                branch,
                "TaskSucceeded",
                ("taskSucceeded", json!({"output": output.to_string()})),
            ),
            Err(Thrown { error, cause }) => self.record(
                branch,
                "TaskFailed",
                ("taskFailed", json!({"error": error, "cause": cause})),
            ),
        }
        result
    }

    async fn invoke(&self, arguments: &Value) -> Result<Value, Thrown> {
        let invocation = Invocation::new(
            text(&arguments["FunctionName"]),
            Delivery::Answer,
            &arguments["Payload"],
        );
        let invoked = self
            .client
            .invoke(invocation.unwrap())
            .await
            .map_err(|error| Thrown {
                error: format!("Lambda.{}", cause(&error).unwrap_or("ServiceException")),
                cause: String::new(),
            })?;
        let payload: Value = serde_json::from_slice(&invoked.payload).unwrap();
        match invoked.has_failed {
            true => Err(Thrown {
                error: text(&payload["errorType"]),
                cause: payload.to_string(),
            }),
            false => Ok(json!({"Payload": payload})),
        }
    }
}
