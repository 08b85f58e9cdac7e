//! The files that a scan has at hand, and the root modules among them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use plangate_spec::Source;

use crate::{
    discover::{self, relative},
    stacks::{self, Generated},
};

pub struct Tree<'a> {
    /// The folder that a git source's files are in, if they are here.
    pub of_git: &'a dyn Fn(&Source) -> Option<PathBuf>,
    /// The top of the repository that holds a folder, or else a folder above all that it may read.
    pub top_of: &'a dyn Fn(&Path) -> PathBuf,
    pub terragrunt: &'a dyn Fn() -> Result<Command>,
}

/// The folders that have been searched. Many pipelines search the same repository.
#[derive(Default)]
pub struct Walked {
    stacks: BTreeMap<PathBuf, Vec<PathBuf>>,
    roots: BTreeMap<PathBuf, Vec<String>>,
    generated: Generated,
}

impl Walked {
    /// The root modules under `folder`. Each stack that may have a wanted unit is generated, and stays so until this is dropped.
    pub fn roots(
        &mut self,
        tree: &Tree<'_>,
        folder: &Path,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<&[String]> {
        if !self.stacks.contains_key(folder) {
            self.stacks.insert(
                folder.to_owned(),
                stacks::beneath(folder, &(tree.top_of)(folder)),
            );
        }
        for stack in self.stacks[folder].clone() {
            let parts = stacks::parts([&stack], &(tree.top_of)(&stack));
            let mut places = parts.iter().map(|part| relative(&part.folder, folder));
            // A part may be a stack itself. A file that cannot be read has none, and Terragrunt says what is wrong with it.
            if places.any(|place| is_wanted(&place) || is_wanted(&format!("{place}/unit")))
                || parts.is_empty() && is_wanted(&format!("{}/unit", relative(&stack, folder)))
            {
                self.generate(tree, &stack)?;
            }
        }
        if !self.roots.contains_key(folder) {
            self.roots
                .insert(folder.to_owned(), discover::roots(folder)?);
        }
        Ok(&self.roots[folder])
    }

    /// Whether `folder` is there, once any stack that it is a unit of has been generated.
    pub(crate) fn has(&mut self, tree: &Tree<'_>, folder: &Path) -> Result<bool> {
        if let Some(nearest) = folder.ancestors().find(|above| stacks::is_stack(above))
            && let Some(stack) = stacks::generating(folder, &(tree.top_of)(nearest))
        {
            self.generate(tree, &stack)?;
        }
        Ok(folder.is_dir())
    }

    fn generate(&mut self, tree: &Tree<'_>, stack: &Path) -> Result<()> {
        if !self.generated.has(stack) {
            self.generated
                .add(stack, &(tree.top_of)(stack), (tree.terragrunt)()?)?;
            self.roots.clear();
        }
        Ok(())
    }
}
