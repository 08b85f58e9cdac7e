//! Which state a backend's settings and a workspace lead to.

use plangate_base::{Digest, Workspace};
use plangate_plan::state::StateFile;
use plangate_scan::states::naming_settings;
use plangate_spec::planned_state::OwnState;
use serde_json::{Value, json};

use super::Engine;

impl Engine {
    /// After `init`, for a backend of the configuration's own.
    pub fn state_location(&self, workspace: &Workspace) -> Option<Digest> {
        location(&self.initialised_backend(), workspace)
    }

    /// The same, in the form that a reader's `terraform_remote_state` can be compared with.
    pub fn own_state(&self, workspace: &Workspace, state: &StateFile) -> OwnState {
        let backend = self.initialised_backend();
        OwnState {
            backend: backend["type"].as_str().unwrap_or_default().to_owned(),
            settings: naming_settings(&backend["config"]),
            workspace: workspace.clone(),
            is_unwritten: state.is_unwritten() && state.outputs.is_empty(),
        }
    }
}

/// `None` for a backend that is not known here, or whose place comes from the environment.
fn location(backend: &Value, workspace: &Workspace) -> Option<Digest> {
    let (kind, config) = (backend["type"].as_str()?, &backend["config"]);
    // The settings that must be given, and those that may be.
    let (needed, optional): (&[&str], &[&str]) = match kind {
        "s3" => (&["/bucket", "/key"], &["/endpoint", "/endpoints/s3"]),
        "gcs" => (&["/bucket"], &["/prefix"]),
        "azurerm" => (&["/storage_account_name", "/container_name", "/key"], &[]),
        "oss" | "cos" => (&["/bucket"], &["/prefix", "/key"]),
        "consul" => (&["/address", "/path"], &["/datacenter"]),
        "http" => (&["/address"], &[]),
        "pg" => (&["/conn_str", "/schema_name"], &["/table_name"]),
        "cloud" | "remote" => (&["/organization", "/workspaces"], &["/hostname"]),
        _ => return None,
    };
    let setting = |name: &&str| config.pointer(name).filter(|value| !value.is_null());
    let needed: Vec<&Value> = needed.iter().map(setting).collect::<Option<_>>()?;
    let optional: Vec<Option<&Value>> = optional.iter().map(setting).collect();
    // The default workspace is at the bare key, whatever prefix the others have.
    let prefix = (kind == "s3" && !workspace.is_default())
        .then(|| config["workspace_key_prefix"].as_str().unwrap_or("env:"));
    Some(Digest::of(
        json!([kind, needed, optional, prefix, workspace]).to_string(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn s3(key: &str, prefix: Option<&str>, workspace: &str) -> Option<Digest> {
        let config = json!({"bucket": "b", "key": key, "workspace_key_prefix": prefix, "role_arn": workspace});
        location(
            &json!({"type": "s3", "config": config}),
            &workspace.parse().unwrap(),
        )
    }

    #[test]
    fn a_prefix_sets_only_other_workspaces_than_the_default_apart() {
        assert_eq!(
            s3("k", Some("one"), "default"),
            s3("k", Some("two"), "default")
        );
        assert_ne!(s3("k", Some("one"), "blue"), s3("k", Some("two"), "blue"));
        assert_eq!(s3("k", None, "blue"), s3("k", Some("env:"), "blue"));
        assert_ne!(s3("k", None, "blue"), s3("k", None, "green"));
        assert_ne!(s3("k", None, "default"), s3("other", None, "default"));
    }

    #[test]
    fn a_place_that_the_environment_gives_is_not_guessed() {
        let backend = json!({"type": "http", "config": {"address": null}});
        assert_eq!(location(&backend, &Workspace::default()), None);
    }
}
