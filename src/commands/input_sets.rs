//! `run --input-set`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use plangate_base::{Code, Failure};
use plangate_pipeline::import::harness::InputSet;

use super::pipelines::{beside, invalid, read_yaml};

/// In the order of `files`, so that of two for one variable the later comes last. `pipeline` is the text of what is run.
pub fn variables(files: &[PathBuf], pipeline: &str) -> Result<Vec<(String, String)>, Failure> {
    let mut variables = Vec::new();
    for file in files {
        let sets = match InputSet::kind_of(&read_yaml(file)?) {
            Some(InputSet::Overlay(names)) => names
                .iter()
                .map(|name| find(file, name))
                .collect::<Result<_, _>>()?,
            _ => vec![file.clone()],
        };
        for set in sets {
            let given = InputSet::variables(&read_yaml(&set)?, pipeline);
            variables.extend(given.map_err(|problems| Failure {
                code: Code::InvalidVariable,
                ..invalid(&set, problems)
            })?);
        }
    }
    Ok(variables)
}

/// The one file in the folder of `overlay` that holds the input set `name`.
fn find(overlay: &Path, name: &str) -> Result<PathBuf, Failure> {
    let holds_it = |file: &PathBuf| {
        let is_yaml = file
            .extension()
            .is_some_and(|ending| ending == "yaml" || ending == "yml");
        let kind = is_yaml
            .then(|| InputSet::kind_of(&read_yaml(file).ok()?))
            .flatten();
        matches!(kind, Some(InputSet::Values { identifier }) if identifier == name)
    };
    let files = fs::read_dir(beside(overlay, ""))
        .into_iter()
        .flatten()
        .flatten();
    let mut found: Vec<PathBuf> = files.map(|entry| entry.path()).filter(holds_it).collect();
    let message = format!(
        "{}: {} files beside it hold the input set `{name}`",
        overlay.display(),
        found.len()
    );
    let only = found.pop().filter(|_| found.is_empty());
    only.ok_or_else(|| {
        Failure::new(
            Code::InvalidVariable,
            message,
            "keep each of an overlay's input sets once, in its folder",
        )
    })
}
