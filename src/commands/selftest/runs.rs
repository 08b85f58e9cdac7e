//! Starts and follows the self-test's runs.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use plangate_api::{Decide, Remark, RunView, StartRun, StepView};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_run::records::{job::Shortage, status::Status};
use plangate_spec::adjust::Options;
use reqwest::Method;

use crate::{client::Client, commands::pipelines, follow::read_log};

/// Longer than any one run should take, with a cold start or a build in it.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
pub const PAUSE: Duration = Duration::from_secs(1);

/// Registers the pipeline `text`, named for its one provisioner.
pub async fn register(client: &Client, id: &ProvisionerId, text: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("pipeline.yaml");
    fs::write(&file, text.replace("@NAME@", id.as_str()))?;
    fs::create_dir(folder.path().join("tf"))?;
    fs::write(folder.path().join("tf/main.tf"), include_str!("main.tf"))?;
    pipelines::send(client, &file).await.map(drop)
}

pub async fn start(
    client: &Client,
    id: &ProvisionerId,
    variables: &[(&str, &str)],
    options: Options,
) -> Result<RunId> {
    let variables = variables
        .iter()
        .map(|(name, value)| ((*name).to_owned(), (*value).into()))
        .collect();
    let request = StartRun {
        pipeline: id.as_str().parse()?,
        variables,
        options,
        definition: None,
        working_tree: None,
    };
    Ok(client
        .start("/runs", &request, &Default::default())
        .await?
        .line
        .id)
}

/// The run, once it has ended or is `wanted`.
pub async fn until(
    client: &Client,
    id: &RunId,
    wanted: impl Fn(&RunView) -> bool,
) -> Result<RunView> {
    let give_up = Instant::now() + TIMEOUT;
    loop {
        let run = client.run(id).await?;
        if run.line.status.has_ended() || wanted(&run) {
            return Ok(run);
        }
        // A quota takes days to raise, so there is no use in waiting for it.
        let shortage = run.steps.iter().find_map(|step| step.waits_for);
        if shortage == Some(Shortage::BuildQuota) || Instant::now() > give_up {
            let (message, hint) = match shortage {
                Some(shortage) => (
                    format!("run {id} waits for {}", shortage.awaited()),
                    shortage.hint(),
                ),
                None => (
                    format!("run {id} is still {}", run.line.status),
                    "read the stack's log groups",
                ),
            };
            return Err(Failure::new(Code::Timeout, message, hint).into());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// The run, once it has ended or awaits approval. It is an error if its status is not `status` then.
pub async fn reaches(client: &Client, id: &RunId, status: Status) -> Result<RunView> {
    let run = until(client, id, |run| {
        run.line.status == Status::AwaitingApproval
    })
    .await?;
    if run.line.status == status {
        Ok(run)
    } else {
        Err(unexpected(&run))
    }
}

/// Why a run did not come out as it should have.
pub fn unexpected(run: &RunView) -> anyhow::Error {
    let said = format!("run {} is {}", run.line.id.short(), run.line.status);
    let failure = match &run.line.error {
        None => Failure::new(
            Code::Internal,
            said,
            "see whether a policy of the project asks for more",
        ),
        // Its hint is to try again, which would not help here.
        Some(Failure {
            code: Code::Internal,
            message,
            ..
        }) => Failure::new(
            Code::Internal,
            format!("{said}: {message}"),
            "read the stack's log groups; if a call was denied, look for a changed role or a service control policy",
        ),
        Some(Failure {
            code,
            message,
            hint,
        }) => Failure::new(*code, format!("{said}: {message}"), hint),
    };
    anyhow!(failure)
}

/// Approves what the run waits on, and returns once it has ended.
pub async fn approve(client: &Client, id: &RunId) -> Result<RunView> {
    let decision = Decide {
        comment: Some("plangate selftest".to_owned()),
        ..Decide::default()
    };
    client
        .send::<RunView>(Method::POST, &format!("/runs/{id}/approve"), &decision)
        .await?;
    until(client, id, |run| {
        run.approvals.iter().any(|approval| approval.waiting)
    })
    .await
}

pub async fn cancel(client: &Client, id: &RunId) -> Result<()> {
    let remark = Remark {
        comment: Some("plangate selftest".to_owned()),
    };
    client
        .send::<RunView>(Method::POST, &format!("/runs/{id}/cancel"), &remark)
        .await
        .map(drop)
}

pub fn step<'a>(run: &'a RunView, id: &str) -> Option<&'a StepView> {
    run.steps.iter().find(|step| step.id.as_str() == id)
}

/// Empty if the step has had no job.
pub async fn log(client: &Client, run: &RunView, id: &str) -> Result<String> {
    match step(run, id).filter(|step| step.has_log) {
        Some(step) => read_log(client, &run.line.id, step, &mut None).await,
        None => Ok(String::new()),
    }
}
