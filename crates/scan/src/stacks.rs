//! Terragrunt's stacks, whose units exist only once the program has generated them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Result;
use plangate_base::{Code, Failure, text::shorten};
use plangate_spec::terragrunt::{GENERATED, STACK_FILE};

use crate::{
    configuration::{reach::folders_beneath, read_text},
    units::{StackPart, UnitFiles},
};

/// What Terragrunt is given in a stack's folder.
pub const GENERATE: [&str; 4] = ["stack", "generate", "--non-interactive", "--no-color"];
/// What a stack puts beside each unit and inner stack that it gives values.
const VALUES_FILE: &str = "terragrunt.values.hcl";

pub fn is_stack(folder: &Path) -> bool {
    folder.join(STACK_FILE).is_file()
}

pub fn is_generated(folder: &Path) -> bool {
    folder.iter().any(|name| name == GENERATED)
}

/// Whether the `file` in `folder` reads values that nothing has given it, and so is only there to be generated from.
pub fn lacks_values(folder: &Path, file: &str) -> bool {
    let text = read_text(&folder.join(file)).unwrap_or_default();
    let is_of_a_name = |letter: char| letter.is_alphanumeric() || "_-./\"".contains(letter);
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', '/']));
    let mut before = code.flat_map(|line| line.match_indices("values.").map(|(at, _)| &line[..at]));
    before.any(|start| !start.ends_with(is_of_a_name)) && !folder.join(VALUES_FILE).is_file()
}

/// Those of each stack among `folders`. `top` is that of their repository.
pub fn parts<'a>(folders: impl IntoIterator<Item = &'a PathBuf>, top: &Path) -> Vec<StackPart> {
    let stacks = folders.into_iter().filter(|folder| is_stack(folder));
    stacks
        .flat_map(|folder| UnitFiles::of_stack(folder, top).parts())
        .collect()
}

/// The folders of the stacks in and beneath `folder`, less those that are only parts of others.
pub fn beneath(folder: &Path, top: &Path) -> Vec<PathBuf> {
    let mut stacks: Vec<PathBuf> = folders_beneath(folder).collect();
    stacks.retain(|stack| is_stack(stack) && !is_generated(stack));
    let of_others: BTreeSet<PathBuf> = (parts(&stacks, top).into_iter())
        .filter_map(|part| part.template)
        .collect();
    stacks.retain(|stack| !of_others.contains(stack) && !lacks_values(stack, STACK_FILE));
    stacks
}

/// The folder of the outermost stack that the unit in `folder` is generated from, whether that has been done or not.
pub fn generating(folder: &Path, top: &Path) -> Option<PathBuf> {
    let generates_it = |stack: &&Path| {
        let parts = UnitFiles::of_stack(stack, top).parts();
        folder.starts_with(stack.join(GENERATED))
            || parts.iter().any(|part| folder.starts_with(&part.folder))
    };
    let above = folder.ancestors().skip(1).filter(|above| is_stack(above));
    above.filter(generates_it).last().map(Path::to_owned)
}

/// What the generated unit in `folder` is made from: the files of its stacks, what those read, and its templates.
pub fn sources_of(folder: &Path, top: &Path) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for stack in folder.ancestors().filter(|above| is_stack(above)) {
        let files = UnitFiles::of_stack(stack, top);
        let own = (files.parts().into_iter()).filter(|part| folder.starts_with(&part.folder));
        paths.extend(own.filter_map(|part| part.template));
        paths.extend(files.mentioned());
        paths.insert(stack.join(STACK_FILE));
    }
    paths
}

/// `said` is what Terragrunt has printed.
pub fn not_generated(stack: &Path, top: &Path, said: &str) -> Failure {
    let file = stack.strip_prefix(top).unwrap_or(stack).join(STACK_FILE);
    let said = said.replace(&format!("{}/", top.display()), "");
    Failure::new(
        Code::SourceFailed,
        format!(
            "Terragrunt could not generate the units of {}:\n{}",
            file.display(),
            shorten(said.trim(), 2000)
        ),
        "`terragrunt stack generate` in that folder shows the same",
    )
}

/// Takes away, when it is dropped, the folders that it has added to a working tree.
#[derive(Default)]
pub struct Generated {
    stacks: BTreeSet<PathBuf>,
    added: Vec<PathBuf>,
}

impl Generated {
    /// Terragrunt goes through all the stacks beneath its folder.
    pub fn has(&self, stack: &Path) -> bool {
        stack.ancestors().any(|done| self.stacks.contains(done))
    }

    pub fn add(&mut self, stack: &Path, top: &Path, mut terragrunt: Command) -> Result<()> {
        let before: BTreeSet<PathBuf> = folders_beneath(stack).collect();
        let output = terragrunt
            .args(GENERATE)
            .current_dir(stack)
            .stdin(Stdio::null())
            .output()?;
        (self.added).extend(folders_beneath(stack).filter(|folder| !before.contains(folder)));
        if !output.status.success() {
            return Err(not_generated(stack, top, &String::from_utf8_lossy(&output.stderr)).into());
        }
        self.stacks.insert(stack.to_owned());
        Ok(())
    }
}

impl Drop for Generated {
    fn drop(&mut self) {
        for folder in &self.added {
            _ = fs::remove_dir_all(folder);
        }
    }
}
