//! Finds root modules, and their environments.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use plangate_base::pattern::PathPatterns;
use plangate_pipeline::{
    matrix::Combination,
    source_scan::{Found, MOST_PROVISIONERS, plain_path},
    syntax::Discover,
};
use plangate_spec::terragrunt::UNIT_FILE;
use walkdir::WalkDir;

use crate::{
    configuration::{Dialect, Module, normalize, reach::folders_beneath, read_text},
    stacks,
};

/// A folder with one of these names holds no root module, unless a pattern names it.
const NOT_ROOTS: [&str; 3] = ["modules", "examples", "tests"];

pub fn relative(path: &Path, top: &Path) -> String {
    path.strip_prefix(top)
        .unwrap_or(path)
        .to_string_lossy()
        .into_owned()
}

pub fn is_unit(folder: &Path) -> bool {
    folder.join(UNIT_FILE).is_file()
}

/// The folders under `top` that hold a root module or a unit, relative to it.
pub fn roots(top: &Path) -> io::Result<Vec<String>> {
    let folders: Vec<PathBuf> = folders_beneath(top).collect();
    let units: BTreeSet<&PathBuf> = folders.iter().filter(|folder| is_unit(folder)).collect();
    let mut called = BTreeSet::new();
    let mut modules = Vec::new();
    for folder in &folders {
        let module = Module::read(folder, Dialect::Tofu)?;
        called.extend(
            module
                .local_sources()
                .map(|source| normalize(&folder.join(source))),
        );
        modules.extend((!module.files.is_empty()).then_some(folder));
    }
    for unit in &units {
        called.extend(super::units::UnitFiles::guess(unit, top).local_source());
    }
    let parts = stacks::parts(&folders, top);
    let templates: BTreeSet<&PathBuf> = parts.iter().flat_map(|part| &part.template).collect();
    let is_template = |folder: &PathBuf| {
        templates.contains(folder) || !parts.is_empty() && stacks::lacks_values(folder, UNIT_FILE)
    };
    // Older layouts give the file that all the units include the same name as theirs.
    let is_only_included = |folder: &PathBuf| {
        modules.binary_search(&folder).is_err()
            && units
                .range::<&PathBuf, _>(folder..)
                .nth(1)
                .is_some_and(|next| next.starts_with(folder))
    };
    let is_root = |folder: &&PathBuf| match units.contains(folder) {
        true => !is_only_included(folder) && !is_template(folder),
        false => modules.binary_search(folder).is_ok() && !called.contains(*folder),
    };
    Ok(folders
        .iter()
        .filter(is_root)
        .map(|folder| relative(folder, top))
        .collect())
}

/// Whether the folder is one for modules, examples or tests, or lies in one.
pub fn is_set_apart(folder: &str) -> bool {
    folder.split('/').any(|name| NOT_ROOTS.contains(&name))
}

/// The files of a root module, to a depth at which var files are kept. Those of other root modules are left out.
pub fn files(root: &Path) -> Vec<String> {
    let is_own = |entry: &walkdir::DirEntry| {
        let is_other = || {
            is_unit(entry.path())
                || Module::read(entry.path(), Dialect::Tofu)
                    .is_ok_and(|module| !module.files.is_empty())
        };
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        entry.depth() == 0 || !(is_hidden || entry.file_type().is_dir() && is_other())
    };
    let walk = WalkDir::new(root)
        .max_depth(3)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_own);
    walk.flatten()
        .filter(|entry| entry.path().is_file())
        .map(|entry| relative(entry.path(), root))
        .collect()
}

/// The engine reads these by itself, so they are for every environment.
pub fn is_automatic(file: &str) -> bool {
    let plain = file.trim_end_matches(".json");
    !file.contains('/') && (plain == "terraform.tfvars" || plain.ends_with(".auto.tfvars"))
}

/// The one of `files` that has the settings of the backend for `environment`.
pub fn backend_file<'a>(files: &'a [String], environment: &str) -> Option<&'a String> {
    let is_of_backend = |file: &str| {
        file.ends_with(".tfbackend")
            || file.contains("backend")
                && [".hcl", ".conf", ".config"]
                    .iter()
                    .any(|ending| file.ends_with(ending))
    };
    let names = [
        environment.to_owned(),
        format!("backend-{environment}"),
        format!("backend_{environment}"),
        format!("{environment}-backend"),
        format!("{environment}_backend"),
    ];
    // `prod` is no word of `prod-eu`.
    let is_named = |file: &str| {
        names.iter().any(|name| {
            format!(".{file}")
                .replace('/', ".")
                .contains(&format!(".{}.", name.replace('/', ".")))
        })
    };
    files
        .iter()
        .filter(|file| is_of_backend(file) && is_named(file))
        .min_by_key(|file| file.len())
}

/// Whether only a workspace would tell apart the environments of a root module that has no file for its backend.
pub fn needs_workspace(module: &Module) -> bool {
    let has_one_state = module.backend_block().is_some_and(|backend| {
        backend.label(0) != "local" && backend.attributes.values().all(|value| !value.is_null())
    });
    has_one_state || reads_workspace(module)
}

