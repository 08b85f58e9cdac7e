//! Calls a deploy step's function or state machine, at most once, and awaits it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use backon::{ExponentialBuilder, Retryable};
use plangate_aws::{Delivery, Invocation, Refusal, cause};
use plangate_base::{Code, Digest, Failure, Span, StageKey, StepKey, arn::Arn};
use plangate_expression::Expression;
use plangate_run::{
    machine::{
        deploy,
        event::{Event, StageEvent, TaskResult},
        transition::Reply,
    },
    records::directive::Task,
    steps::deploy::Deployment,
};
use plangate_spec::{Action, DeployTarget};
use serde_json::Value;

use crate::control::{Control, errors::refusal, random_hex, stage_spec};

/// The errors that trying again cannot mend.
const FINAL: [&str; 6] = [
    "AccessDeniedException",
    "ResourceNotFoundException",
    "StateMachineDoesNotExist",
    "StateMachineDeleting",
    "InvalidArn",
    "ValidationException",
];

fn failed(message: String) -> Failure {
    Failure::new(
        Code::DeployFailed,
        message,
        "read the target's own log; then `plangate retry` starts afresh",
    )
    .bounded()
}

fn explain(arn: &str, error: anyhow::Error) -> anyhow::Error {
    match cause(&error).filter(|code| FINAL.contains(code)) {
        Some(code) => Failure::new(
            Code::DeployFailed,
            format!("{arn} cannot be called: {code}"),
            "check the ARN; an admin must have named it in the stack's DeployTargets, which has none by default",
        )
        .into(),
        None => error,
    }
}

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let (reply, stage) = control
        .tell(
            &task.stage,
            StageEvent::Task(task.clone(), TaskResult::Waits),
        )
        .await?;
    let spec = control.spec(&task.stage.run).await?;
    let Some(step) = stage.current().filter(|_| reply == Reply::Taken) else {
        return Ok(());
    };
    let Some((key, Action::Deploy { target, input })) =
        stage.action(stage_spec(&spec, &task.stage)?)
    else {
        bail!("no deploy is in progress")
    };
    if step.deployment().is_none()
        && let Some(provisioner) = control.owed_parameters(&key.run, input).await?
    {
        let awaited = format!("the outputs of {provisioner} to reach Parameter Store");
        return control
            .conclude(&task, TaskResult::DeployPaused(awaited))
            .await;
    }
    let outcome = match (step.deployment(), step.stop()) {
        (Some(Deployment::Executing { arn }), Some(_)) => stop(control, &task.stage, arn).await,
        (None | Some(Deployment::Executing { .. }), None) => {
            call(control, &task, &key, target, input).await
        }
        _ => Ok(()),
    };
    match refusal(outcome)? {
        Ok(()) => Ok(()),
        Err(failure) => {
            control
                .conclude(&task, TaskResult::DeployRefused(failure))
                .await
        }
    }
}

async fn call(
    control: &Control,
    task: &Task,
    key: &StepKey,
    target: &DeployTarget,
    input: &Expression,
) -> Result<()> {
    let known = control.known(&key.run, vec![input]).await?;
    let locations = control.locate(&key.run, input, &known).await?;
    let input = deploy::input(input, &known, &locations, &control.settings.stack)?;
    match target {
        DeployTarget::Function(arn) => invoke(control, task, arn, input).await,
        DeployTarget::StateMachine(arn) => execute(control, task, key, arn, input).await,
    }
}

/// A target's words, less any secret that it was given a reference to. The step's outcome never waits on this.
async fn quote(control: &Control, stage: &StageKey, said: &str) -> String {
    let masked = async {
        let loaded = control.load(stage).await?;
        let Some((_, Action::Deploy { input, .. })) = loaded.stage.action(&loaded.spec) else {
            bail!("no deploy is in progress")
        };
        control.without_secrets(&stage.run, input, said).await
    };
    masked.await.unwrap_or_else(|error| {
        tracing::warn!("masking a deploy target's message: {error:#}");
        "its message is withheld, because the secrets to mask in it could not be read".to_owned()
    })
}

async fn begin(control: &Control, task: &Task, deployment: &Deployment) -> Result<bool> {
    let committed = control
        .handle(Event::of_task(
            task,
            TaskResult::DeployBegun(deployment.clone()),
        ))
        .await?;
    Ok(committed.reply == Reply::Taken)
}

async fn end(
    control: &Control,
    stage: &StageKey,
    deployment: &Deployment,
    failure: Option<Failure>,
) -> Result<()> {
    let event = StageEvent::DeployEnded {
        deployment: deployment.clone(),
        failure,
        at: control.now(),
    };
    // A function's answer cannot be had again, so it is worth more than one try.
    let tries = if matches!(deployment, Deployment::Invoking { .. }) {
        60
    } else {
        0
    };
    let pauses = ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(10))
        .with_max_times(tries);
    (|| control.tell(stage, event.clone()))
        .retry(pauses)
        .await
        .map(drop)
}

