//! Runners in CodeBuild. A build's source is this very executable, so its image needs nothing of ours.

use anyhow::{Context, Result};
use aws_sdk_codebuild::{
    Client,
    error::ProvideErrorMetadata,
    types::{Build, EnvironmentVariable, StatusType},
};
use aws_sdk_sts::config::Builder;
use plangate_base::{Code, Failure, Span};
use plangate_run::{
    job::{Job, Shortage},
    steps::jobs::Launched,
};
use plangate_spec::{credentials::Credentials, layout, protocol::Launch};
use plangate_store::ServiceResult;
use tokio::sync::OnceCell;

use super::{
    control::Control,
    errors::shortage,
    settings::{function, variable},
};

/// CodeBuild's limit.
const MOST_MINUTES: u64 = 36 * 60;
/// A build's timeout also counts its start, which the runner does not see.
const MARGIN_MINUTES: u64 = 15;
const LAUNCH: &str = "PLANGATE_LAUNCH";

impl Control {
    /// The folder of the bucket that holds this executable.
    async fn own_copy(&self) -> Result<&'static String> {
        static FOLDER: OnceCell<String> = OnceCell::const_new();
        let upload = || async {
            let program = std::env::current_exe()?;
            let folder = layout::runner(&plangate_seal::digest_file(&program)?);
            let key = format!("{folder}plangate");
            if !self.objects.exists(&key).await? {
                self.objects.upload(&key, &program).await?;
            }
            Ok(folder)
        };
        FOLDER.get_or_try_init(upload).await
    }

    fn build_project(&self) -> String {
        function(&self.settings.stack, "runner")
    }

    async fn build_in_progress(&self, id: &str) -> Result<Option<Build>> {
        let found = Client::new(&self.config)
            .batch_get_builds()
            .ids(id)
            .send()
            .await
            .blame("CodeBuild")
            .context("reading a build")?;
        Ok(found
            .builds
            .into_iter()
            .flatten()
            .find(|build| build.build_status == Some(StatusType::InProgress)))
    }

    /// `timeout` is the step's.
    pub async fn start_build(&self, launch: &Launch, job: &Job, timeout: Span) -> Result<Launched> {
        // Another would only stand behind it in CodeBuild's queue.
        if let Some(earlier) = &job.build
            && self.build_in_progress(earlier).await?.is_some()
        {
            return Ok(Launched::Waits(Shortage::BuildHost));
        }
        let minutes = MOST_MINUTES.min(timeout.duration().as_secs() / 60 + 2 * MARGIN_MINUTES);
        let variable = |name: &str, value: String| {
            EnvironmentVariable::builder()
                .name(name)
                .value(value)
                .build()
        };
        let request = Client::new(&self.config)
            .start_build()
            .project_name(self.build_project())
            .source_location_override(format!(
                "{}/{}",
                self.settings.bucket,
                self.own_copy().await?
            ))
            .set_image_override(job.placement.runner_choice.image.clone())
            .timeout_in_minutes_override(minutes.try_into()?)
            .environment_variables_override(variable(LAUNCH, serde_json::to_string(launch)?)?)
            .environment_variables_override(variable("PLANGATE_IN_CODEBUILD", "true".to_owned())?)
            .environment_variables_override(variable(
                "PLANGATE_MINUTES",
                (minutes - MARGIN_MINUTES).to_string(),
            )?);
        match request.send().await {
            Ok(started) => Ok(Launched::Started {
                build: started.build_value.and_then(|build| build.id),
            }),
            Err(error) if error.code() == Some("InvalidInputException") => {
                let message = format!(
                    "CodeBuild refused the job: {}",
                    error.message().unwrap_or_default()
                );
                Err(Failure::new(Code::RunnerNotStarted, message, "check the `image`").into())
            }
            Err(error) => shortage(error)
                .blame("CodeBuild")
                .context("starting a build"),
        }
    }

    /// Whether `identity` is the session of the very build that was started with `launch`.
    ///
    /// Whoever may read builds can read the launch token. But only CodeBuild can assume the build role, and it names each
    /// session for its build.
    pub async fn is_build_of(&self, launch: &Launch, identity: &Credentials) -> Result<bool> {
        let config =
            Builder::from(&self.config).credentials_provider(plangate_runner::for_sdk(identity));
        let config = config
            .identity_cache(aws_config::identity::IdentityCache::no_cache())
            .build();
        let caller = match aws_sdk_sts::Client::from_conf(config)
            .get_caller_identity()
            .send()
            .await
        {
            Err(error)
                if error
                    .raw_response()
                    .is_some_and(|reply| reply.status().as_u16() == 403) =>
            {
                return Ok(false);
            }
            answer => answer
                .blame("STS")
                .context("asking whose credentials a build gave")?
                .arn
                .unwrap_or_default(),
        };
        let (settings, role) = (&self.settings, variable::<String>("PLANGATE_BUILD_ROLE")?);
        let sessions = format!(
            "arn:{}:sts::{}:assumed-role/{role}/AWSCodeBuild-",
            settings.partition, settings.account
        );
        let Some(uuid) = caller.strip_prefix(&sessions) else {
            return Ok(false);
        };
        let build = self
            .build_in_progress(&format!("{}:{uuid}", self.build_project()))
            .await?;
        let given = build
            .and_then(|build| build.environment?.environment_variables)
            .unwrap_or_default();
        let launch = serde_json::to_string(launch)?;
        Ok(given
            .iter()
            .any(|variable| variable.name == LAUNCH && variable.value == launch))
    }
}
