//! What Terragrunt units depend on, and what they read.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use plangate_base::{Code, Failure, text::shorten};
use plangate_pipeline::definition::way;
use plangate_spec::{
    engine::EngineName,
    terragrunt::{GENERATED, STACK_FILE, UNIT_FILE},
};
use serde::Deserialize;

use crate::configuration::{
    ANCHOR, Block, Evaluator, UNKNOWN, from_any,
    mentions::{Finder, Untold, Use, known_part},
    normalize, read_text,
};

/// As `terragrunt find` lists it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Unit {
    path: PathBuf,
    r#type: String,
    exclude: Exclude,
    pub dependencies: Vec<PathBuf>,
    /// Only what Terragrunt's own functions read.
    pub reading: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exclude {
    r#if: bool,
    actions: Option<Vec<String>>,
    exclude_dependencies: Option<bool>,
}

impl Unit {
    /// Whether `run --all` leaves it out of `action`.
    pub fn is_excluded_from(&self, action: &str) -> bool {
        let mut actions = self.exclude.actions.iter().flatten();
        self.exclude.r#if
            && actions.any(|named| ["all", "all_except_output", action].contains(&named.as_str()))
    }

    /// Whether its exclusion takes the unit in `folder` along. That goes no further than its own dependencies.
    pub fn excludes_dependency(&self, folder: &Path) -> bool {
        self.exclude.exclude_dependencies == Some(true)
            && self.dependencies.iter().any(|one| one == folder)
    }
}

/// Not `--no-hidden`, which finds nothing in a folder that itself lies in a hidden one.
pub const FIND: [&str; 8] = [
    "find",
    "--json",
    "--dependencies",
    "--reading",
    "--exclude",
    "--no-filters-file",
    "--no-color",
    "--non-interactive",
];

/// The units under `top`, by their folders. It runs their `run_cmd`.
pub fn find(mut terragrunt: Command, top: &Path) -> Result<BTreeMap<PathBuf, Unit>> {
    terragrunt.args(FIND).current_dir(top);
    let output = terragrunt.stdin(std::process::Stdio::null()).output()?;
    let units = parse(&output.stdout, top).filter(|_| output.status.success());
    Ok(units.ok_or_else(|| not_found(&String::from_utf8_lossy(&output.stderr)))?)
}

/// `said` is what Terragrunt has printed.
pub fn not_found(said: &str) -> Failure {
    Failure::new(
        Code::SourceFailed,
        format!(
            "Terragrunt could not list the units:\n{}",
            shorten(said.trim(), 2000)
        ),
        "`terragrunt find --dependencies` shows the same",
    )
}

/// What [`FIND`] has printed in `top`.
pub fn parse(output: &[u8], top: &Path) -> Option<BTreeMap<PathBuf, Unit>> {
    // A `run_cmd` prints to the same place.
    let start = output.windows(2).rposition(|pair| pair == b"\n[");
    let units: Vec<Unit> = serde_json::from_slice(&output[start.unwrap_or(0)..]).ok()?;
    let whole = |paths: Vec<PathBuf>| {
        paths
            .iter()
            .map(|path| normalize(&top.join(path)))
            .collect()
    };
    let placed = |unit: Unit| {
        (
            normalize(&top.join(&unit.path)),
            Unit {
                dependencies: whole(unit.dependencies),
                reading: whole(unit.reading),
                ..unit
            },
        )
    };
    let units = units.into_iter().filter(|unit| unit.r#type != "stack");
    Some(units.map(placed).collect())
}

/// Without its entry, it would be planned in any order and miss changes to what it reads.
pub fn not_listed(folder: &Path, top: &Path) -> Failure {
    Failure::new(
        Code::SourceFailed,
        format!(
            "Terragrunt does not list `{}` as a unit",
            folder.strip_prefix(top).unwrap_or(folder).display()
        ),
        "`terragrunt find` at the top of the repository shows those that it does",
    )
}

/// A unit's own file and those that it includes, for what Terragrunt does not list: its module, and what `file()` reads.
pub struct UnitFiles<'a> {
    unit: &'a Path,
    top: &'a Path,
    /// The unit's own comes last.
    files: Vec<(PathBuf, Block)>,
}

/// A `unit` or a `stack` block of a stack's file.
pub struct StackPart {
    /// Where it is generated, as far as that is known.
    pub folder: PathBuf,
    /// Where it is generated from. `*` stands for what only Terragrunt can tell.
    pub source: String,
    /// The same, if that is a folder.
    pub template: Option<PathBuf>,
}

fn read_file(path: PathBuf) -> Option<(PathBuf, Block)> {
    let block = from_any(&read_text(&path).ok()?)?;
    Some((path, block))
}

fn local_folder(base: &Path, source: &str) -> Option<PathBuf> {
    let is_local = source.starts_with([ANCHOR, '.']) || base.join(source).is_dir();
    is_local.then(|| known_part(base, source.split('?').next().unwrap_or_default()))
}

impl<'a> UnitFiles<'a> {
    /// The file of the stack in `folder`, whose expressions are like a unit's.
    pub fn of_stack(folder: &'a Path, top: &'a Path) -> Self {
        Self {
            unit: folder,
            top,
            files: Vec::from_iter(read_file(folder.join(STACK_FILE))),
        }
    }

