//! A configuration that is changed for one plan, and then put back.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_expression::stand_in;
use plangate_scan::configuration::{Module, read_text};
use serde_json::Value;

use super::{
    edits::{Edits, UNKNOWN},
    put_off_whole,
};
use crate::sandbox::files::replace;

/// One module's folder, however many calls it has.
pub struct EditedModule<'a> {
    pub module: &'a Module,
    /// What each call puts before its addresses.
    pub prefixes: Vec<&'a str>,
    pub edits: Edits,
    /// Files that are added, by name. The edits hold for those in HCL too.
    pub added: BTreeMap<String, String>,
}

/// `modules` are each with its prefix, the root module first.
pub fn by_folder(modules: &[(String, Module)]) -> Result<Vec<EditedModule<'_>>> {
    let (mut all, mut places) = (Vec::new(), BTreeMap::new());
    for (prefix, module) in modules {
        let place = *places
            .entry(module.folder.canonicalize()?)
            .or_insert(all.len());
        if place == all.len() {
            all.push(EditedModule {
                module,
                prefixes: Vec::new(),
                edits: Edits::default(),
                added: BTreeMap::new(),
            });
        }
        all[place].prefixes.push(prefix);
    }
    Ok(all)
}

/// A value for a file in JSON, where every string is a template: its text stays text, and a stand-in is unknown.
pub fn as_expression(value: &Value) -> Value {
    let escaped = |text: &str| text.replace("${", "$${").replace("%{", "%%{");
    let is_unknown = |key: &String| !stand_in::origins(key).is_empty();
    match value {
        _ if stand_in::is_one(value) => format!("${{{UNKNOWN}}}").into(),
        Value::Object(entries) if entries.keys().any(is_unknown) => {
            format!("${{{UNKNOWN}}}").into()
        }
        Value::String(text) => escaped(text).into(),
        Value::Array(items) => items.iter().map(as_expression).collect(),
        Value::Object(entries) => (entries.iter())
            .map(|(key, entry)| (escaped(key), as_expression(entry)))
            .collect(),
        other => other.clone(),
    }
}

/// What the files held before. `None` for one that was added.
#[derive(Default)]
pub struct Originals(BTreeMap<PathBuf, Option<String>>);

impl Originals {
    /// The files must be as they were.
    pub fn write(&mut self, edited: &EditedModule<'_>) -> Result<()> {
        for file in &edited.module.files {
            let text = read_text(&file.path)?;
            let has_edits = !edited.edits.redirected.is_empty() || !edited.edits.removed.is_empty();
            if has_edits || !stand_in::origins(&text).is_empty() {
                replace(&file.path, &apply(edited, &file.path, &text)?)?;
                self.0.insert(file.path.clone(), Some(text));
            }
        }
        for (name, text) in &edited.added {
            let path = edited.module.folder.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            match name.ends_with(".tf") {
                true => replace(&path, &apply(edited, &path, text)?)?,
                false => replace(&path, text)?,
            }
            self.0.insert(path, None);
        }
        Ok(())
    }

    pub fn restore(&mut self) -> Result<()> {
        for (path, text) in std::mem::take(&mut self.0) {
            match text {
                Some(text) => replace(&path, &text)?,
                None => fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}

fn apply(edited: &EditedModule<'_>, path: &Path, text: &str) -> Result<String> {
    let is_json = path.extension().is_some_and(|ending| ending == "json");
    let unreadable = || {
        let name = path.file_name().unwrap_or_default().display();
        put_off_whole(format!(
            "plangate cannot read {name}, to give it outputs that are only planned"
        ))
    };
    Ok(edited.edits.apply(text, is_json).ok_or_else(unreadable)?)
}
