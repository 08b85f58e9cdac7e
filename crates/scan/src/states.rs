//! Where a root module keeps its state, and whose states it reads.

use std::{collections::BTreeMap, fs, path::Path};

use plangate_base::pattern::fits;
use plangate_expression::{Expression, as_text};
use plangate_spec::{Inputs, ValuesFile};

use super::discover::is_automatic;
use crate::configuration::{
    ANCHOR, Evaluator, Module, UNKNOWN, from_any, local_state, normalize, read_text,
};

/// The settings that say which state is meant, in any backend. The others say how to reach it.
const NAMING: [&str; 11] = [
    "bucket",
    "key",
    "prefix",
    "path",
    "address",
    "storage_account_name",
    "container_name",
    "organization",
    "schema_name",
    "secret_suffix",
    "workspace",
];

/// Those of them that many states have in common.
const SHARED: [&str; 5] = [
    "bucket",
    "workspace",
    "organization",
    "storage_account_name",
    "container_name",
];

/// One state. In one that is read, each setting is a pattern.
pub struct StateAddress {
    pub backend: String,
    settings: BTreeMap<String, String>,
}

pub struct Read {
    /// Of the data source, if it can be served: it is in the root module, and has one instance.
    pub name: Option<String>,
    pub place: StateAddress,
}

impl StateAddress {
    fn new(
        backend: &str,
        mut settings: BTreeMap<String, String>,
        workspace: &str,
        root: &Path,
    ) -> Self {
        if backend == "local" {
            let file = local_state::file(&settings, workspace).replace(ANCHOR, "");
            // A path that is wholly unknown may lead anywhere.
            let path = if file.starts_with(UNKNOWN) {
                file
            } else {
                normalize(&root.join(file)).display().to_string()
            };
            settings = [("path".to_owned(), path)].into();
        } else {
            // The s3 backend's states can be read by their whole key too.
            if let Some(key) = settings
                .get("key")
                .filter(|_| backend == "s3" && workspace != "default")
            {
                let prefix = settings
                    .get("workspace_key_prefix")
                    .map_or("env:", String::as_str);
                settings.insert("key".to_owned(), format!("{prefix}/{workspace}/{key}"));
            } else if backend != "s3" {
                settings.insert("workspace".to_owned(), workspace.to_owned());
            }
            settings.retain(|name, _| NAMING.contains(&name.as_str()));
        }
        Self {
            backend: backend.to_owned(),
            settings,
        }
    }

    /// Whether reading it may well be reading `state`: no setting differs, and one that names the state is known to fit.
    pub fn may_be(&self, state: &StateAddress) -> bool {
        let shared = || {
            self.settings
                .iter()
                .filter_map(|(name, pattern)| Some((name, pattern, state.settings.get(name)?)))
        };
        let is_telling = |(name, pattern, value): (&String, &String, &String)| {
            !SHARED.contains(&name.as_str()) && pattern != UNKNOWN && value != UNKNOWN
        };
        self.backend == state.backend
            && shared().all(|(_, pattern, value)| fits(pattern, value) || fits(value, pattern))
            && shared().any(is_telling)
    }

    /// The settings that tell it from most other states.
    pub fn telling(&self) -> impl Iterator<Item = (&String, &String)> {
        self.settings
            .iter()
            .filter(|(name, _)| !SHARED.contains(&name.as_str()))
    }

    pub fn is_exact(&self) -> bool {
        self.settings.values().all(|value| !value.contains(UNKNOWN))
    }
}

/// What `files` and then `own` assign. `None` if one of the files cannot be read here.
fn assigned<'a>(
    root: &Path,
    files: impl IntoIterator<Item = &'a ValuesFile>,
    own: &BTreeMap<String, Expression>,
) -> Option<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    for file in files {
        let ValuesFile::Local { path, optional } = file else {
            return None;
        };
        match read_text(&root.join(path)) {
            Err(_) if *optional && !path.contains(UNKNOWN) => {}
            text => values.extend(
                from_any(&text.ok()?)?
                    .attributes
                    .iter()
                    .map(|(name, value)| (name.clone(), as_text(value))),
            ),
        }
    }
    let known = |expression: &Expression| match expression {
        Expression::Value(value) => as_text(value),
        _ => UNKNOWN.to_owned(),
    };
    values.extend(
        own.iter()
            .map(|(name, expression)| (name.clone(), known(expression))),
    );
    Some(values)
}

/// The values of the root module's variables, as far as they are known.
pub fn variables(root: &Module, inputs: &Inputs) -> BTreeMap<String, String> {
    let defaults = root
        .blocks("variable")
        .filter(|block| !block.get("default").is_null());
    let mut values: BTreeMap<String, String> = defaults
        .map(|block| (block.label(0).to_owned(), as_text(block.get("default"))))
        .collect();
    let exported = inputs.env.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("TF_VAR_")?.to_owned(), value.clone()))
    });
    values.extend(assigned(&root.folder, [], &exported.collect()).unwrap_or_default());

    let names = fs::read_dir(&root.folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut automatic: Vec<String> = names.filter(|name| is_automatic(name)).collect();
    automatic.sort_by_key(|name| (!name.starts_with("terraform.tfvars"), name.clone()));
    let automatic: Vec<ValuesFile> = automatic
        .into_iter()
        .map(|path| ValuesFile::Local {
            path,
            optional: false,
        })
        .collect();
    match assigned(
        &root.folder,
        automatic.iter().chain(&inputs.var_files),
        &inputs.vars,
    ) {
        Some(given) => values.extend(given),
        None => values = assigned(&root.folder, [], &inputs.vars).unwrap_or_default(),
    }
    values
}

/// `modules` has the root module first.
pub fn of(modules: &[Module], inputs: &Inputs) -> (Option<StateAddress>, Vec<Read>) {
    let (root, workspace) = (&modules[0], inputs.workspace.as_str());
    let mut own = None;
    let mut reads = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let mut evaluator = Evaluator::new(module.blocks("locals"));
        evaluator.set_paths(&module.folder, &root.folder);
        evaluator
            .names
            .insert("terraform.workspace".to_owned(), workspace.to_owned());
        if index == 0 {
            evaluator.names.extend(
                variables(root, inputs)
                    .into_iter()
                    .map(|(name, value)| (format!("var.{name}"), value)),
            );
            let written = root
                .backend_block()
                .into_iter()
                .flat_map(|block| &block.expressions);
            let mut settings: BTreeMap<String, String> = written
                .map(|(name, value)| (name.clone(), evaluator.text(value)))
                .collect();
            own = assigned(&root.folder, &inputs.backend_files, &inputs.backend_config).map(
                |given| {
                    settings.extend(given);
                    StateAddress::new(
                        root.backend().unwrap_or("local"),
                        settings,
                        workspace,
                        &root.folder,
                    )
                },
            );
        }
        for block in module.remote_states() {
            let text = |name: &str| {
                block
                    .expressions
                    .get(name)
                    .map(|value| evaluator.text(value))
            };
            let settings = block
                .expressions
                .get("config")
                .map(|config| evaluator.entries(config))
                .unwrap_or_default();
            let workspace = text("workspace").unwrap_or("default".to_owned());
            let can_be_served = index == 0 && !block.attributes.contains_key("for_each");
            reads.extend((!settings.is_empty()).then(|| Read {
                name: can_be_served.then(|| block.label(1).to_owned()),
                place: StateAddress::new(
                    &text("backend").unwrap_or_default(),
                    settings,
                    &workspace,
                    &root.folder,
                ),
            }));
        }
    }
    (own, reads)
}
