//! Which files stay at home, by `.gitignore` and `.terraformignore`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use crate::checkout::{ignored_files, top_of};

#[derive(Default)]
pub struct Ignored {
    /// By the file that has the rules.
    rules: BTreeMap<PathBuf, Gitignore>,
    /// By a checkout's top: the files that were committed although a rule is against them.
    committed: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GitStatus {
    Kept,
    /// Git ignores the folder, and has some of its files all the same.
    OnlyCommitted,
    Ignored,
}

impl Ignored {
    /// What the nearest rule in files of this `name` says: true if it ignores `path`.
    fn rule(&mut self, name: &str, path: &Path) -> Option<bool> {
        let is_folder = path.is_dir() && !path.is_symlink();
        for folder in path.ancestors().skip(1) {
            let file = folder.join(name);
            let rules = self
                .rules
                .entry(file)
                .or_insert_with_key(|file| Gitignore::new(file).0);
            let found = rules.matched(path, is_folder);
            if !found.is_none() {
                return Some(found.is_ignore());
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }

    fn has_committed(&mut self, path: &Path) -> bool {
        let Some(top) = top_of(path) else {
            return false;
        };
        let files = self.committed.entry(top).or_insert_with_key(|top| {
            let names = ignored_files(top, &["--cached"]);
            names.iter().map(|name| top.join(name)).collect()
        });
        files
            .range(path.to_owned()..)
            .next()
            .is_some_and(|file| file.starts_with(path))
    }

    /// `above` is the verdict on its folder. `.terraformignore` has the last word.
    pub fn verdict(&mut self, path: &Path, above: GitStatus) -> GitStatus {
        match self.rule(".terraformignore", path) {
            Some(true) => GitStatus::Ignored,
            Some(false) => GitStatus::Kept,
            None if above == GitStatus::Kept && self.rule(".gitignore", path) != Some(true) => {
                GitStatus::Kept
            }
            None if self.has_committed(path) => GitStatus::OnlyCommitted,
            None => GitStatus::Ignored,
        }
    }

    /// Whether `path` is ignored, or a folder between it and `top` is.
    pub fn beneath(&mut self, top: &Path, path: &Path) -> bool {
        let way: Vec<&Path> = path
            .ancestors()
            .take_while(|above| !top.starts_with(above))
            .collect();
        let mut verdict = GitStatus::Kept;
        way.into_iter().rev().any(|step| {
            verdict = self.verdict(step, verdict);
            verdict == GitStatus::Ignored
        })
    }
}
