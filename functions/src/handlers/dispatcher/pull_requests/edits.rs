//! What a pull request does to the pipelines that are read from its repository.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_api::review::{self, Edit};
use plangate_base::Failure;
use plangate_pipeline::{branch::Branch, edits, file, import::harness, source_scan::ScanResult};

use crate::{
    access::caller::Caller,
    fleet::sync,
    registry::{definitions::definitions, register},
};

/// The state's record holds it.
const MOST_BYTES: usize = 24 << 10;

/// As Markdown, for a commit that could not be scanned.
pub fn unreadable(failure: &Failure) -> String {
    let note = format!("It cannot be read, so any change to a pipeline is NOT shown:\n{failure}");
    let edit = Edit {
        file: "the repository".to_owned(),
        weakened: Vec::new(),
        notes: vec![note],
        diff: Vec::new(),
    };
    review::edits(&[edit], 5000)
}

/// As Markdown. `surveyed` is of its last commit, and `changed` are the files that it changes, if they are known.
pub async fn describe(
    caller: &Caller,
    branch: &Branch<'_>,
    scanned: &ScanResult,
    changed: Option<&BTreeSet<String>>,
    room: usize,
) -> Result<String> {
    let mut all = Vec::new();
    for (name, entry) in branch.entries().collect::<Vec<_>>() {
        let existing = register::registered(caller.control, name).await?;
        let files = scanned
            .files
            .iter()
            .filter_map(|file| file.file.path.as_ref());
        let patterns = entry.patterns()?;
        let mut paths: BTreeSet<&String> = files
            .filter(|path| patterns.fit(path))
            .chain(existing.keys())
            .collect();
        // A pipeline also changes with its templates, which are other files.
        let has_templates = |path: &String| {
            let mut files = scanned.files.iter().map(|file| &file.file);
            files
                .any(|file| file.path.as_ref() == Some(path) && harness::uses_templates(&file.text))
        };
        paths.retain(|path| {
            changed.is_none_or(|changed| changed.contains(*path)) || has_templates(path)
        });
        if paths.is_empty() {
            continue;
        }
        let entries: Vec<_> = existing.values().cloned().collect();
        let definitions = definitions(caller.control, &entries).await?;
        let checked: Vec<_> = definitions.iter().map(file::check_definition).collect();
        for path in paths {
            let file = scanned
                .files
                .iter()
                .find(|file| file.file.path.as_ref() == Some(path));
            let new = file.map(|file| {
                sync::definition_of(name, entry, file)
                    .and_then(|definition| file::check_definition(&definition))
            });
            let mut edit = Edit {
                file: path.clone(),
                weakened: Vec::new(),
                notes: Vec::new(),
                diff: Vec::new(),
            };
            let mut old_text = String::new();
            // A provisioner may have come from another file, and its gate with it.
            for ((old_path, definition), old) in existing.keys().zip(&definitions).zip(&checked) {
                if let (Ok(old), Some(Ok(new))) = (old, &new) {
                    edit.weakened.extend(edits::weakened(old, new));
                }
                if old_path == path {
                    old_text = definition.text.clone();
                }
            }
            match &new {
                Some(Err(failure)) => edit.notes.push(format!(
                    "It is invalid, so the old pipeline would stay in force:\n{failure}"
                )),
                None => edit.notes.push(
                    "It is removed. Nothing is destroyed, and its states are left behind."
                        .to_owned(),
                ),
                Some(Ok(_)) => {}
            }
            edit.diff = edits::diff(&old_text, file.map_or("", |file| &file.file.text));
            all.extend((!edit.diff.is_empty()).then_some(edit));
        }
    }
    Ok(review::edits(&all, room.min(MOST_BYTES)))
}
