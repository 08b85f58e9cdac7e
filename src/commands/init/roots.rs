//! What a root module's own files say: its environments, its engine, and the variables that it lacks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;
use plangate_base::{Workspace, ids::is_name};
use plangate_scan::{
    configuration::{Dialect, Module, from_any, local_state, read_text},
    discover::{self, is_automatic},
    evidence::{self, Evidence},
};
use plangate_spec::engine::EngineName;

use super::{draft::Entry, notes::Notes};

/// A var file with one of these names is for every environment.
const SHARED: [&str; 9] = [
    "common",
    "shared",
    "global",
    "default",
    "defaults",
    "base",
    "terraform",
    "vars",
    "variables",
];
/// And with one of these words, for none.
const SAMPLES: [&str; 3] = ["example", "sample", "template"];

/// The environment that a var file or a backend's file is for. `None` if it is for all.
fn environment_of(file: &str) -> Option<String> {
    let mut names = file.rsplit('/');
    let stem = names
        .next()?
        .trim_end_matches(".json")
        .trim_end_matches(".tfvars")
        .trim_end_matches(".tfbackend");
    // The engine's documentation names such a file after its backend too, as in prod.s3.tfbackend.
    let stem = if file.ends_with(".tfbackend") {
        stem.split('.').next()?
    } else {
        stem
    };
    let is_own = |name: &&str| {
        !SHARED.contains(name)
            && !["config", "backend", "env", "envs", "environments", "tfvars"].contains(name)
    };
    [stem]
        .into_iter()
        .chain(names.next())
        .find(is_own)
        .map(str::to_owned)
}

/// For a root module that has no var files to tell its workspaces: those that are `given`, or that its local states show.
fn of_workspaces(
    plain: Entry,
    module: &Module,
    given: &[Workspace],
    notes: &mut Notes,
) -> Vec<Entry> {
    let states = module
        .folder
        .join(local_state::workspaces(&local_state::settings(module)));
    let folders = fs::read_dir(states).into_iter().flatten().flatten();
    let mut names =
        BTreeSet::from_iter(folders.map(|one| one.file_name().to_string_lossy().into_owned()));
    if discover::reads_workspace(module) {
        names.extend(given.iter().map(Workspace::to_string));
        if names.is_empty() {
            notes.ask(format!(
                "./{} reads terraform.workspace, and has only the default one here: run `plangate init` again with `--workspace NAME` for each that it has",
                plain.folder
            ));
            return vec![Entry {
                is_manual: true,
                ..plain
            }];
        }
    }
    if names.is_empty() || local_state::has_resources(&module.folder.join("terraform.tfstate")) {
        names.insert("default".to_owned());
    }
    let entry = |name: String| {
        let workspace = Some(name).filter(|name| name != "default");
        Entry {
            environment: workspace.clone(),
            workspace,
            ..plain.clone()
        }
    };
    names.into_iter().map(entry).collect()
}

/// One for each environment of the root module in `folder`.
pub fn entries(
    top: &Path,
    folder: &str,
    workspaces: &[Workspace],
    notes: &mut Notes,
) -> Result<Vec<Entry>> {
    let root = top.join(folder);
    let plain = Entry {
        folder: folder.to_owned(),
        is_unit: discover::is_unit(&root),
        ..Entry::default()
    };
    if plain.is_unit {
        return Ok(vec![plain]);
    }
    let (module, files) = (Module::read(&root, Dialect::Tofu)?, discover::files(&root));
    let is_var_file = |file: &&String| {
        file.trim_end_matches(".json").ends_with(".tfvars")
            && !is_automatic(file)
            && !file.starts_with("tests/")
    };
    let var_files: Vec<&String> = (files.iter().filter(is_var_file))
        .filter(|file| !SAMPLES.iter().any(|word| file.contains(word)))
        .collect();
    let backend_files: Vec<&String> = files
        .iter()
        .filter(|file| file.ends_with(".tfbackend") && module.backend().is_some())
        .collect();
    let environments: BTreeSet<String> = var_files
        .iter()
        .chain(&backend_files)
        .filter_map(|file| environment_of(file))
        .collect();
    let meant_for = |files: &[&String], environment: Option<&String>| -> Vec<String> {
        let shared = files.iter().filter(|file| environment_of(file).is_none());
        let own = files
            .iter()
            .filter(|file| environment.is_some() && environment_of(file).as_ref() == environment);
        shared.chain(own).map(|file| (*file).clone()).collect()
    };
    let entry = |environment: Option<&String>| {
        let mut backend_files = meant_for(&backend_files, environment);
        let own_backend = environment
            .and_then(|name| discover::backend_file(&files, name))
            .filter(|_| module.backend().is_some());
        backend_files.extend(
            own_backend
                .filter(|file| !backend_files.contains(file))
                .cloned(),
        );
        let is_one_of_several = environments.len() > 1 || discover::reads_workspace(&module);
        let shares_a_state =
            is_one_of_several && own_backend.is_none() && discover::needs_workspace(&module);
        Entry {
            environment: environment.cloned(),
            workspace: environment
                .filter(|_| shares_a_state)
                .map(|name| name.replace('.', "-")),
            var_files: meant_for(&var_files, environment),
            backend_files,
            ..plain.clone()
        }
    };
    Ok(if environments.is_empty() {
        of_workspaces(entry(None), &module, workspaces, notes)
    } else {
        environments.iter().map(Some).map(entry).collect()
    })
}

