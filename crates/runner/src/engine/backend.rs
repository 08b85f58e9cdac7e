//! Points the engine's s3 backend at the managed state.

use anyhow::Result;
use plangate_base::ProvisionerId;
use plangate_spec::layout;
use serde_json::json;

use super::Engine;
use crate::identity::credentials::PROFILE;

/// Sorts after users' own override files, and so wins over them. It is HCL, since `fileset` is mostly asked for data.
pub const OVERRIDE_FILE: &str = "zz_plangate_override.tf";

/// The block for that file.
pub fn managed_backend(
    Engine {
        release, folders, ..
    }: &Engine,
    bucket: &str,
    provisioner: &ProvisionerId,
) -> Result<String> {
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
    let settings: String = backend
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| format!("    {name} = {value}\n"))
        .collect();
    Ok(format!(
        "terraform {{\n  backend \"s3\" {{\n{settings}  }}\n}}\n"
    ))
}
