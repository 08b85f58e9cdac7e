//! `runner`, and `job`, the process in which a pool or CodeBuild does one job.

use plangate_base::{Code, Failure, Secret, Span, Time, visible::visible};
use plangate_runner::{
    now, orphans,
    pool::{self, Member},
};
use plangate_spec::{
    credentials::Credentials,
    protocol::{Poll, Protocol},
};
use std::{env, time::Duration};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use crate::{
    arguments::{Job, Runner},
    client::USUAL_STACK,
    terminal::{Exit, progress},
};

const TOKEN: &str = "PLANGATE_POOL_TOKEN";

fn missing(what: &str) -> Failure {
    Failure::new(
        Code::InvalidRequest,
        format!("{what} is not given"),
        format!(
            "a runner needs {TOKEN}, AWS_REGION, and credentials with the stack's RunnerPolicyArn"
        ),
    )
}

fn broker(stack: &str) -> String {
    format!("{stack}-broker")
}

pub async fn serve(stack: Option<&str>, options: Runner) -> Result<Exit> {
    let stack = stack.unwrap_or(USUAL_STACK);
    let config = plangate_aws::config().await;
    let region = config
        .region()
        .ok_or_else(|| missing("the region"))?
        .to_string();
    let token = Secret::new(env::var(TOKEN).map_err(|_| missing(TOKEN))?.trim());
    let member = Member::new(
        &config,
        broker(stack),
        Poll {
            pool: options.pool.clone(),
            token,
            protocol: Protocol::CURRENT,
        },
    )?;
    // A signal that comes during a job is seen after it.
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    progress(format!("Serving pool {}", options.pool));
    loop {
        let mut pause = Duration::from_secs(options.poll_seconds);
        match member.ask().await {
            Ok(None) => {}
            Ok(Some(launch)) => {
                progress(format!("Took {}", launch.step));
                let mut job = Command::new(env::current_exe()?);
                job.args(["--stack", stack, "job"])
                    .env_remove(TOKEN)
                    .env("AWS_REGION", &region);
                job.env("PLANGATE_LAUNCH", serde_json::to_string(&launch)?);
                member.supervise(job).await?;
                progress(format!("Left {}", launch.step));
                if options.once {
                    return Ok(Exit::Succeeded);
                }
                pause = Duration::ZERO;
            }
            Err(error) if error.is::<Failure>() => return Err(error),
            Err(error) => progress(visible(&format!("{error:#}; asking again"))),
        }
        tokio::select! {
        biased;
        _ = interrupt.recv() => return Ok(Exit::Succeeded),
        _ = terminate.recv() => return Ok(Exit::Succeeded),
        () = tokio::time::sleep(pause) => {}
        }
    }
}

async fn own_session(config: &SdkConfig, expires: Time) -> Result<Credentials> {
    let own = config
        .credentials_provider()
        .context("the build has no credentials")?
        .provide_credentials()
        .await?;
    Ok(Credentials {
        access_key_id: own.access_key_id().to_owned(),
        secret_access_key: Secret::new(own.secret_access_key()),
        session_token: Secret::new(
            own.session_token()
                .context("the build's credentials are not its role's")?,
        ),
        expires,
    })
}

pub async fn job(
    stack: Option<&str>,
    Job {
        launch,
        in_codebuild,
    }: Job,
) -> Result<Exit> {
    pool::conceal()?;
    orphans::adopt_orphans();
    let launch = serde_json::from_str(&launch).context("PLANGATE_LAUNCH")?;
    // A build hears of its end from the broker.
    let deadline = now() + Span::LONGEST;
    let config = plangate_aws::config().await;
    let identity = if in_codebuild {
        Some(own_session(&config, deadline).await?)
    } else {
        None
    };
    let broker = broker(stack.unwrap_or(USUAL_STACK));
    plangate_runner::serve(&config, &broker, launch, deadline, identity).await?;
    Ok(Exit::Succeeded)
}
