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
    ports::{Build, RunningBuild},
    settings::function,
};

/// CodeBuild's limit.
const MOST_MINUTES: u64 = 36 * 60;
/// Beyond the step's timeout: for the build to start, and for the runner to stop.
const MARGIN_MINUTES: u64 = 30;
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
        let minutes = MOST_MINUTES.min(timeout.duration().as_secs() / 60 + MARGIN_MINUTES);
        let variables = [
            (LAUNCH, serde_json::to_string(launch)?),
            ("PLANGATE_IN_CODEBUILD", "true".to_owned()),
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

    /// The build that was started with `launch`, if `identity` is its very session.
    ///
    /// Whoever may read builds can read the launch token. But only CodeBuild can assume the build role, and it names each
    /// session for its build.
    pub async fn build_of(
        &self,
        launch: &Launch,
        identity: &Credentials,
    ) -> Result<Option<RunningBuild>> {
        let caller = self.ports.roles.identify(identity).await;
        let caller = caller.context("asking whose credentials a build gave")?;
        let settings = &self.settings;
        let role: String = settings.variable("PLANGATE_BUILD_ROLE")?;
        let sessions = format!(
            "arn:{}:sts::{}:assumed-role/{role}/AWSCodeBuild-",
            settings.partition, settings.account
        );
        let Some(uuid) = caller.as_ref().and_then(|arn| arn.strip_prefix(&sessions)) else {
            return Ok(None);
        };
        let id = format!("{}:{uuid}", function(&settings.stack, "runner"));
        let build = self.ports.builds.in_progress(&id).await;
        let launch = serde_json::to_string(launch)?;
        let is_its = |build: &RunningBuild| build.variables.get(LAUNCH) == Some(&launch);
        Ok(build.context("reading a build")?.filter(is_its))
    }
}
