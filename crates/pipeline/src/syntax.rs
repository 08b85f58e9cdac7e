//! A pipeline file as its owner wrote it. `resolve` gives it meaning.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use plangate_base::{PipelineName, StageId, StepId};
use plangate_plan::gate::Gate;
use plangate_spec::{
    drift, flags::Flags, hooks::Moment, notify::Notify, rollout::Undo, ticket::Ticket,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    triggers::Triggers,
    yaml::{OneOrMore, TextOr, or_default},
};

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
    #[serde(default, deserialize_with = "or_default")]
    pub triggers: Triggers,
    #[serde(default, deserialize_with = "or_default")]
    pub variables: IndexMap<String, Value>,
    #[serde(default, deserialize_with = "or_default")]
    pub provisioners: IndexMap<String, Provisioner>,
    #[serde(default, deserialize_with = "or_default")]
    pub discover: Vec<Discover>,
    /// Phases, in order, in the place of `stages`.
    pub rollout: Option<Vec<Phase>>,
    pub stages: Option<Vec<Stage>>,
    pub steps: Option<Vec<Step>>,
    pub on_failure: Option<Vec<Step>>,
    /// Who may start a run with stages left out: groups, ARN patterns, or `*` for anyone.
    #[serde(default, deserialize_with = "or_default")]
    pub allow_skip: Vec<String>,
    /// The channels that are told of its runs.
    #[serde(default, deserialize_with = "or_default")]
    pub notify: Vec<Notify>,
}

/// A provisioner for each root module or Terragrunt unit that it finds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Discover {
    pub source: Source,
    /// Goes before each identifier, to keep them apart from those of other repositories.
    pub prefix: Option<String>,
    /// Patterns for folders; all, unless given.
    pub roots: Option<OneOrMore>,
    /// Patterns for folders to leave out.
    pub exclude: Option<OneOrMore>,
    /// A pattern for var files, relative to each root module. Each file is one environment.
    pub environments: Option<String>,
    /// An environment for each combination of these keys' values. Each key has a list, or a map from names to values.
    #[serde(default, deserialize_with = "or_default")]
    pub matrix: IndexMap<String, Value>,
    #[serde(default, deserialize_with = "or_default")]
    pub with: Provisioner,
}

/// Every key is optional, because `extends` and `with` give only what differs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provisioner {
    pub extends: Option<String>,
    /// It takes over that provisioner's state, revisions and outputs, through the gates of both.
    pub renamed_from: Option<String>,
    /// What a rollout's phases go by. One that `discover` finds has that of its var file or its matrix.
    pub environment: Option<String>,
    pub source: Option<Source>,
    pub engine: Option<String>,
    pub switch_engine: Option<bool>,
    pub workspace: Option<String>,
    pub vars: Option<BTreeMap<String, Value>>,
    pub var_files: Option<Vec<TextOr<File>>>,
    /// plangate keeps the state, whatever `backend` or `cloud` block the configuration has.
    pub managed_state: Option<bool>,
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
    /// A plan that has waited longer is made again, and compared, before its apply. `5m` unless given.
    pub recheck_after: Option<String>,
    pub approval: Option<Gate>,
    pub drift: Option<drift::Watch>,
    /// It is destroyed, through its gate, this long after its last apply.
    pub expires_after: Option<String>,
    pub roles: Option<Roles>,
    /// Who its plans and applies are at Google Cloud, Azure and Vault.
    pub federation: Option<Federation>,
    pub plan_env: Option<BTreeMap<String, String>>,
    pub apply_env: Option<BTreeMap<String, String>>,
    /// Other pipelines that may use this identifier.
    pub shared_with: Option<Vec<PipelineName>>,
    /// Provisioners of any pipeline that it comes after.
    pub depends_on: Option<Vec<String>>,
    /// By the name of a `terraform_remote_state` data source, the provisioner whose outputs it gets.
    pub remote_state: Option<BTreeMap<String, String>>,
    pub hooks: Option<BTreeMap<Moment, OneOrMore>>,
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
pub struct Phase {
    /// Patterns. A provisioner is in the first phase that its environment fits.
    pub environments: OneOrMore,
    /// `none`, or a gate's keys. Anyone's approval, unless given.
    pub approval: Option<TextOr<PhaseApproval>>,
    /// How many provisioners apply at once, such as `1` or `25%`. The last size repeats.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Vec<Value>")]
    pub batches: Vec<String>,
    /// Steps that each batch must pass before the next.
    #[serde(default, deserialize_with = "or_default")]
    pub then: Vec<Step>,
    #[serde(default, deserialize_with = "or_default")]
    pub undo: Undo,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Gate")]
pub enum PhaseApproval {
    Gate(Gate),
    Word(String),
}

impl From<Gate> for PhaseApproval {
    fn from(gate: Gate) -> Self {
        Self::Gate(gate)
    }
}

impl From<String> for PhaseApproval {
    fn from(word: String) -> Self {
        Self::Word(word)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "WatchStep")]
pub struct Watch {
    /// Patterns for the names of CloudWatch alarms. Each must fit at least one.
    pub alarms: Option<OneOrMore>,
    /// Where the alarms are, if not in each provisioner's own region.
    pub region: Option<String>,
    /// Whether the configurations' `check` blocks must hold.
    #[serde(default)]
    pub checks: bool,
    /// How long all must stay good.
    pub r#for: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub id: StageId,
    pub needs: Option<Vec<StageId>>,
    pub when: Option<String>,
    pub steps: Vec<Step>,
    #[serde(default, deserialize_with = "or_default")]
    pub on_failure: Vec<Step>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub id: Option<StepId>,
    pub timeout: Option<String>,
    pub when: Option<String>,
    /// The pause before each further try, if it fails.
    pub retry_after: Option<Vec<String>>,
    /// What follows if its last try fails.
    pub on_error: Option<OnError>,
    /// How long `on_error: ask` waits.
    pub ask_timeout: Option<String>,
    pub plan: Option<String>,
    pub approval: Option<String>,
    pub apply: Option<String>,
    pub destroy: Option<Destroy>,
    pub rollback: Option<String>,
    pub script: Option<String>,
    pub deploy: Option<Deploy>,
    pub policy: Option<Vec<String>>,
    pub watch: Option<Watch>,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    Fail,
    Continue,
    Ask,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    pub plan: String,
    pub apply: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Federation {
    pub gcp: Option<Gcp>,
    pub azure: Option<Azure>,
    pub vault: Option<Vault>,
}

/// `plan` and `apply` are the emails of service accounts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gcp {
    /// projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER
    pub provider: String,
    pub plan: String,
    pub apply: String,
}

/// `plan` and `apply` are client ids.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Azure {
    pub tenant: String,
    pub subscription: Option<String>,
    pub plan: String,
    pub apply: String,
}

/// `plan` and `apply` are roles of a JWT auth method.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vault {
    pub address: String,
    pub namespace: Option<String>,
    /// The auth method's path; `jwt` unless given.
    pub mount: Option<String>,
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
    #[serde(default, deserialize_with = "or_default")]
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
        let discovered = self.discover.iter().map(|entry| &entry.with);
        self.provisioners
            .values()
            .chain(discovered)
            .chain(overrides)
    }

    /// Every source that it names: of configurations, and of var files.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let files = self.layers().flat_map(Provisioner::files);
        let own = self.layers().filter_map(|keys| keys.source.as_ref());
        own.chain(self.discover.iter().map(|entry| &entry.source))
            .chain(files.filter_map(|file| file.source.as_ref()))
    }
}
