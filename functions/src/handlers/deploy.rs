//! Calls a deploy step's function or state machine, at most once, and awaits it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_config::{Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_lambda::{error::ProvideErrorMetadata, primitives::Blob};
use aws_sdk_sfn::types::ExecutionStatus;
use backon::{ExponentialBuilder, Retryable};
use plangate_base::{Code, Digest, Failure, Span, StageKey, StepKey, arn::Arn};
use plangate_expression::Expression;
use plangate_run::{
    deploy,
    event::{Event, StageEvent, TaskResult},
    machine::Task,
    steps::deploy::Deployment,
    transition::Reply,
};
use plangate_runner::now;
use plangate_spec::{Action, DeployTarget};
use plangate_store::{ServiceResult, Unavailable};
use serde_json::Value;

use crate::services::{
    control::{Control, random_hex},
    errors::refusal,
    stages::stage_spec,
};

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

fn explain<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>(
    service: &'static str,
    arn: &str,
    error: E,
) -> anyhow::Error {
    match error.code().filter(|code| FINAL.contains(code)) {
        Some(code) => Failure::new(
            Code::DeployFailed,
            format!("{arn} cannot be called: {code}"),
            "check the ARN; an admin must have named it in the stack's DeployTargets, which has none by default",
        )
        .into(),
        None => {
            let unavailable = Unavailable::new(service, error.code());
            anyhow::Error::from(error).context(unavailable)
        }
    }
}

fn config_for(control: &Control, arn: &str) -> SdkConfig {
    control
        .config
        .to_builder()
        .region(Region::new(
            Arn::parse(arn).map_or("", |arn| arn.region).to_owned(),
        ))
        .build()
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
        at: now(),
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
    let config = config_for(control, arn);
    let described = aws_sdk_lambda::Client::new(&config)
        .get_function_configuration()
        .function_name(arn)
        .send()
        .await;
    let settings = described.map_err(|error| explain("Lambda", arn, error))?;
    // The SDK's retries would run the function again.
    let config = config
        .into_builder()
        .retry_config(RetryConfig::disabled())
        .timeout_config(TimeoutConfig::disabled());
    let lambda = aws_sdk_lambda::Client::new(&config.build());
    // A cold start is not counted in a function's timeout.
    let fence =
        now() + Span::seconds(u64::from(settings.timeout.unwrap_or(900).unsigned_abs()) + 20);
    let deployment = Deployment::Invoking {
        caller: Digest::of(random_hex()),
        fence,
    };
    if !begin(control, task, &deployment).await? {
        return Ok(());
    }
    let request = lambda.invoke().function_name(arn).payload(Blob::new(input));
    // A throttled call has surely not run.
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_factor(3.0);
    let sent = (|| request.clone().send())
        .retry(pauses)
        .when(|error| error.code() == Some("TooManyRequestsException"))
        .await;
    let reply = match sent {
        Ok(reply) => reply,
        Err(error) => {
            if error
                .raw_response()
                .is_some_and(|response| response.status().is_client_error())
            {
                control
                    .tell(&task.stage, StageEvent::DeployWithdrawn(deployment))
                    .await?;
            }
            return Err(explain("Lambda", arn, error));
        }
    };
    let mut failure = None;
    if reply.function_error.is_some() {
        let said: Value = reply
            .payload
            .and_then(|payload| serde_json::from_slice(payload.as_ref()).ok())
            .unwrap_or_default();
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
    let machines = aws_sdk_sfn::Client::new(&config_for(control, machine));
    let described = machines
        .describe_state_machine()
        .state_machine_arn(unqualified)
        .send()
        .await
        .map_err(|error| explain("Step Functions", machine, error))?;
    if described.r#type.as_str() != "STANDARD" {
        return Err(Failure::new(
            Code::DeployFailed,
            format!("{machine} is an express machine, which cannot be awaited"),
            "use a standard one",
        )
        .into());
    }
    match machines
        .start_execution()
        .state_machine_arn(machine)
        .name(name)
        .input(input)
        .send()
        .await
    {
        Err(error) if error.code() != Some("ExecutionAlreadyExists") => {
            return Err(explain("Step Functions", machine, error));
        }
        _ => {}
    }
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
    let execution = match aws_sdk_sfn::Client::new(&config_for(control, arn))
        .describe_execution()
        .execution_arn(arn)
        .send()
        .await
    {
        Err(error) if error.code() == Some("ExecutionDoesNotExist") => return Ok(false),
        described => described
            .blame("Step Functions")
            .context("describing a deploy step's execution")?,
    };
    let failure = match &execution.status {
        ExecutionStatus::Running => return Ok(false),
        ExecutionStatus::Succeeded => None,
        status => {
            let said: Vec<&str> = [execution.error(), execution.cause()]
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
    let machines = aws_sdk_sfn::Client::new(&config_for(control, arn));
    match machines
        .stop_execution()
        .execution_arn(arn)
        .cause("plangate stopped the deploy step")
        .send()
        .await
    {
        Err(error) if error.code() != Some("ExecutionDoesNotExist") => {
            Err(explain("Step Functions", arn, error))
        }
        _ => {
            end(
                control,
                stage,
                &Deployment::Executing {
                    arn: arn.to_owned(),
                },
                Some(failed(format!("{arn} was stopped"))),
            )
            .await
        }
    }
}
