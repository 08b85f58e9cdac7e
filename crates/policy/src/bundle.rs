//! The folder that OPA loads: the policies, their data, and the built-ins that they may call.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path},
};

use anyhow::{Context, Result, anyhow, ensure};
use plangate_base::utf8::without_mark;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{
    Files, modules,
    opa::{self, Opa},
    results::{self, Rule},
};

/// What a command needs in order to load it.
pub const ARGUMENTS: [&str; 4] = [
    "--format=json",
    "--capabilities=capabilities.json",
    "--bundle",
    "bundle",
];
/// A policy that names one does not compile. A call that failed would only be undefined, and let the plan through.
const NETWORK_BUILT_INS: [&str; 2] = ["http.send", "net.lookup_ip_addr"];

pub struct Bundle {
    folder: TempDir,
    /// The user's path of each policy, by its path here. Ours are numbers, so no name can mean anything to OPA.
    paths: BTreeMap<String, String>,
    pub rules: Vec<Rule>,
}

/// Whether OPA loads a file of this name as data.
pub fn is_data(name: &str) -> bool {
    [".json", ".yaml", ".yml"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

impl Bundle {
    pub async fn write(opa: &Opa, sources: &Files, data: &Files) -> Result<Self> {
        let mut bundle = Self {
            folder: TempDir::new()?,
            paths: BTreeMap::new(),
            rules: Vec::new(),
        };
        let mut numbered = Files::new();
        for (number, (path, text)) in sources.iter().enumerate() {
            let ours = format!("bundle/{number}.rego");
            bundle.add(&ours, text)?;
            bundle.paths.insert(ours.clone(), path.clone());
            numbered.insert(ours, without_mark(text).to_owned());
        }
        bundle.rules = bundle
            .complete(opa, &numbered, data)
            .await
            .map_err(|error| bundle.with_users_paths(&error))?;
        Ok(bundle)
    }

    async fn complete(&self, opa: &Opa, sources: &Files, data: &Files) -> Result<Vec<Rule>> {
        let (modules, data, capabilities) = tokio::try_join!(
            modules::parse(opa, self.folder(), sources),
            self.merge_data(opa, data),
            self.capabilities(opa)
        )?;
        let rules = results::rules(&modules)?;
        let in_v0 = modules.iter().filter(|(_, module)| module.is_v0);
        let versions: Map<_, _> = in_v0
            .map(|(path, _)| (path.replacen("bundle", "", 1), json!(0)))
            .collect();
        self.add(
            "bundle/.manifest",
            &json!({"rego_version": 1, "file_rego_versions": versions}).to_string(),
        )?;
        self.add("bundle/data.json", &data.to_string())?;
        self.add("bundle/results.rego", &results::module(&rules))?;
        self.add("capabilities.json", &capabilities.to_string())?;
        Ok(rules)
    }

    /// A bundle takes only files named `data`. So OPA first loads the user's as conftest has it do, into one document.
    async fn merge_data(&self, opa: &Opa, files: &Files) -> Result<Value> {
        let mut data = json!({});
        for (path, text) in files {
            let stays_inside = Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                stays_inside && is_data(path),
                "`{path}` is not the path of a data file in a folder"
            );
            self.add(&format!("data/{path}"), text)?;
        }
        if !files.is_empty() {
            let arguments = ["eval", "--format=json", "--data=.", "data"];
            data = opa::value_of(
                &opa.run(&self.folder().join("data"), &arguments, b"")
                    .await?,
            )?;
        }
        data["conftest"] = json!({"file": {"name": "plan.json", "dir": "."}});
        Ok(data)
    }

    async fn capabilities(&self, opa: &Opa) -> Result<Value> {
        let printed = opa
            .run(self.folder(), &["capabilities", "--current"], b"")
            .await?;
        let mut capabilities: Value = serde_json::from_slice(&printed)?;
        let built_ins = capabilities["builtins"]
            .as_array_mut()
            .context("OPA lists no built-ins")?;
        built_ins.retain(|built_in| {
            NETWORK_BUILT_INS
                .iter()
                .all(|name| built_in["name"] != *name)
        });
        // The hosts from which a JSON schema's `$ref` may be fetched.
        capabilities["allow_net"] = json!([]);
        Ok(capabilities)
    }

    fn add(&self, path: &str, text: &str) -> Result<()> {
        let file = self.folder().join(path);
        fs::create_dir_all(file.with_file_name(""))?;
        Ok(fs::write(file, without_mark(text))?)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn with_users_paths(&self, error: &anyhow::Error) -> anyhow::Error {
        let restore = |text: String, (ours, theirs): (&String, &String)| text.replace(ours, theirs);
        anyhow!(self.paths.iter().fold(format!("{error:#}"), restore))
    }
}