/// The one version that `required_version` allows, if that is all that it says.
fn pinned_version(module: &Module) -> Option<&str> {
    let written = module
        .blocks("terraform")
        .find_map(|block| block.get("required_version").as_str())?;
    let version = written.trim_start_matches(['=', ' ']).trim();
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    (version.split('.').count() == 3 && version.split('.').all(is_number)).then_some(version)
}

/// What to write as `engine`, where the files say more than the entry has.
fn engine_of(entry: &Entry, module: &Module, highest: &Path, notes: &mut Notes) -> Option<String> {
    let named = entry.engine.as_deref();
    if named.is_some_and(|engine| engine.contains('@')) {
        return None;
    }
    let pinned = pinned_version(module).map(str::to_owned);
    let mut found = evidence::find(module, highest).or_else(|| {
        let version = pinned.as_ref()?;
        if named.is_none() {
            notes.ask(format!("`required_version = \"{version}\"` is taken for Terraform's: write opentofu@{version} if it is OpenTofu's"));
        }
        Some(Evidence {
            engine: if named == Some("opentofu") { EngineName::OpenTofu } else { EngineName::Terraform },
            version: None,
            source: "its `required_version`".to_owned(),
        })
    })?;
    found.version = found.version.or(pinned);
    let choice = found.choice();
    match &found.version {
        None if named.is_some() || found.engine == EngineName::OpenTofu => return None,
        None => notes.ask("no file names a version of Terraform: write it like terraform@1.9.8".to_owned()),
        Some(version) if !choice.contains('@') => notes.ask(format!(
            "`{version}` is not a whole version of {choice} that plangate runs, so the default one is taken"
        )),
        Some(_) => {}
    }
    Some(choice)
}

/// The name of its type among a pipeline's variables.
fn kind_of(declared: &str) -> Option<&'static str> {
    match declared.trim().split('(').next()? {
        "number" => Some("number"),
        "bool" => Some("boolean"),
        "list" | "set" | "tuple" => Some("list"),
        "map" | "object" => Some("map"),
        _ => None,
    }
}

/// Adds its engine, and the variables that nothing gives it. `highest` is the top of the checkout.
pub fn complete(entry: &mut Entry, top: &Path, highest: &Path, notes: &mut Notes) -> Result<()> {
    let root = top.join(&entry.folder);
    let module = Module::read(&root, Dialect::Tofu)?;
    entry.uses_aws =
        module.provider_types().any(|kind| kind == "aws") || module.backend() == Some("s3");
    entry.engine = engine_of(entry, &module, highest, notes).or(entry.engine.take());
    if entry.is_unit {
        return Ok(());
    }
    let names = fs::read_dir(&root)?
        .flatten()
        .map(|file| file.file_name().to_string_lossy().into_owned());
    let files = names
        .filter(|name| is_automatic(name))
        .chain(entry.var_files.clone());
    let given: BTreeMap<String, _> = files
        .filter_map(|file| from_any(&read_text(&root.join(file)).ok()?))
        .flat_map(|file| file.attributes)
        .collect();
    for block in module.blocks("variable") {
        let name = block.label(0);
        let is_given = block.attributes.contains_key("default")
            || given.contains_key(name)
            || entry.vars.contains_key(name)
            || entry.env.contains_key(&format!("TF_VAR_{name}"));
        if is_given || !is_name(name) {
            continue;
        }
        let expression = if block.is_set("sensitive") {
            notes.ask(format!(
                "store the value of the sensitive variable {name}: `plangate secret set {name}`"
            ));
            format!("<+secrets.getValue(\"{name}\")>")
        } else {
            let kind = block.get("type").as_str().and_then(kind_of);
            entry.variables.insert(name.to_owned(), kind);
            format!("<+pipeline.variables.{name}>")
        };
        entry.expressions.insert(name.to_owned(), expression);
    }
    Ok(())
}
