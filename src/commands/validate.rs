//! `validate`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_pipeline::{import::harness, yaml};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{pipelines, project::read_project};
use crate::terminal::{Exit, Terminal};

/// No project file has any of these.
const PIPELINE_KEYS: [&str; 7] = [
    "name",
    "pipeline",
    "provisioners",
    "discover",
    "stages",
    "steps",
    "triggers",
];

struct Valid {
    document: Value,
    line: String,
}

/// Every file is checked, whatever is wrong with those before it.
pub fn run(terminal: Terminal, files: &[PathBuf]) -> Result<Exit> {
    let (mut valid, mut failures) = (Vec::new(), Vec::new());
    for file in files {
        match check(file, files.len() > 1) {
            Ok(checked) => valid.push(checked),
            Err(error) => failures.push(error.downcast::<Failure>()?),
        }
    }
    let joined = |earlier: Failure, later: Failure| Failure {
        message: format!(
            "{}\nhint: {}\nerror: {}",
            earlier.message, earlier.hint, later.message
        ),
        hint: later.hint,
        ..earlier
    };
    if let Some(all) = failures.into_iter().reduce(joined) {
        return Err(all.into());
    }
    let document = match valid.as_slice() {
        [only] => only.document.clone(),
        several => {
            json!({"valid": true, "files": Vec::from_iter(several.iter().map(|one| &one.document))})
        }
    };
    terminal.print(&document, |_| {
        valid.iter().map(|one| format!("{}\n", one.line)).collect()
    })
}

fn check(file: &Path, is_among_others: bool) -> Result<Valid> {
    let (text, path) = (pipelines::read_yaml(file)?, file.display().to_string());
    let keys: BTreeMap<String, IgnoredAny> = yaml::read(&text).unwrap_or_default();
    if harness::is_accessory(&text) {
        let line = format!(
            "{path} is a Harness template or input set, which is checked where a pipeline or a run uses it"
        );
        if !is_among_others {
            return Err(
                Failure::new(Code::InvalidPipeline, line, "name the pipeline's file").into(),
            );
        }
        return Ok(Valid {
            document: json!({"file": path, "kind": "not_checked"}),
            line,
        });
    }
    let is_of_pipeline = |key: &&str| keys.contains_key(*key) || harness::has_top_key(&text, key);
    let is_empty = matches!(yaml::read::<Option<IgnoredAny>>(&text), Ok(None));
    if !is_empty && !PIPELINE_KEYS.iter().any(is_of_pipeline) {
        read_project(file)?;
        return Ok(Valid {
            document: json!({"valid": true, "file": path, "kind": "project", "notes": []}),
            line: format!("{path} is a valid project file"),
        });
    }
    let (_, pipeline, notes) = pipelines::check(file)?;
    Ok(Valid {
        document: json!({"valid": true, "file": path, "kind": "pipeline", "name": pipeline.name, "notes": pipelines::listed(&notes)}),
        line: format!("{path} is a valid pipeline, named {}", pipeline.name),
    })
}
