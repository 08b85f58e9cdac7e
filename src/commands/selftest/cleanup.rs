//! Removes what a self-test made, and what earlier ones left if they were killed.

use anyhow::Result;
use plangate_api::{PipelineView, RunLine};
use plangate_base::{Code, Failure, ProvisionerId, Span};
use plangate_runner::now;
use plangate_spec::selftest::Selftest;
use reqwest::Method;
use serde_json::{Value, json};

use super::runs;
use crate::client::Client;

/// No self-test takes this long, so one that is older is not still going.
const ABANDONED: Span = Span::minutes(180);

pub async fn run(client: &Client, own: &Selftest) -> Result<String> {
    let pipelines: Vec<PipelineView> = client.list("/pipelines", &[], usize::MAX).await?;
    let abandoned = pipelines
        .iter()
        .filter(|pipeline| pipeline.updated_at + ABANDONED < now());
    let abandoned = abandoned.filter_map(|pipeline| Selftest::of(pipeline.name.as_str()));
    for test in [own.clone()].into_iter().chain(abandoned) {
        // A job of one makes the other's state, so both must have stopped.
        for id in test.provisioners() {
            stop_runs(client, id).await?;
        }
        for id in test.provisioners() {
            client
                .send::<Value>(Method::DELETE, &format!("/selftests/{id}"), &json!({}))
                .await?;
            let unregistered = client
                .send::<Value>(Method::DELETE, &format!("/pipelines/{id}"), &json!({}))
                .await;
            unless(Code::NotFound, unregistered.map(drop))?;
        }
    }
    Ok(
        "its pipelines, state, revisions and parameters are gone; its runs stay as history"
            .to_owned(),
    )
}

async fn stop_runs(client: &Client, id: &ProvisionerId) -> Result<()> {
    let lines: Vec<RunLine> = client
        .list("/runs", &[("pipeline", Some(id.to_string()))], usize::MAX)
        .await?;
    for line in lines.iter().filter(|line| !line.status.has_ended()) {
        // It may have ended since it was listed.
        unless(Code::Conflict, runs::cancel(client, &line.id).await)?;
        runs::until(client, &line.id, |_| false).await?;
    }
    Ok(())
}

fn unless(harmless: Code, result: Result<()>) -> Result<()> {
    match result {
        Err(error)
            if error
                .downcast_ref::<Failure>()
                .is_some_and(|failure| failure.code == harmless) =>
        {
            Ok(())
        }
        other => other,
    }
}
