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
use plangate_model::{
    ProvisionerId,
    broker::{Credentials, Sessions},
    engine::Release,
    layout,
};
use serde_json::json;

use crate::{
    engine::Engine,
    job::Job,
    lease::Renewed,
    sandbox::{Environment, Folders},
};

/// Sorts after users' own override files, and so wins over them.
pub const OVERRIDE_FILE: &str = "zz_plangate_override.tf.json";
const PROFILE: &str = "plangate-state";

pub fn write_override(
    Engine { module, release, .. }: &Engine,
    folders: &Folders,
    bucket: &str,
    provisioner: &ProvisionerId,
) -> Result<()> {
    let mut backend = json!({
        "bucket": bucket,
        "key": layout::state_key(provisioner),
        "workspace_key_prefix": layout::workspaces(provisioner),
        "region": std::env::var("AWS_REGION")?,
        "profile": PROFILE,
        "skip_credentials_validation": true,
        "skip_region_validation": true,
    });
    if release.has_new_s3_backend() {
        backend["shared_config_files"] = json!([folders.private("state.config")]);
    }
    if release.can_skip_account_id() {
        backend["skip_requesting_account_id"] = true.into();
    }
    match std::env::var("AWS_ENDPOINT_URL") {
        Ok(url) if release.has_new_s3_backend() => {
            (backend["endpoints"], backend["use_path_style"]) = (json!({"s3": url}), true.into())
        }
        Ok(url) => (backend["endpoint"], backend["force_path_style"]) = (url.into(), true.into()),
        Err(_) => {}
    }
    replace(&module.join(OVERRIDE_FILE), &json!({"terraform": {"backend": {"s3": backend}}}).to_string())
}

/// Older engines find a profile only in the usual files, and let AWS keys in the environment beat it. So the user's
/// keys become the default profile, where providers find them just as well.
pub fn suit_older_engines(release: &Release, folders: &Folders, environment: &mut Environment) -> Result<()> {
    if release.prefers_profile() {
        return Ok(());
    }
    let mut text = fs::read_to_string(folders.private("state.config"))?.replacen("profile ", "", 1);
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].into_iter();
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

/// Writes by a rename, so that a reader sees no half, and a link at `path` is not followed.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::Write::write_all(&mut file, text.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}

pub fn offer_state_credentials(job: &mut Job, folders: &Folders) -> Result<()> {
    offer(job, &format!("profile {PROFILE}"), folders.private("state.config"), |sessions| Some(&sessions.job))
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
    offer(job, "default", folders.private("cloud.config"), |sessions| sessions.cloud.as_ref())
}

/// Writes an AWS config file whose `section` gives the credentials that `pick` takes, and keeps them fresh.
fn offer(
    job: &mut Job,
    section: &str,
    config: PathBuf,
    pick: fn(&Sessions) -> Option<&Credentials>,
) -> Result<()> {
    let (file, Renewed(mut sessions)) = (config.with_extension("json"), job.credentials.clone());
    fs::write(&config, format!("[{section}]\ncredential_process = cat \"{}\"\n", file.display()))?;
    let write = move |sessions: &Sessions| {
        pick(sessions).map_or(Ok(()), |credentials| write_credentials(&file, credentials))
    };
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
