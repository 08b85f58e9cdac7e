//! Runners in CodeBuild. A build's source is this very executable, so its image needs nothing of ours.

use anyhow::{Context, Result};
use aws_sdk_codebuild::{error::ProvideErrorMetadata, types::EnvironmentVariable};
use plangate_model::{Code, Failure, Span, broker::Launch, layout};
use tokio::sync::OnceCell;

use crate::{control::Control, settings::function};

/// How long a build may take to start before another is tried.
pub const START: Span = Span::minutes(5);
/// CodeBuild's limit.
const MOST_MINUTES: u64 = 36 * 60;
/// A build's timeout also counts its start, which the runner does not see.
const MARGIN_MINUTES: u64 = 15;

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

    /// `timeout` is the step's.
    pub async fn start_build(&self, launch: &Launch, image: Option<String>, timeout: Span) -> Result<()> {
        let minutes = MOST_MINUTES.min(timeout.duration().as_secs() / 60 + 2 * MARGIN_MINUTES);
        let variable =
            |name: &str, value: String| EnvironmentVariable::builder().name(name).value(value).build();
        let request = aws_sdk_codebuild::Client::new(&self.config)
            .start_build()
            .project_name(function(&self.settings.stack, "runner"))
            .source_location_override(format!("{}/{}", self.settings.bucket, self.own_copy().await?))
            .set_image_override(image)
            .timeout_in_minutes_override(minutes.try_into()?)
            .environment_variables_override(variable("PLANGATE_LAUNCH", serde_json::to_string(launch)?)?)
            .environment_variables_override(variable(
                "PLANGATE_MINUTES",
                (minutes - MARGIN_MINUTES).to_string(),
            )?);
        match request.send().await {
            Err(error) if error.code() == Some("InvalidInputException") => {
                let message = format!("CodeBuild refused the job: {}", error.message().unwrap_or_default());
                Err(Failure::new(Code::RunnerNotStarted, message, "check the `image`").into())
            }
            started => started.map(drop).context("starting a build"),
        }
    }
}
