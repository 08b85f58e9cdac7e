//! A run in HCP Terraform or Terraform Enterprise. The engine only watches it, and it goes on when the engine
//! ends, so the runner has to stop it and see that it has.

use std::{fs::File, io::BufReader, time::Duration};

use anyhow::{Context, Result};
use reqwest::{Client, Method};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    download,
    engine::{Engine, unsupported},
    job::Job,
};

const ENDED: [&str; 6] = [
    "applied",
    "planned_and_finished",
    "discarded",
    "errored",
    "canceled",
    "force_canceled",
];

/// What the engine writes in the place of a plan.
#[derive(Deserialize)]
struct Bookmark {
    hostname: String,
    run_id: String,
}

pub struct RemoteRun {
    client: Client,
    url: String,
    token: String,
}

/// In the order that the engine looks.
fn token(job: &Job, engine: &Engine, host: &str) -> Option<String> {
    let written = engine.initialised_backend()["config"]["token"]
        .as_str()
        .map(str::to_owned);
    let names_host = |name: &str| {
        name.replace("__", "-")
            .replace('_', ".")
            .eq_ignore_ascii_case(host)
    };
    let exported = engine
        .environment
        .entries()
        .find(|(name, _)| name.strip_prefix("TF_TOKEN_").is_some_and(names_host));
    let configured = || {
        Some(
            job.assignment
                .network
                .registries
                .get(host)?
                .token
                .as_ref()?
                .expose()
                .trim()
                .to_owned(),
        )
    };
    written
        .or(exported.map(|(_, token)| token.clone()))
        .or_else(configured)
}

impl RemoteRun {
    /// `None` for a plan that was made here.
    pub fn of(job: &Job, engine: &Engine) -> Result<Option<Self>> {
        let Ok(Bookmark { hostname, run_id }) =
            serde_json::from_reader(BufReader::new(File::open(engine.plan_file())?))
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            client: download::client(&job.assignment.network.ca_bundle)?.build()?,
            token: token(job, engine, &hostname)
                .with_context(|| format!("there is no token for {hostname}"))?,
            url: format!("https://{hostname}/api/v2/runs/{run_id}"),
        }))
    }

    async fn call(&self, method: Method, path: &str) -> Result<Value> {
        let request = self
            .client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token);
        let response = request
            .header("content-type", "application/vnd.api+json")
            .send()
            .await?;
        let body = response.error_for_status()?.bytes().await?;
        Ok(
            serde_json::from_slice::<Value>(&body).unwrap_or_default()["data"]["attributes"]
                .clone(),
        )
    }

    /// A server from before saved plans makes an ordinary run, which would hold the workspace's lock.
    pub async fn require_saved(&self, job: &Job) -> Result<()> {
        if self.call(Method::GET, "").await?["save-plan"] == true {
            return Ok(());
        }
        self.stop(job).await?;
        Err(unsupported("this server's release").into())
    }

    /// Ends the run if it has not ended, and returns whether it was applied.
    pub async fn stop(&self, job: &Job) -> Result<bool> {
        let (mut asked, mut failures) = (None, 0);
        loop {
            match self.call(Method::GET, "").await {
                Err(error) if failures == 10 => {
                    return Err(error.context("the remote run may still be at work"));
                }
                Err(_) => failures += 1,
                Ok(run)
                    if let Some(status) =
                        ENDED.into_iter().find(|status| run["status"] == *status) =>
                {
                    job.log
                        .line(&format!("The remote run has ended as {status}"));
                    return Ok(status == "applied");
                }
                Ok(run) => {
                    let action = ["cancel", "discard"]
                        .into_iter()
                        .find(|action| run["actions"][format!("is-{action}able")] == true);
                    // The run may have moved on since it was read, and then refuses.
                    if let Some(action) = action.filter(|_| action != asked)
                        && self
                            .call(Method::POST, &format!("/actions/{action}"))
                            .await
                            .is_ok()
                    {
                        asked = Some(action);
                    }
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
