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
use plangate_model::{ProvisionerId, broker::Credentials, layout};
use serde_json::json;

use crate::{job::Job, lease::Renewed, sandbox::Folders};

/// Sorts after users' own override files, and so wins over them.
pub const OVERRIDE_FILE: &str = "zz_plangate_override.tf.json";
const PROFILE: &str = "plangate-state";

pub fn write_override(
    module: &Path,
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
        "shared_config_files": [folders.private("state.config")],
        "skip_credentials_validation": true,
        "skip_requesting_account_id": true,
        "skip_region_validation": true,
    });
    if let Ok(endpoint) = std::env::var("AWS_ENDPOINT_URL") {
        backend["endpoints"] = json!({"s3": endpoint});
        backend["use_path_style"] = true.into();
    }
    replace(&module.join(OVERRIDE_FILE), &json!({"terraform": {"backend": {"s3": backend}}}).to_string())
}

/// Writes by a rename, so that a reader sees no half, and a link at `path` is not followed.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::io::Write::write_all(&mut file, text.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}

pub fn offer_state_credentials(job: &mut Job, folders: &Folders) -> Result<()> {
    let credentials = job.credentials.clone();
    offer(job, &format!("profile {PROFILE}"), folders.private("state.config"), credentials)
}

/// Writes an AWS config file whose `section` gives `credentials`, and keeps them fresh.
pub fn offer(job: &mut Job, section: &str, config: PathBuf, Renewed(mut credentials): Renewed) -> Result<()> {
    let file = config.with_extension("json");
    fs::write(&config, format!("[{section}]\ncredential_process = cat \"{}\"\n", file.display()))?;
    write_credentials(&file, &credentials.borrow_and_update())?;
    job.background.spawn(async move {
        while credentials.changed().await.is_ok() {
            if let Err(error) = write_credentials(&file, &credentials.borrow_and_update()) {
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