async fn invoke(control: &Control, task: &Task, arn: &str, input: String) -> Result<()> {
    let functions = &control.ports.functions;
    let timeout = functions.timeout(arn).await;
    // A cold start is not counted in a function's timeout.
    let fence = control.now() + timeout.map_err(|error| explain(arn, error))? + Span::seconds(20);
    let deployment = Deployment::Invoking {
        caller: Digest::of(random_hex()),
        fence,
    };
    if !begin(control, task, &deployment).await? {
        return Ok(());
    }
    let invocation = Invocation {
        function: arn.to_owned(),
        tenant: None,
        delivery: Delivery::AnswerOnce,
        payload: input.into_bytes(),
    };
    // A throttled call has surely not run.
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_factor(3.0);
    let sent = (|| functions.invoke(invocation.clone()))
        .retry(pauses)
        .when(|error| cause(error) == Some("TooManyRequestsException"))
        .await;
    let reply = match sent {
        Ok(reply) => reply,
        Err(error) => {
            let has_not_run = |refusal: &Refusal| (400..500).contains(&refusal.status);
            if error.downcast_ref().is_some_and(has_not_run) {
                control
                    .tell(&task.stage, StageEvent::DeployWithdrawn(deployment))
                    .await?;
            }
            return Err(explain(arn, error));
        }
    };
    let mut failure = None;
    if reply.has_failed {
        let said: Value = serde_json::from_slice(&reply.payload).unwrap_or_default();
        let said = quote(
            control,
            &task.stage,
            said["errorMessage"]
                .as_str()
                .unwrap_or("it gave no message"),
        )
        .await;
        failure = Some(failed(format!("{arn} failed: {said}")));
    }
    end(control, &task.stage, &deployment, failure).await
}

async fn execute(
    control: &Control,
    task: &Task,
    step: &StepKey,
    machine: &str,
    input: String,
) -> Result<()> {
    let name = format!(
        "plangate-{}-{}",
        step.run,
        &Digest::of(step.to_string()).hex()[..12]
    );
    let parts = Arn::parse(machine).context("the machine has no ARN")?;
    // Without its version or alias.
    let own_name = parts
        .name("stateMachine")
        .context("the ARN is not a state machine's")?;
    let unqualified = Arn {
        resource: &format!("stateMachine:{own_name}"),
        ..parts
    }
    .to_string();
    let arn = Arn {
        resource: &format!("execution:{own_name}:{name}"),
        ..parts
    }
    .to_string();
    if !begin(control, task, &Deployment::Executing { arn: arn.clone() }).await? {
        return Ok(());
    }
    let machines = &control.ports.machines;
    let is_standard = machines.is_standard(&unqualified).await;
    if !is_standard.map_err(|error| explain(machine, error))? {
        return Err(Failure::new(
            Code::DeployFailed,
            format!("{machine} is an express machine, which cannot be awaited"),
            "use a standard one",
        )
        .into());
    }
    let started = machines.start(machine, &name, input).await;
    started.map_err(|error| explain(machine, error))?;
    // Many are over in moments. The sweeper looks after the rest.
    for pause in [200, 400, 800, 1600, 3200] {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        if poll(control, &task.stage, &arn).await? {
            break;
        }
    }
    Ok(())
}

/// Records the execution's end, and returns whether it has ended.
pub async fn poll(control: &Control, stage: &StageKey, arn: &str) -> Result<bool> {
    let described = control.ports.machines.describe(arn).await;
    let Some(execution) = described.context("describing a deploy step's execution")? else {
        return Ok(false);
    };
    let failure = match execution.status.as_str() {
        "RUNNING" => return Ok(false),
        "SUCCEEDED" => None,
        status => {
            let said: Vec<String> = [execution.error, execution.cause]
                .into_iter()
                .flatten()
                .collect();
            Some(failed(format!(
                "{arn} ended as {status}: {}",
                quote(control, stage, &said.join(": ")).await
            )))
        }
    };
    end(
        control,
        stage,
        &Deployment::Executing {
            arn: arn.to_owned(),
        },
        failure,
    )
    .await
    .map(|()| true)
}

async fn stop(control: &Control, stage: &StageKey, arn: &str) -> Result<()> {
    if poll(control, stage, arn).await? {
        return Ok(());
    }
    let stopped = control
        .ports
        .machines
        .stop(arn, "plangate stopped the deploy step")
        .await;
    stopped.map_err(|error| explain(arn, error))?;
    let deployment = Deployment::Executing {
        arn: arn.to_owned(),
    };
    end(
        control,
        stage,
        &deployment,
        Some(failed(format!("{arn} was stopped"))),
    )
    .await
}
