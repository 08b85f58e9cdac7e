//! A build's source is this very executable, so its image needs nothing of ours.

use anyhow::{Context, Result};
use async_trait::async_trait;
use plangate_aws::Client;
use plangate_base::{Span, Time};
use plangate_spec::layout;
use plangate_store::Objects;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::ports::{Build, Builds, RunningBuild};

pub struct CodeBuild {
    pub client: Client,
    pub project: String,
    pub objects: Objects,
    /// The bucket and the folder that hold this executable, once that is known.
    pub source: OnceCell<String>,
}

impl CodeBuild {
    async fn upload_source(&self) -> Result<String> {
        let program = std::env::current_exe()?;
        let folder = layout::runner(&plangate_seal::digest_file(&program)?);
        let key = format!("{folder}plangate");
        if !self.objects.exists(&key).await? {
            self.objects.upload(&key, &program).await?;
        }
        Ok(format!("{}/{folder}", self.objects.bucket()))
    }
}

#[async_trait]
impl Builds for CodeBuild {
    async fn start(&self, build: Build) -> Result<String> {
        let variables =
            (build.variables.iter()).map(|(name, value)| json!({"name": name, "value": value}));
        let input = json!({
            "projectName": self.project,
            "sourceLocationOverride": self.source.get_or_try_init(|| self.upload_source()).await?,
            "imageOverride": build.image,
            "timeoutInMinutesOverride": build.minutes,
            "environmentVariablesOverride": Vec::from_iter(variables),
        });
        let started: Value = self.client.call("StartBuild", input).await?;
        let id = started["build"]["id"].as_str();
        id.map(str::to_owned).context("CodeBuild gave no id")
    }

    async fn in_progress(&self, id: &str) -> Result<Option<RunningBuild>> {
        let found: Value = self
            .client
            .call("BatchGetBuilds", json!({"ids": [id]}))
            .await?;
        let build = &found["builds"][0];
        if build["buildStatus"] != "IN_PROGRESS" {
            return Ok(None);
        }
        let entry = |variable: &Value| {
            Some((
                variable["name"].as_str()?.to_owned(),
                variable["value"].as_str()?.to_owned(),
            ))
        };
        let variables = build["environment"]["environmentVariables"].as_array();
        Ok(Some(RunningBuild {
            variables: variables.into_iter().flatten().filter_map(entry).collect(),
            ends: end_of(build).context("CodeBuild gave no start or no timeout")?,
        }))
    }
}

/// The wait in the queue has a timeout of its own.
fn end_of(build: &Value) -> Option<Time> {
    let mut phases = build["phases"].as_array().into_iter().flatten();
    let queued = phases.find(|phase| phase["phaseType"] == "QUEUED");
    let left_the_queue = queued.and_then(|phase| phase["endTime"].as_f64());
    let began = left_the_queue.or(build["startTime"].as_f64())?;
    let began = Time(jiff::Timestamp::from_second(began as i64).ok()?);
    Some(began + Span::minutes(build["timeoutInMinutes"].as_u64()?))
}
