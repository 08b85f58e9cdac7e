//! Where a root module keeps its state, and whose states it reads.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use plangate_base::pattern::fits;
use plangate_expression::{Expression, as_text};
use plangate_spec::{Inputs, ValuesFile, planned_state::OwnState};
use serde_json::{Map, Value};

use super::discover::is_automatic;
use crate::configuration::{
    ANCHOR, Block, Evaluator, Module, UNKNOWN, from_any, local_state, normalize, read_text,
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
#[derive(PartialEq)]
pub struct StateAddress {
    pub backend: String,
    settings: BTreeMap<String, String>,
}

pub struct Read {
    /// Of the data source, if it can be served: it is in the root module, and has one instance.
    pub name: Option<String>,
    pub place: StateAddress,
}

/// Those of a backend's settings that [`StateAddress`] goes by.
pub fn naming_settings(config: &Value) -> BTreeMap<String, String> {
    let names = NAMING.into_iter().chain(["workspace_key_prefix"]);
    names
        .filter_map(|name| Some((name.to_owned(), config[name].as_str()?.to_owned())))
        .collect()
}

impl From<&OwnState> for StateAddress {
    fn from(own: &OwnState) -> Self {
        let workspace = own.workspace.as_str();
        Self::new(
            &own.backend,
            own.settings.clone(),
            workspace,
            Path::new("/"),
        )
    }
}

impl StateAddress {
    /// `root` is what a local path starts from.
    pub fn new(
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

    pub fn local_file(&self) -> Option<PathBuf> {
        let path = self
            .settings
            .get("path")
            .filter(|_| self.backend == "local");
        path.map(PathBuf::from)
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
) -> Option<Map<String, Value>> {
    let mut values = Map::new();
    for file in files {
        let ValuesFile::Local { path, optional } = file else {
            return None;
        };
        match read_text(&root.join(path)) {
            Err(_) if *optional && !path.contains(UNKNOWN) => {}
            text => values.extend(from_any(&text.ok()?)?.attributes),
        }
    }
    let known = |expression: &Expression| match expression {
        Expression::Value(value) => value.clone(),
        _ => UNKNOWN.into(),
    };
    values.extend(
        own.iter()
            .map(|(name, expression)| (name.clone(), known(expression))),
    );
    Some(values)
}

/// The values of the root module's variables, as far as they are known.
pub fn variables(root: &Module, inputs: &Inputs) -> Map<String, Value> {
    let mut values = root.defaults();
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

/// For the expressions of `module`, which is `root` or one that it calls.
pub fn evaluator<'a>(root: &Module, module: &'a Module, inputs: &Inputs) -> Evaluator<'a> {
    let mut evaluator = Evaluator::new(module.blocks("locals"));
    evaluator.set_paths(&module.folder, &root.folder);
    evaluator.set("terraform.workspace", inputs.workspace.as_str().into());
    if module.folder == root.folder {
        evaluator.set_variables(&variables(root, inputs));
    }
    evaluator
}

/// The state that a `terraform_remote_state` reads. `None` if none of its settings can be told.
pub fn address_read(block: &Block, evaluator: &Evaluator<'_>, root: &Path) -> Option<StateAddress> {
    let text = |name: &str| Some(evaluator.text(block.expressions.get(name)?));
    let settings = evaluator.entries(block.expressions.get("config")?);
    let workspace = text("workspace").unwrap_or("default".to_owned());
    let backend = text("backend").unwrap_or_default();
    (!settings.is_empty()).then(|| StateAddress::new(&backend, settings, &workspace, root))
}

/// `None` if a file of its backend's settings cannot be read here.
fn own_address(root: &Module, evaluator: &Evaluator<'_>, inputs: &Inputs) -> Option<StateAddress> {
    let written = (root.backend_block().into_iter()).flat_map(|block| &block.expressions);
    let mut settings: BTreeMap<String, String> = written
        .map(|(name, value)| (name.clone(), evaluator.text(value)))
        .collect();
    let given = assigned(&root.folder, &inputs.backend_files, &inputs.backend_config)?;
    settings.extend(
        given
            .iter()
            .map(|(name, value)| (name.clone(), as_text(value))),
    );
    let backend = root.backend().unwrap_or("local");
    Some(StateAddress::new(
        backend,
        settings,
        inputs.workspace.as_str(),
        &root.folder,
    ))
}

/// `modules` has the root module first.
pub fn of(modules: &[Module], inputs: &Inputs) -> (Option<StateAddress>, Vec<Read>) {
    let root = &modules[0];
    let mut own = None;
    let mut reads = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let evaluator = evaluator(root, module, inputs);
        if index == 0 {
            own = own_address(root, &evaluator, inputs);
        }
        for block in module.remote_states() {
            let can_be_served = index == 0 && !block.attributes.contains_key("for_each");
            reads.extend(
                address_read(block, &evaluator, &root.folder).map(|place| Read {
                    name: can_be_served.then(|| block.label(1).to_owned()),
                    place,
                }),
            );
        }
    }
    (own, reads)
}
