//! A run in HCP Terraform or Terraform Enterprise. The engine only watches it, and it goes on when the engine
//! ends, so the runner has to stop it and see that it has.

use std::{
    fs::{self, File},
    io::BufReader,
    time::Duration,
};

use anyhow::{Context, Result};
use plangate_base::{Code, Failure};
use plangate_plan::redact::Sensitive;
use plangate_spec::{job::PlanJobSpec, surgery::Surgery};
use reqwest::{Client, Method};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    download,
    engine::{Engine, unsupported},
    session::job::Job,
};

const USUAL_HOST: &str = "app.terraform.io";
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

pub struct RemoteRun(Resource);

/// A run or a workspace in the service's API.
struct Resource {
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

/// The engine sends variables to a remote run as run variables, which the service cannot mark as sensitive.
pub async fn refuse_secrets(
    job: &Job,
    engine: &Engine,
    job_spec: &PlanJobSpec,
    secrets: &Sensitive,
) -> Result<()> {
    let backend = engine.initialised_backend();
    let is_planned = !(job_spec.surgery.as_ref()).is_some_and(Surgery::edits_the_file);
    if backend["type"] != "cloud" || secrets.is_empty() || !is_planned {
        return Ok(());
    }
    let mut variables = String::new();
    for file in &engine.values.variables {
        variables += &fs::read_to_string(file)?;
    }
    let exported = engine
        .environment
        .entries()
        .filter(|(name, _)| name.starts_with("TF_VAR_"));
    variables.extend(exported.map(|(_, value)| format!("\n{value}")));
    if secrets.found_in(&variables).is_empty()
        || runs_locally(job, engine, &backend["config"]).await?
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::RemoteUnsupported,
        "a variable holds a secret, which the remote workspace would keep as a run variable that is not sensitive",
        "set it as a sensitive variable of that workspace, and take it out of the pipeline",
    )
    .into())
}

/// Whether the workspace of a `cloud` block only keeps the state.
async fn runs_locally(job: &Job, engine: &Engine, config: &Value) -> Result<bool> {
    let setting = |written: &Value, variable: &str| {
        let exported = engine.environment.0.get(variable).cloned();
        written.as_str().map(str::to_owned).or(exported)
    };
    let host = setting(&config["hostname"], "TF_CLOUD_HOSTNAME").unwrap_or(USUAL_HOST.to_owned());
    let organization = setting(&config["organization"], "TF_CLOUD_ORGANIZATION");
    let name = setting(&config["workspaces"]["name"], "TF_WORKSPACE");
    let (organization, name) = organization
        .zip(name)
        .context("the `cloud` block names no workspace")?;
    let workspace = Resource::new(
        job,
        engine,
        &host,
        &format!("organizations/{organization}/workspaces/{name}"),
    )?;
    Ok(workspace.call(Method::GET, "").await?["execution-mode"] == "local")
}

impl Resource {
    fn new(job: &Job, engine: &Engine, host: &str, path: &str) -> Result<Self> {
        Ok(Self {
            client: download::client(&job.assignment.network.ca_bundle)?.build()?,
            token: token(job, engine, host)
                .with_context(|| format!("there is no token for {host}"))?,
            url: format!("https://{host}/api/v2/{path}"),
        })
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
}

impl RemoteRun {
    /// `None` for a plan that was made here.
    pub fn of(job: &Job, engine: &Engine) -> Result<Option<Self>> {
        let Ok(Bookmark { hostname, run_id }) =
            serde_json::from_reader(BufReader::new(File::open(engine.plan_file())?))
        else {
            return Ok(None);
        };
        let run = Resource::new(job, engine, &hostname, &format!("runs/{run_id}"))?;
        Ok(Some(Self(run)))
    }

    /// A server from before saved plans makes an ordinary run, which would hold the workspace's lock.
    pub async fn require_saved(&self, job: &Job) -> Result<()> {
        if self.0.call(Method::GET, "").await?["save-plan"] == true {
            return Ok(());
        }
        self.stop(job).await?;
        Err(unsupported("this server's release").into())
    }

    /// Ends the run if it has not ended, and returns whether it was applied.
    pub async fn stop(&self, job: &Job) -> Result<bool> {
        let (mut asked, mut failures) = (None, 0);
        loop {
            match self.0.call(Method::GET, "").await {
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
                            .0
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
