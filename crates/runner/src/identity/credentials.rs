//! Managed state: the engine's own s3 backend, on plangate's bucket.
//!
//! Credentials reach the backend through a profile whose `credential_process`
//! reads a file. So no secret enters the plan, they can be renewed mid-apply,
//! and providers do not pick them up as their own.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_spec::{
    credentials::{Credentials, Sessions},
    engine::Release,
};
use serde_json::json;

use crate::{
    sandbox::{Environment, Folders, files::replace},
    session::{job::Job, lease::Renewed},
};

pub const PROFILE: &str = "plangate-state";

/// Older engines find a profile only in the usual files, and let AWS keys in the environment beat it. So the user's
/// keys become the default profile, where providers find them just as well.
pub fn suit_older_engines(
    release: &Release,
    folders: &Folders,
    environment: &mut Environment,
) -> Result<()> {
    if release.prefers_profile() {
        return Ok(());
    }
    let mut text = fs::read_to_string(folders.private("state.config"))?.replacen("profile ", "", 1);
    let keys = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    ]
    .into_iter();
    let lines: String = keys
        .filter_map(|name| {
            Some(format!(
                "{} = {}\n",
                name.to_lowercase(),
                environment.take(name)?.replace(char::is_whitespace, "")
            ))
        })
        .collect();
    if !lines.is_empty() {
        text += &format!("[default]\n{lines}");
    }
    fs::create_dir_all(folders.home().join(".aws"))?;
    Ok(fs::write(folders.home().join(".aws/credentials"), text)?)
}

pub fn offer_state_credentials(job: &mut Job, folders: &Folders) -> Result<()> {
    offer(
        job,
        &format!("profile {PROFILE}"),
        folders.private("state.config"),
        |sessions| Some(&sessions.job),
    )
}

/// Makes the job's role, if it has one, the default profile of whatever it starts.
pub fn offer_cloud_credentials(
    job: &mut Job,
    folders: &Folders,
    environment: &mut Environment,
) -> Result<()> {
    if job.assignment.sessions.cloud.is_none() {
        return Ok(());
    }
    environment.set("AWS_CONFIG_FILE", folders.private("cloud.config").display());
    environment.set("AWS_SDK_LOAD_CONFIG", "1");
    offer(
        job,
        "default",
        folders.private("cloud.config"),
        |sessions| sessions.cloud.as_ref(),
    )
}

/// Writes an AWS config file whose `section` gives the credentials that `pick` takes, and keeps them fresh.
fn offer(
    job: &mut Job,
    section: &str,
    config: PathBuf,
    pick: fn(&Sessions) -> Option<&Credentials>,
) -> Result<()> {
    let file = config.with_extension("json");
    fs::write(
        &config,
        format!(
            "[{section}]\ncredential_process = cat \"{}\"\n",
            file.display()
        ),
    )?;
    keep_fresh(job, move |sessions| {
        pick(sessions).map_or(Ok(()), |credentials| write_credentials(&file, credentials))
    })
}

/// Calls `write` now, and after each renewal.
pub fn keep_fresh(
    job: &mut Job,
    write: impl Fn(&Sessions) -> Result<()> + Send + 'static,
) -> Result<()> {
    let Renewed(mut sessions) = job.credentials.clone();
    job.log.hide_sessions(&sessions.borrow());
    write(&sessions.borrow_and_update())?;
    let log = job.log.clone();
    job.background.spawn(async move {
        while sessions.changed().await.is_ok() {
            log.hide_sessions(&sessions.borrow());
            if let Err(error) = write(&sessions.borrow_and_update()) {
                tracing::error!("renewing credentials: {error:#}");
            }
        }
    });
    Ok(())
}

fn write_credentials(file: &Path, credentials: &Credentials) -> Result<()> {
    let document = json!({
        "Version": 1,
        "AccessKeyId": credentials.access_key_id,
        "SecretAccessKey": credentials.secret_access_key,
        "SessionToken": credentials.session_token,
        "Expiration": credentials.expires.to_string(),
    });
    replace(file, &document.to_string())
}