    pub fn read(
        unit: &'a Path,
        top: &'a Path,
        included: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        let paths = included
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "hcl"));
        Self {
            unit,
            top,
            files: paths
                .chain([unit.join(UNIT_FILE)])
                .filter_map(read_file)
                .collect(),
        }
    }

    /// With the files that its own one names, where Terragrunt is not at hand to list them.
    pub fn guess(unit: &'a Path, top: &'a Path) -> Self {
        Self::read(unit, top, Self::read(unit, top, []).mentioned())
    }

    /// Calls `work` with what expressions mean in `file`.
    fn within<T>(&self, file: &Path, work: impl FnOnce(&Evaluator<'_>) -> T) -> T {
        let (unit, parent) = (self.unit, file.parent().unwrap_or(self.top));
        let functions = |name: &str, arguments: &[String]| match name {
            "get_terragrunt_dir" | "get_original_terragrunt_dir" => Some(Evaluator::anchor(unit)),
            "get_parent_terragrunt_dir" => Some(Evaluator::anchor(parent)),
            "get_repo_root" => Some(Evaluator::anchor(self.top)),
            "get_path_to_repo_root" => {
                Some(way(&unit.to_string_lossy(), &self.top.to_string_lossy()))
            }
            "path_relative_from_include" => {
                Some(way(&unit.to_string_lossy(), &parent.to_string_lossy()))
            }
            "path_relative_to_include" => {
                Some(way(&parent.to_string_lossy(), &unit.to_string_lossy()))
            }
            "find_in_parent_folders" => {
                let name = arguments.first().map_or(UNIT_FILE, String::as_str);
                unit.ancestors()
                    .skip(1)
                    .map(|folder| folder.join(name))
                    .find(|path| path.exists())
                    .map(|path| Evaluator::anchor(&path))
            }
            _ => None,
        };
        let own = self.files.iter().filter(|(path, _)| path == file);
        let mut evaluator = Evaluator::new(
            self.files
                .iter()
                .chain(own)
                .flat_map(|(_, block)| block.nested("locals")),
        );
        evaluator.functions = Some(&functions);
        work(&evaluator)
    }

    fn source(&self) -> Option<String> {
        self.files.iter().rev().find_map(|(file, block)| {
            let source = block
                .nested("terraform")
                .find_map(|block| block.expressions.get("source"))?;
            Some(self.within(file, |evaluator| evaluator.text(source)))
        })
    }

    /// The address of its module, if that is fetched from elsewhere. `*` stands for what only Terragrunt can tell.
    pub fn remote_source(&self) -> Option<String> {
        self.source()
            .filter(|text| !text.starts_with([ANCHOR, '.', '/']))
    }

    /// The folder of its module, unless that is remote. One that cannot be told may be anywhere under the top.
    pub fn local_source(&self) -> Option<PathBuf> {
        let text = self.source()?;
        if text.starts_with(UNKNOWN) {
            return Some(self.top.to_owned());
        }
        local_folder(self.unit, &text)
    }

    /// The one that its `terraform_binary` names.
    pub fn engine(&self) -> Option<EngineName> {
        let path = self.files.iter().rev().find_map(|(file, block)| {
            let written = block.expressions.get("terraform_binary")?;
            Some(self.within(file, |evaluator| evaluator.text(written)))
        })?;
        match path.rsplit('/').next()? {
            program if program.contains("tofu") => Some(EngineName::OpenTofu),
            program if program.contains("terraform") => Some(EngineName::Terraform),
            _ => None,
        }
    }

    pub fn parts(&self) -> Vec<StackPart> {
        let Some((file, stack)) = self.files.last() else {
            return Vec::new();
        };
        let part = |block: &Block| {
            let text = |name| {
                let written = block.expressions.get(name)?;
                Some(self.within(file, |evaluator| evaluator.text(written)))
            };
            let base = match block.is_set("no_dot_terragrunt_stack") {
                true => self.unit.to_owned(),
                false => self.unit.join(GENERATED),
            };
            let source = text("source")?;
            Some(StackPart {
                folder: known_part(&base, &text("path")?),
                template: local_folder(self.unit, &source),
                source,
            })
        };
        let blocks = stack.nested("unit").chain(stack.nested("stack"));
        blocks.filter_map(part).collect()
    }

    pub fn mentioned(&self) -> BTreeSet<PathBuf> {
        self.search().0
    }

    /// The paths that they mention, and what they do not tell of others.
    pub fn search(&self) -> (BTreeSet<PathBuf>, Untold) {
        let (mut paths, mut untold) = (BTreeSet::new(), Untold::Nothing);
        for (file, block) in &self.files {
            self.within(file, |evaluator| {
                let mut finder = Finder::new(evaluator, self.unit);
                finder.block(block);
                untold = untold.max(finder.untold);
                let read = finder.found.into_iter().filter(|one| one.kind != Use::Name);
                paths.extend(read.map(|mention| mention.path));
            });
        }
        (paths, untold)
    }
}
