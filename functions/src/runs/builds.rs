//! Runners in CodeBuild.

use anyhow::{Context, Result};
use plangate_aws::{Refusal, cause};
use plangate_base::{Code, Failure, Span};
use plangate_run::{
    records::job::{Job, Shortage},
    steps::jobs::Launched,
};
use plangate_spec::{credentials::Credentials, protocol::Launch};

use crate::{
    control::{Control, errors::shortage},
    ports::Build,
    settings::function,
};

/// CodeBuild's limit.
const MOST_MINUTES: u64 = 36 * 60;
/// A build's timeout also counts its start, which the runner does not see.
const MARGIN_MINUTES: u64 = 15;
const LAUNCH: &str = "PLANGATE_LAUNCH";

impl Control {
    /// `timeout` is the step's.
    pub async fn start_build(&self, launch: &Launch, job: &Job, timeout: Span) -> Result<Launched> {
        let builds = &self.ports.builds;
        // Another would only stand behind it in CodeBuild's queue.
        if let Some(earlier) = &job.build
            && builds
                .in_progress(earlier)
                .await
                .context("reading a build")?
                .is_some()
        {
            return Ok(Launched::Waits(Shortage::BuildHost));
        }
        let minutes = MOST_MINUTES.min(timeout.duration().as_secs() / 60 + 2 * MARGIN_MINUTES);
        let variables = [
            (LAUNCH, serde_json::to_string(launch)?),
            ("PLANGATE_IN_CODEBUILD", "true".to_owned()),
            ("PLANGATE_MINUTES", (minutes - MARGIN_MINUTES).to_string()),
        ];
        let build = Build {
            image: job.placement.runner_choice.image.clone(),
            minutes,
            variables: variables
                .map(|(name, value)| (name.to_owned(), value))
                .into(),
        };
        match builds.start(build).await {
            Ok(id) => Ok(Launched::Started { build: Some(id) }),
            Err(error) if cause(&error) == Some("InvalidInputException") => {
                let said = error.downcast_ref().and_then(Refusal::message);
                let message = format!("CodeBuild refused the job: {}", said.unwrap_or_default());
                Err(Failure::new(Code::RunnerNotStarted, message, "check the `image`").into())
            }
            Err(error) => shortage(error).context("starting a build"),
        }
    }

    /// Whether `identity` is the session of the very build that was started with `launch`.
    ///
    /// Whoever may read builds can read the launch token. But only CodeBuild can assume the build role, and it names each
    /// session for its build.
    pub async fn is_build_of(&self, launch: &Launch, identity: &Credentials) -> Result<bool> {
        let caller = self.ports.roles.identify(identity).await;
        let caller = caller.context("asking whose credentials a build gave")?;
        let settings = &self.settings;
        let role: String = settings.variable("PLANGATE_BUILD_ROLE")?;
        let sessions = format!(
            "arn:{}:sts::{}:assumed-role/{role}/AWSCodeBuild-",
            settings.partition, settings.account
        );
        let Some(uuid) = caller.as_ref().and_then(|arn| arn.strip_prefix(&sessions)) else {
            return Ok(false);
        };
        let id = format!("{}:{uuid}", function(&settings.stack, "runner"));
        let variables = self.ports.builds.in_progress(&id).await;
        let variables = variables.context("reading a build")?.unwrap_or_default();
        Ok(variables.get(LAUNCH) == Some(&serde_json::to_string(launch)?))
    }
}
