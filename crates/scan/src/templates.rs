//! Finds the Harness templates that a pipeline uses, among the files around it.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use plangate_pipeline::{import::harness, yaml::SIZE_LIMIT};
use walkdir::{DirEntry, WalkDir};

use crate::configuration::read_text;

const NOT_SEARCHED: [&str; 4] = [".git", ".terraform", ".terragrunt-cache", "node_modules"];

pub struct Templates {
    top: PathBuf,
    /// Each with its path. They are looked for once, and only if a pipeline uses any.
    files: OnceCell<Vec<(String, String)>>,
}

impl Templates {
    pub fn under(top: &Path) -> Self {
        Self {
            top: top.to_owned(),
            files: OnceCell::new(),
        }
    }

    /// The pipeline's text, with the templates that it uses.
    pub fn add_to(&self, text: String) -> String {
        match harness::uses_templates(&text) {
            true => harness::with_templates(&text, self.files.get_or_init(|| self.find())),
            false => text,
        }
    }

    /// No link is followed, since one could lead to a runner's own files.
    fn find(&self) -> Vec<(String, String)> {
        let is_searched =
            |entry: &DirEntry| !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name);
        let read = |entry: DirEntry| {
            let ending = entry.path().extension()?;
            let fits = entry.file_type().is_file()
                && (ending == "yaml" || ending == "yml")
                && entry.metadata().ok()?.len() <= SIZE_LIMIT as u64;
            let text = fits.then(|| read_text(entry.path()))?.ok()?;
            let path = entry.path().strip_prefix(&self.top).ok()?;
            harness::is_template(&text).then(|| (path.display().to_string(), text))
        };
        let entries = WalkDir::new(&self.top).sort_by_file_name().into_iter();
        entries
            .filter_entry(is_searched)
            .flatten()
            .filter_map(read)
            .collect()
    }
}
