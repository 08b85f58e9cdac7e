//! Lambda, and CodeBuild's queue.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Delivery, Invocation, Invoked};
use plangate_base::{Span, Time};
use plangate_functions::ports::{Build, Builds, Functions, RunningBuild};
use serde_json::{Value, json};
use tokio::{task::spawn_local, time::sleep};

use super::{Client, Service, refusal};
use crate::{
    account::{Account, Function},
    faults::Mishap,
    template::Access,
};

const LAMBDA: Service = ("lambda", "Lambda");
const CODEBUILD: Service = ("codebuild", "CodeBuild");
/// What a new account does not have, and an established one does.
const CONCURRENCY: u64 = 1000;
/// The pauses of an event that Lambda has no room for double up to this, and then it is dropped.
const LONGEST_PAUSE: Duration = Duration::from_secs(512);

/// `function` is a name or an ARN.
fn name_of(function: &str) -> &str {
    function.rsplit(':').next().unwrap_or_default()
}

fn find(account: &Account, function: &str) -> Result<Function> {
    let found = account.state().functions.get(name_of(function)).cloned();
    found.ok_or_else(|| refusal(LAMBDA, 404, "ResourceNotFoundException"))
}

fn error(kind: &str) -> Value {
    json!({"errorType": kind, "errorMessage": "the function did not answer"})
}

async fn cue(file: Option<&Path>) {
    match file {
        Some(file) => {
            while !file.exists() {
                sleep(Duration::from_millis(20)).await
            }
        }
        None => std::future::pending().await,
    }
}

/// A function that is killed or times out is dropped where it stands.
async fn run_once(
    account: &Account,
    function: &Function,
    event: Value,
    mishap: &Mishap,
) -> Result<Value, Value> {
    let timeout = mishap.timeout.unwrap_or(function.timeout);
    let deadline = Time(account.now().0 + timeout);
    tokio::select! {
        biased;
        answer = account.unless_it_panics((function.code)(event, deadline)) => answer.unwrap_or(Err(error("Runtime.ExitError"))),
        () = sleep(timeout) => Err(error("Sandbox.Timedout")),
        () = cue(mishap.killed_on.as_deref()) => Err(error("Runtime.ExitError")),
    }
}

async fn run(
    account: Arc<Account>,
    function: Function,
    event: Value,
    mishap: Mishap,
) -> Result<Value, Value> {
    if mishap.crashes {
        return Err(error("Runtime.ExitError"));
    }
    if let Some(later) = mishap.twin {
        let (account, function, event) = (account.clone(), function.clone(), event.clone());
        spawn_local(async move {
            sleep(later).await;
            _ = run_once(&account, &function, event, &Mishap::default()).await;
        });
    }
    let answer = run_once(&account, &function, event, &mishap).await;
    if mishap.loses_its_answer {
        Err(error("Runtime.ExitError"))
    } else {
        answer
    }
}

#[async_trait]
impl Functions for Client {
    async fn invoke(&self, invocation: Invocation) -> Result<Invoked> {
        let account = self.reach(LAMBDA, "Invoke", &invocation.function).await?;
        let name = name_of(&invocation.function);
        let own_name = name.strip_prefix("plangate-");
        if let Some(name) = own_name {
            self.authorize(LAMBDA, Access::to_function(name))?;
        }
        let function = find(&account, name)?;
        let event: Value = serde_json::from_slice(&invocation.payload)?;
        let (faults, name, tenant) = (
            account.faults.clone(),
            own_name.unwrap_or(name).to_owned(),
            invocation.tenant,
        );
        let mishap_of = move |event: &Value| faults.mishap(&name, tenant.as_deref(), event);
        let mut mishap = mishap_of(&event);

        if invocation.delivery == Delivery::Event {
            spawn_local(async move {
                let mut pause = Duration::from_secs(1);
                while mishap.is_throttled && pause <= LONGEST_PAUSE {
                    sleep(pause).await;
                    pause *= 2;
                    mishap = mishap_of(&event);
                }
                if !mishap.is_throttled {
                    sleep(mishap.delay).await;
                    _ = run(account, function, event, mishap).await;
                }
            });
            return Ok(Invoked {
                has_failed: false,
                payload: Default::default(),
            });
        }
        if mishap.is_throttled {
            return Err(refusal(LAMBDA, 429, "TooManyRequestsException"));
        }
        // It goes on even if its caller does not.
        let running = spawn_local(run(account, function, event, mishap));
        let answer = running.await?;
        Ok(Invoked {
            has_failed: answer.is_err(),
            payload: answer.unwrap_or_else(|error| error).to_string().into(),
        })
    }

    async fn timeout(&self, function: &str) -> Result<Span> {
        let account = self
            .reach(LAMBDA, "GetFunctionConfiguration", function)
            .await?;
        Ok(Span::seconds(find(&account, function)?.timeout.as_secs()))
    }

    async fn unreserved_concurrency(&self) -> Result<u64> {
        self.reach(LAMBDA, "GetAccountSettings", "").await?;
        Ok(CONCURRENCY)
    }
}

#[async_trait]
impl Builds for Client {
    async fn start(&self, build: Build) -> Result<String> {
        let account = self
            .reach(CODEBUILD, "StartBuild", &format!("{:?}", build.variables))
            .await?;
        let id = format!("plangate-runner:{}", account.new_id());
        let running = RunningBuild {
            variables: build.variables,
            ends: account.now() + Span::minutes(build.minutes),
        };
        account.state().builds.insert(id.clone(), running);
        Ok(id)
    }

    async fn in_progress(&self, id: &str) -> Result<Option<RunningBuild>> {
        let account = self.reach(CODEBUILD, "BatchGetBuilds", id).await?;
        Ok(account.state().builds.get(id).cloned())
    }
}
