//! A pipeline file as its owner wrote it. `resolve` gives it meaning.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use plangate_base::{Digest, PipelineName, StageId, StepId};
use plangate_plan::gate::Gate;
use plangate_spec::{drift::Watch, flags::Flags, ticket::Ticket};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{triggers::Triggers, yaml::TextOr};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a pipeline, with `name` and `provisioners`"
)]
pub struct Pipeline {
    pub name: PipelineName,
    pub description: Option<String>,
    pub team: Option<String>,
    /// Pipelines of one project and team share their provisioners.
    pub project: Option<String>,
    #[serde(default)]
    pub triggers: Triggers,
    #[serde(default)]
    pub variables: IndexMap<String, Value>,
    #[serde(default)]
    pub provisioners: IndexMap<String, Provisioner>,
    pub stages: Option<Vec<Stage>>,
    pub steps: Option<Vec<Step>>,
    pub on_failure: Option<Vec<Step>>,
    /// Who may start a run with stages left out: groups, ARN patterns, or `*` for anyone.
    #[serde(default)]
    pub allow_skip: Vec<String>,
}

/// Every key is optional, because `extends` and `with` give only what differs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provisioner {
    pub extends: Option<String>,
    pub source: Option<Source>,
    pub engine: Option<String>,
    pub switch_engine: Option<bool>,
    pub workspace: Option<String>,
    pub vars: Option<BTreeMap<String, Value>>,
    pub var_files: Option<Vec<TextOr<File>>>,
    pub backend_config: Option<BTreeMap<String, Value>>,
    pub backend_config_files: Option<Vec<TextOr<File>>>,
    pub env: Option<BTreeMap<String, String>>,
    pub targets: Option<Vec<String>>,
    pub refresh: Option<bool>,
    pub flags: Option<Flags>,
    pub tools: Option<Vec<String>>,
    pub connectors: Option<Vec<String>>,
    pub runner: Option<String>,
    pub image: Option<String>,
    pub export_text: Option<bool>,
    pub sensitive_outputs: Option<bool>,
    pub selectors: Option<Vec<String>>,
    pub credentials: Option<String>,
    /// Another pipeline plans it; this one only destroys it or rolls it back.
    pub planned_elsewhere: Option<bool>,
    pub lock_timeout: Option<String>,
    pub approval: Option<Gate>,
    pub drift: Option<Watch>,
    pub roles: Option<Roles>,
    pub plan_env: Option<BTreeMap<String, String>>,
    pub apply_env: Option<BTreeMap<String, String>>,
    /// Other pipelines that may use this identifier.
    pub shared_with: Option<Vec<PipelineName>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub path: Option<String>,
    pub git: Option<String>,
    pub s3: Option<String>,
    pub url: Option<String>,
    pub connector: Option<String>,
    pub sha256: Option<String>,
    pub region: Option<String>,
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub commit: Option<String>,
    pub commit_or_tag: Option<String>,
    pub folder: Option<String>,
}

/// A var file, or a file of a backend's settings.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub path: Option<String>,
    pub content: Option<String>,
    pub source: Option<Source>,
    pub paths: Option<Vec<String>>,
    pub id: Option<String>,
    pub optional: Option<bool>,
}

impl From<String> for File {
    fn from(path: String) -> Self {
        Self {
            path: Some(path),
            ..Self::default()
        }
    }
}

impl Provisioner {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.var_files
            .iter()
            .chain(&self.backend_config_files)
            .flatten()
            .map(|file| &file.0)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub id: StageId,
    pub needs: Option<Vec<StageId>>,
    pub when: Option<String>,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub on_failure: Vec<Step>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub id: Option<StepId>,
    pub timeout: Option<String>,
    pub when: Option<String>,
    pub plan: Option<String>,
    pub approval: Option<String>,
    pub apply: Option<String>,
    pub destroy: Option<Destroy>,
    pub rollback: Option<String>,
    pub script: Option<String>,
    pub deploy: Option<Deploy>,
    pub policy: Option<Vec<String>>,
    pub infrastructure: Option<TextOr<Infrastructure>>,
    pub with: Option<Provisioner>,
    /// The plan step to apply, if not the latest.
    pub from: Option<StepId>,
    pub last_revision: Option<bool>,
    pub selectors: Option<Vec<String>>,
    pub strict: Option<bool>,
    /// By name, the shell variables to publish.
    pub outputs: Option<BTreeMap<String, String>>,
    pub secret_outputs: Option<BTreeMap<String, String>>,
    pub env: Option<BTreeMap<String, String>>,
    pub input: Option<Value>,
    pub minimum: Option<u32>,
    pub allow_starter: Option<bool>,
    pub allow_console: Option<bool>,
    pub groups: Option<Vec<String>>,
    pub inputs: Option<IndexMap<String, Value>>,
    pub approve_at: Option<String>,
    pub supersede: Option<bool>,
    pub jira: Option<Ticket>,
    pub servicenow: Option<Ticket>,
    pub role: Option<String>,
    pub tools: Option<Vec<String>>,
    pub runner: Option<String>,
    pub image: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    pub plan: String,
    pub apply: String,
}

/// `destroy: ID` is a step, and `destroy: true` qualifies a plan.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub enum Destroy {
    Flag(bool),
    Provisioner(String),
}

impl From<String> for Destroy {
    fn from(text: String) -> Self {
        text.parse().map_or(Self::Provisioner(text), Self::Flag)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    pub function: Option<String>,
    pub state_machine: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Infrastructure {
    pub definition: Option<String>,
    /// Over the definition's own entries.
    #[serde(default)]
    pub with: BTreeMap<String, Value>,
}

impl From<String> for Infrastructure {
    fn from(name: String) -> Self {
        Self {
            definition: Some(name),
            with: BTreeMap::new(),
        }
    }
}

/// The archive that a `path` source became at registration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    pub digest: Digest,
    /// Where the path lies in the archive, which also holds the modules beside it.
    pub root: String,
}

/// All that is registered for a pipeline.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The pipeline file.
    pub text: String,
    /// By the `path` as the file writes it.
    #[serde(default)]
    pub uploads: BTreeMap<String, Upload>,
}

/// For editors. Draft 7 is the one that all of them read.
pub fn schema() -> Schema {
    // YAML's reader takes `8080` and `true` for text where text is wanted.
    let loosen = |schema: &mut Schema| {
        let Some(kind) = schema.get_mut("type") else {
            return;
        };
        let mut kinds = kind.as_array().cloned().unwrap_or(vec![kind.clone()]);
        if kinds.contains(&"string".into()) {
            kinds.extend(["number".into(), "boolean".into()]);
            *kind = kinds.into();
        }
    };
    SchemaSettings::draft07()
        .with_transform(RecursiveTransform(loosen))
        .into_generator()
        .into_root_schema_for::<Pipeline>()
}

impl Pipeline {
    /// The provisioners, and every step's `with`.
    pub fn layers(&self) -> impl Iterator<Item = &Provisioner> {
        let staged = self
            .stages
            .iter()
            .flatten()
            .flat_map(|stage| stage.steps.iter().chain(&stage.on_failure));
        let steps = staged
            .chain(self.steps.iter().flatten())
            .chain(self.on_failure.iter().flatten());
        let overrides = steps.filter_map(|step| step.with.as_ref());
        self.provisioners.values().chain(overrides)
    }
}
