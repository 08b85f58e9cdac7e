//! What a root module's own files say: its environments, its engine, and the variables that it lacks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;
use plangate_base::ids::is_name;
use plangate_scan::{
    configuration::{
        Dialect, Module,
        evidence::{self, Evidence},
        from_any, local_state, read_text,
    },
    discover::{self, is_automatic},
};
use plangate_spec::engine::{Choice, EngineName, Release};

use super::draft::{Draft, Entry};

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

/// One for each environment of the root module in `folder`.
pub fn entries(top: &Path, folder: &str, notes: &mut Vec<String>) -> Result<Vec<Entry>> {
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
    let (samples, var_files): (Vec<&String>, Vec<&String>) = files
        .iter()
        .filter(is_var_file)
        .partition(|file| SAMPLES.iter().any(|word| file.contains(word)));
    notes.extend(
        samples
            .iter()
            .map(|file| format!("{folder}/{file} is left out, as a sample")),
    );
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
        let shares_a_state =
            environments.len() > 1 && own_backend.is_none() && discover::needs_workspace(&module);
        Entry {
            environment: environment.filter(|_| environments.len() > 1).cloned(),
            workspace: environment
                .filter(|_| shares_a_state)
                .map(|name| name.replace('.', "-")),
            var_files: meant_for(&var_files, environment),
            backend_files,
            ..plain.clone()
        }
    };
    Ok(if environments.is_empty() {
        vec![entry(None)]
    } else {
        environments.iter().map(Some).map(entry).collect()
    })
}

/// What to write as `engine`, with a note if that is less than the files ask for.
fn engine_of(
    Evidence {
        engine, version, ..
    }: Evidence,
) -> Option<(String, Option<String>)> {
    let name = match engine {
        EngineName::OpenTofu => "opentofu",
        EngineName::Terraform => "terraform",
    };
    let Some(version) = version else {
        let note = "no file names a version of Terraform: write it like terraform@1.9.8";
        return (engine == EngineName::Terraform).then(|| (name.to_owned(), Some(note.to_owned())));
    };
    let whole = format!("{name}@{}", version.trim_start_matches('v'));
    let release = whole.parse::<Choice>().ok().and_then(|choice| {
        Some(Release {
            name: choice.name,
            version: choice.version?,
        })
    });
    if release.is_some_and(|release| release.check().is_ok()) {
        return Some((whole, None));
    }
    let note = format!(
        "`{version}` is not a whole version of {name} that plangate runs, so the default one is taken"
    );
    Some((name.to_owned(), Some(note)))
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

/// Adds to each entry its engine and the variables that nothing gives it. `highest` is the top of the checkout.
pub fn complete(draft: &mut Draft, top: &Path, highest: &Path) -> Result<()> {
    let mut notes = BTreeSet::new();
    for (id, entry) in &mut draft.entries {
        let root = top.join(&entry.folder);
        let module = Module::read(&root, Dialect::Tofu)?;
        entry.uses_aws =
            module.provider_types().any(|kind| kind == "aws") || module.backend() == Some("s3");
        // A version file says more than an engine that another tool's file has named with no version.
        let says_more = |found: &Evidence| match &entry.engine {
            Some(named) => !named.contains('@') && found.version.is_some(),
            None => true,
        };
        if let Some((engine, note)) = evidence::find(&module, highest)
            .filter(says_more)
            .and_then(engine_of)
        {
            entry.engine = Some(engine);
            notes.extend(note);
        }
        let state = local_state::file(
            &local_state::settings(&module),
            entry.workspace.as_deref().unwrap_or("default"),
        );
        if module.backend().is_none_or(|backend| backend == "local")
            && local_state::has_resources(&root.join(&state))
        {
            notes.insert(format!(
                "before the first run, register this file and run `plangate state push {id} {}`",
                Path::new(&entry.folder).join(state).display()
            ));
        }
        if entry.is_unit {
            continue;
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
        for block in module
            .blocks("variable")
            .filter(|block| !block.attributes.contains_key("default"))
        {
            let name = block.label(0);
            if !is_name(name)
                || given.contains_key(name)
                || entry.vars.contains_key(name)
                || entry.env.contains_key(&format!("TF_VAR_{name}"))
            {
                continue;
            }
            if block.is_set("sensitive") {
                entry.expressions.insert(
                    name.to_owned(),
                    format!("<+secrets.getValue(\"{name}\")>      # plangate secret set {name}"),
                );
            } else {
                entry
                    .expressions
                    .insert(name.to_owned(), format!("<+pipeline.variables.{name}>"));
                draft.variables.insert(
                    name.to_owned(),
                    block.get("type").as_str().and_then(kind_of),
                );
            }
        }
    }
    draft.notes.extend(notes);
    Ok(())
}
