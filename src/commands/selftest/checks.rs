//! The checks. Each returns what it saw, or a failure with a hint.

use anyhow::{Result, ensure};
use plangate_api::{Health, OutputsView, RunView};
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_run::records::status::{Status, StepStatus};
use plangate_spec::{
    adjust::Options,
    selftest::{DENIAL, Delivered, OUTPUT, PROBE_HELD},
};
use serde_json::Value;

use super::{
    report::SelftestReport,
    runs::{self, PAUSE, unexpected},
};
use crate::client::Client;

/// The output's value after the first apply.
const FIRST: &str = "one";
/// The message of the `check` block in main.tf.
const FAILED_CHECK: &str = "The self-test is unwell";
/// How often the event is looked for. A new rule of EventBridge can take a minute to work.
const LOOKS: usize = 90;
/// How often `doctor` is asked again for a tick. It waits ten seconds for one each time.
const TICK_LOOKS: usize = 7;

/// What `doctor` finds. A stack that is less than a minute old has had no tick yet, so that is waited for.
pub async fn diagnoses(client: &Client, mut health: Health, report: &SelftestReport) {
    for _ in 0..TICK_LOOKS {
        if health
            .checks
            .iter()
            .any(|found| found.check == "tick" && found.hint.is_some())
        {
            health = client.get("/health", &[]).await.unwrap_or(health);
        }
    }
    // A role that refuses is some pipeline's fault, not the deployment's. A note proves nothing.
    for found in health
        .checks
        .into_iter()
        .filter(|found| found.check != "roles" && found.advice.is_none())
    {
        report.diagnosed(found);
    }
}

/// Each check after the first apply needs what that made.
pub async fn on_lambda(client: &Client, id: &ProvisionerId, report: &SelftestReport) {
    const AFTER_APPLY: [&str; 9] = [
        "scripts",
        "isolation",
        "outputs",
        "parameter",
        "event",
        "policy",
        "rollback",
        "cancel",
        "rollout",
    ];
    if !report.note("preview", preview(client, id).await) {
        return report.skip(
            &[["approval"].as_slice(), &AFTER_APPLY].concat(),
            "a preview failed",
        );
    }
    let run = match first_apply(client, id).await {
        Ok(run) => run,
        Err(error) => {
            report.note("approval", Err(error));
            return report.skip(&AFTER_APPLY, "the first apply failed");
        }
    };
    report.note(
        "approval",
        Ok("a plan waited, and was applied once it was approved".to_owned()),
    );
    report.note("scripts", scripts(&run));
    report.note(
        "isolation",
        isolation(client, &run, &["plan", "apply"]).await,
    );
    report.note(
        "outputs",
        output_is_first(client, id)
            .await
            .map(|()| "the API has the output".to_owned()),
    );
    deliveries(client, id, report).await;
    report.note("policy", policy(client, id).await);
    report.note("rollback", rollback(client, id).await);
    report.note("cancel", cancel(client, id).await);
    report.note("rollout", rollout(client, id).await);
}

pub async fn in_codebuild(
    client: &Client,
    id: &ProvisionerId,
    report: &SelftestReport,
    wanted: bool,
) {
    if !wanted {
        return report.skip(&["codebuild"], "--no-codebuild");
    }
    let check = async {
        runs::register(client, id, include_str!("codebuild.yaml")).await?;
        let run = runs::start(client, id, &[], Options::default()).await?;
        let run = runs::reaches(client, &run, Status::Succeeded).await?;
        let steps: Vec<&str> = run.steps.iter().map(|step| step.id.as_str()).collect();
        isolation(client, &run, &steps).await?;
        Ok(
            "builds planned and applied, and were kept from others' state and from the table"
                .to_owned(),
        )
    };
    report.note("codebuild", check.await);
}

async fn preview(client: &Client, id: &ProvisionerId) -> Result<String> {
    runs::register(client, id, include_str!("lambda.yaml")).await?;
    let run = runs::start(
        client,
        id,
        &[],
        Options {
            preview: true,
            ..Options::default()
        },
    )
    .await?;
    isolation(
        client,
        &runs::reaches(client, &run, Status::Succeeded).await?,
        &["plan"],
    )
    .await?;
    Ok("a preview made a plan".to_owned())
}

/// The scripts that follow the apply have a check of their own.
async fn first_apply(client: &Client, id: &ProvisionerId) -> Result<RunView> {
    let run = runs::start(client, id, &[("value", FIRST)], Options::default()).await?;
    runs::reaches(client, &run, Status::AwaitingApproval).await?;
    let run = runs::approve(client, &run).await?;
    ensure!(
        runs::step(&run, "apply").is_some_and(|step| step.status == StepStatus::Succeeded),
        unexpected(&run)
    );
    Ok(run)
}

fn scripts(run: &RunView) -> Result<String> {
    if let Some(error) = runs::step(run, "utilities").and_then(|step| step.error.as_ref())
        && error.code == Code::ScriptFailed
    {
        return Err(Failure {
            hint: "run `plangate toolchain push`".to_owned(),
            ..error.clone()
        }
        .into());
    }
    ensure!(run.line.status == Status::Succeeded, unexpected(run));
    Ok(
        "a script had tar, gzip, find, jq, curl and unzip, and left no process for the next"
            .to_owned(),
    )
}

