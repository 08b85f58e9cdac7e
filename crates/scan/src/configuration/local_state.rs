//! Where the local backend keeps a state.

use std::{collections::BTreeMap, fs, path::Path};

use plangate_plan::state::{Envelope, StateFile};

use super::{Module, blocks::Block};

/// Under a root module, in an upload: the state files that held resources where it was packed, one to a line.
pub const LIST: &str = ".terraform/local-states";

/// The settings that are text.
pub fn settings_in(block: &Block) -> BTreeMap<String, String> {
    let texts = block
        .attributes
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
    texts.collect()
}

/// Those that the module's own block gives.
pub fn settings(module: &Module) -> BTreeMap<String, String> {
    module.backend_block().map(settings_in).unwrap_or_default()
}

/// The folder with the states of the workspaces, relative to the root module.
pub fn workspaces(settings: &BTreeMap<String, String>) -> &str {
    settings
        .get("workspace_dir")
        .map_or("terraform.tfstate.d", String::as_str)
}

/// Relative to the root module, unless it is absolute.
pub fn file(settings: &BTreeMap<String, String>, workspace: &str) -> String {
    match workspace {
        "default" => settings
            .get("path")
            .map_or("terraform.tfstate", String::as_str)
            .to_owned(),
        other => format!("{}/{other}/terraform.tfstate", workspaces(settings)),
    }
}

/// One that is encrypted may well.
pub fn has_resources(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| {
        Envelope::of(&bytes).is_encrypted()
            || StateFile::parse(&bytes).is_ok_and(|state| !state.is_empty())
    })
}