pub fn reads_workspace(module: &Module) -> bool {
    let reads =
        |text: String| text.contains("terraform.workspace") || text.contains("tofu.workspace");
    module
        .files
        .iter()
        .any(|file| read_text(&file.path).is_ok_and(reads))
}

/// What the wildcards of `pattern` stand for in `file`.
fn environment_of(pattern: &str, file: &str) -> String {
    let start = pattern.split('*').next().unwrap_or_default();
    let end = pattern.rsplit('*').next().unwrap_or_default();
    let named = file
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end))
        .filter(|_| pattern.contains('*'));
    let name = named.unwrap_or_else(|| file.rsplit('/').next().unwrap_or(file));
    name.trim_end_matches(".json")
        .trim_end_matches(".tfvars")
        .to_owned()
}

/// The files in or near `root` that fit `pattern`, relative to it.
fn var_files(root: &Path, pattern: &str) -> Result<Vec<String>> {
    let known = pattern.split('*').next().unwrap_or_default();
    let (folder, rest) = pattern.split_at(known.rfind('/').map_or(0, |slash| slash + 1));
    let rest = PathPatterns::new([rest])?;
    let found = files(&root.join(folder))
        .into_iter()
        .filter(|file| rest.fit(file));
    Ok(found
        .map(|file| format!("{folder}{file}"))
        .filter(|file| !is_automatic(file))
        .collect())
}

/// Tells whether an entry of `discover` takes a root module, by its folder.
pub fn wanted_by(entry: &Discover) -> Result<impl Fn(&str) -> bool> {
    let written = || entry.roots.iter().flat_map(|patterns| &patterns.0);
    let named = PathPatterns::new(written())?;
    let named_though_apart = PathPatterns::new(written().filter(|pattern| is_set_apart(pattern)))?;
    let excluded = entry.exclude.iter().flat_map(|patterns| &patterns.0);
    let excluded = PathPatterns::new(excluded.map(|pattern| format!("{pattern}/**")))?;
    Ok(move |folder: &str| {
        let fit =
            |patterns: &PathPatterns| patterns.fit(folder) || patterns.fit(&plain_path(folder));
        let is_named = match is_set_apart(folder) {
            true => fit(&named_though_apart),
            false => entry.roots.is_none() || fit(&named),
        };
        is_named && !fit(&excluded)
    })
}

/// What one entry of `discover` finds in its source, which is at `top` and has these [`roots`].
pub fn find(
    index: usize,
    entry: &Discover,
    matrix: &[Combination],
    top: &Path,
    roots: &[String],
) -> Result<Vec<Found>> {
    let is_wanted = wanted_by(entry)?;
    let pattern = entry.environments.as_deref().unwrap_or_default();
    let mut all = Vec::new();
    for folder in roots.iter().filter(|folder| is_wanted(folder)) {
        let plain = Found {
            entry: index,
            prefix: entry.prefix.clone(),
            folder: folder.clone(),
            ..Found::default()
        };
        let root = top.join(folder);
        all.extend(environments(
            &plain,
            &root,
            pattern.trim_start_matches("./"),
            matrix,
        )?);
        // The pipeline will be refused for that, and a matrix would only multiply the work.
        if all.len() > MOST_PROVISIONERS {
            break;
        }
    }
    Ok(all)
}

/// What an entry with no matrix finds of the root module in `root`.
pub fn environments_in(root: &Path, pattern: &str) -> Result<Vec<Found>> {
    environments(&Found::default(), root, pattern, &[Combination::default()])
}

/// The root module `plain`, once for each var file that fits `pattern` and each combination of the matrix.
fn environments(
    plain: &Found,
    root: &Path,
    pattern: &str,
    matrix: &[Combination],
) -> Result<Vec<Found>> {
    let var_files = match pattern {
        "" => Vec::new(),
        _ => var_files(root, pattern)?,
    };
    let of_file = |file: String| Found {
        environment: Some(environment_of(pattern, &file)),
        var_file: Some(file),
        ..plain.clone()
    };
    let mut by_file: Vec<Found> = var_files.into_iter().map(of_file).collect();
    if by_file.is_empty() {
        if matrix == [Combination::default()] {
            return Ok(vec![plain.clone()]);
        }
        by_file.push(plain.clone());
    }
    let (module, own_files) = (Module::read(root, Dialect::Tofu)?, files(root));
    let backend_file_of = |found: &Found| {
        module.backend()?;
        backend_file(&own_files, found.environment.as_ref()?).cloned()
    };
    let needs_workspace = needs_workspace(&module);
    let mut all = Vec::new();
    for of_file in &by_file {
        let shared = backend_file_of(of_file);
        for combination in matrix.iter().take(MOST_PROVISIONERS + 1 - all.len()) {
            let found = combination.of(of_file);
            let own = backend_file_of(&found);
            all.push(Found {
                // The combinations of one var file share its backend file.
                needs_workspace: own.is_none() && (needs_workspace || shared.is_some()),
                backend_file: own.or(shared.clone()),
                ..found
            });
        }
    }
    Ok(all)
}