/// A job that reaches either fails. This sees that each did try.
async fn isolation(client: &Client, run: &RunView, steps: &[&str]) -> Result<String> {
    for step in steps {
        let untried = Failure::new(
            Code::Internal,
            format!("step `{step}` did not try to reach beyond its job"),
            "deploy and install the same release",
        );
        ensure!(
            runs::log(client, run, step).await?.contains(PROBE_HELD),
            untried
        );
    }
    Ok("a plan and an apply were refused another provisioner's state, and the table".to_owned())
}

/// `place` should hold the first value.
fn holds_first(place: &str, found: Option<Value>, hint: &str) -> Result<(), Failure> {
    match found {
        Some(value) if value == FIRST => Ok(()),
        other => {
            let found = other.map_or("nothing".to_owned(), |value| value.to_string());
            Err(Failure::new(
                Code::MissingOutput,
                format!("{place} has {found} for \"{FIRST}\""),
                hint,
            ))
        }
    }
}

async fn output_is_first(client: &Client, id: &ProvisionerId) -> Result<()> {
    let mut view: OutputsView = client
        .get(&format!("/provisioners/{id}/outputs"), &[])
        .await?;
    let found = view.outputs.remove(OUTPUT).map(|output| output.value);
    Ok(holds_first("the API", found, "read the stack's log group")?)
}

async fn delivered(client: &Client, id: &ProvisionerId) -> Result<Delivered> {
    let mut looks = 0;
    loop {
        let found: Delivered = client.get(&format!("/selftests/{id}"), &[]).await?;
        looks += 1;
        if found.event.is_some() || looks == LOOKS {
            return Ok(found);
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn deliveries(client: &Client, id: &ProvisionerId, report: &SelftestReport) {
    let note = |check: &str, place: &str, found, hint: &str| {
        let outcome = holds_first(place, found, hint).map(|()| format!("{place} has the output"));
        report.note(check, outcome.map_err(Into::into));
    };
    let Delivered {
        has_parameters,
        parameter,
        event,
    } = match delivered(client, id).await {
        Ok(found) => found,
        Err(error) => {
            report.note("parameter", Err(error));
            return report.skip(&["event"], "it could not be looked for");
        }
    };
    if has_parameters {
        let hint = "see whether the account has its 10,000 parameters";
        note(
            "parameter",
            "Parameter Store",
            parameter.map(Value::from),
            hint,
        );
    } else {
        report.skip(
            &["parameter"],
            "the stack's OutputParameters leaves the self-test out",
        );
    }
    note(
        "event",
        "the event bus",
        event,
        "enable the stack's SelftestRule on the bus EventBusName",
    );
}

async fn policy(client: &Client, id: &ProvisionerId) -> Result<String> {
    let run = runs::start(
        client,
        id,
        &[("value", "forbidden"), ("then", "end")],
        Options::default(),
    )
    .await?;
    let run = runs::reaches(client, &run, Status::Failed).await?;
    let is_denial =
        |error: &Failure| error.code == Code::PolicyDenied && error.message.contains(DENIAL);
    ensure!(
        run.line.error.as_ref().is_some_and(is_denial),
        unexpected(&run)
    );
    Ok("a plan that a policy denies was not applied".to_owned())
}

async fn rollback(client: &Client, id: &ProvisionerId) -> Result<String> {
    let run = runs::start(
        client,
        id,
        &[("value", "two"), ("then", "fail")],
        Options::default(),
    )
    .await?;
    runs::reaches(client, &run, Status::AwaitingApproval).await?;
    let run = runs::approve(client, &run).await?;
    ensure!(run.line.status == Status::RolledBack, unexpected(&run));
    output_is_first(client, id).await?;
    Ok("a script failed, and the apply before it was undone".to_owned())
}

async fn cancel(client: &Client, id: &ProvisionerId) -> Result<String> {
    let run = runs::start(
        client,
        id,
        &[("value", FIRST), ("then", "hang")],
        Options::default(),
    )
    .await?;
    let has_job = |run: &RunView| runs::step(run, "hang").is_some_and(|step| step.has_log);
    loop {
        let view = runs::until(client, &run, |run| {
            has_job(run) || run.line.status == Status::AwaitingApproval
        })
        .await?;
        ensure!(view.line.status == Status::Running, unexpected(&view));
        if runs::log(client, &view, "hang").await?.contains("hanging") {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    runs::cancel(client, &run).await?;
    runs::reaches(client, &run, Status::Cancelled).await?;
    Ok("a running script was stopped".to_owned())
}

async fn rollout(client: &Client, id: &ProvisionerId) -> Result<String> {
    runs::register(client, id, include_str!("rollout.yaml")).await?;
    let run = runs::start(client, id, &[], Options::default()).await?;
    runs::reaches(client, &run, Status::AwaitingApproval).await?;
    let run = runs::approve(client, &run).await?;
    let is_of_check =
        |error: &Failure| error.code == Code::WatchFailed && error.message.contains(FAILED_CHECK);
    ensure!(
        run.line.status == Status::RolledBack && run.line.error.as_ref().is_some_and(is_of_check),
        unexpected(&run)
    );
    output_is_first(client, id).await?;
    Ok("a watch saw a `check` block fail, and the batch before it was undone".to_owned())
}
