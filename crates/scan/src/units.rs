//! What Terragrunt units depend on, and what they read.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use plangate_base::{Code, Failure, text::shorten};
use plangate_pipeline::definition::way;
use plangate_spec::terragrunt::UNIT_FILE;
use serde::Deserialize;

use super::discover::relative;
use crate::configuration::{
    ANCHOR, Block, Evaluator, UNKNOWN, from_any, normalize,
    reach::{Finder, Use, known_part},
    read_text,
};

/// As `terragrunt find` lists it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Unit {
    path: PathBuf,
    pub dependencies: Vec<PathBuf>,
    /// Only what Terragrunt's own functions read.
    pub reading: Vec<PathBuf>,
}

/// The units under `top`, by their folders. It runs their `run_cmd`.
pub fn find(mut terragrunt: Command, top: &Path) -> Result<BTreeMap<PathBuf, Unit>> {
    // Not `--no-hidden`, which finds nothing if `top` itself lies in a hidden folder.
    terragrunt.args([
        "find",
        "--json",
        "--dependencies",
        "--reading",
        "--no-filters-file",
        "--no-color",
        "--non-interactive",
    ]);
    let output = terragrunt
        .current_dir(top)
        .stdin(std::process::Stdio::null())
        .output()?;
    // A `run_cmd` prints to the same place.
    let start = output.stdout.windows(2).rposition(|pair| pair == b"\n[");
    let Some(units) = serde_json::from_slice::<Vec<Unit>>(&output.stdout[start.unwrap_or(0)..])
        .ok()
        .filter(|_| output.status.success())
    else {
        let said = shorten(String::from_utf8_lossy(&output.stderr).trim(), 2000);
        return Err(Failure::new(
            Code::SourceFailed,
            format!("Terragrunt could not list the units:\n{said}"),
            "`terragrunt find --dependencies` shows the same",
        )
        .into());
    };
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
    Ok(units.into_iter().map(placed).collect())
}

/// Without its entry, it would be planned in any order and miss changes to what it reads.
pub fn not_listed(folder: &Path, top: &Path) -> Failure {
    Failure::new(
        Code::SourceFailed,
        format!(
            "Terragrunt does not list `{}` as a unit",
            relative(folder, top)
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

impl<'a> UnitFiles<'a> {
    pub fn read(
        unit: &'a Path,
        top: &'a Path,
        included: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        let paths = included
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "hcl"));
        let parse = |path: PathBuf| Some((path.clone(), from_any(&read_text(&path).ok()?)?));
        Self {
            unit,
            top,
            files: paths
                .chain([unit.join(UNIT_FILE)])
                .filter_map(parse)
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
        text.starts_with([ANCHOR, '.'])
            .then(|| known_part(self.unit, text.split('?').next().unwrap_or_default()))
    }

    pub fn mentioned(&self) -> BTreeSet<PathBuf> {
        let of_file = |(file, block): &(PathBuf, Block)| {
            self.within(file, |evaluator| {
                let mut finder = Finder::new(evaluator, self.unit);
                finder.block(block);
                finder.found
            })
        };
        let all = self.files.iter().flat_map(of_file);
        all.filter(|mention| mention.kind != Use::Name)
            .map(|mention| mention.path)
            .collect()
    }
}
