//! The requests and answers of the routes.

use std::collections::BTreeMap;

use plangate_base::{
    Digest, Failure, PipelineName, ProvisionerId, RunId, StageId, Time, Workspace,
};
use plangate_fleet::registry::registration::Registration;
use plangate_plan::summary::Summary;
use plangate_run::records::{
    intent::WorkingTree,
    queue::{Queue, Resource},
};
use plangate_spec::{adjust::Options, surgery::Surgery};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Failure,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Only its absence marks the end.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    pub pipeline: PipelineName,
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
    #[serde(default)]
    pub options: Options,
    /// For a preview: a definition to use in the place of the registered one, which it leaves as it is. It takes the
    /// right to register the pipeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<plangate_pipeline::definition::Definition>,
    /// For a preview of files that are in no commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_tree: Option<WorkingTree>,
}

impl StartRun {
    pub fn of(pipeline: PipelineName) -> Self {
        Self {
            pipeline,
            variables: BTreeMap::new(),
            options: Options::default(),
            definition: None,
            working_tree: None,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    /// `STEP` or `STAGE/STEP`. Needed only when several approvals wait.
    pub step: Option<String>,
    /// Refuses the decision unless this is what waits.
    pub digest: Option<Digest>,
    /// The digest of one of the run's `groups`. The decision is for each of its plans whose gates take it from the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Digest>,
    pub comment: Option<String>,
    #[serde(default)]
    pub inputs: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UploadKind {
    Source,
    Tool,
    State,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadRequest {
    pub kind: UploadKind,
    pub digest: Digest,
}

/// A request that is signed for a few minutes.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UploadView {
    /// Where to PUT the archive. Absent if the bucket already has it.
    pub put: Option<Link>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PipelineView {
    pub name: PipelineName,
    pub description: Option<String>,
    pub team: Option<String>,
    pub digest: Digest,
    pub updated_at: Time,
    pub updated_by: String,
    /// For one that is read from git: its name under `repositories`, and the commit that it was last read at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Whether its provisioners are compared with the branches that they read.
    #[serde(default)]
    pub follows_branches: bool,
    /// The provisioners that this registration took out of it, and that still have a state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<ProvisionerId>,
}

impl From<Registration> for PipelineView {
    fn from(entry: Registration) -> Self {
        let follows_branches = entry.follows_branches();
        let Registration {
            name,
            description,
            team,
            definition,
            updated_at,
            updated_by,
            origin,
            commit,
            ..
        } = entry;
        Self {
            follows_branches,
            repository: origin.map(|origin| origin.repository),
            commit,
            left_behind: Vec::new(),
            name,
            description,
            team,
            digest: definition,
            updated_at,
            updated_by,
        }
    }
}

/// A branch that pipelines follow.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BranchView {
    pub id: String,
    /// Its path at its host, such as `acme/infra`, or else its URL.
    pub repository: String,
    /// Empty for the default branch of a repository with no host.
    pub branch: String,
    /// The entries of `repositories` that are read from it.
    pub entries: Vec<String>,
    pub pipelines: Vec<PipelineName>,
    pub commit: Option<String>,
    /// When the last scan that has ended began.
    pub scanned_at: Option<Time>,
    /// Why that could not read it.
    pub error: Option<Failure>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ScanRequested {
    /// It is done once the branch's `scanned_at` has reached this.
    pub at: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LockView {
    pub provisioner: ProvisionerId,
    pub holder: LockEntry,
    /// First in line first.
    pub queue: Vec<LockEntry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LockEntry {
    pub run: RunId,
    pub stage: StageId,
    pub since: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputsView {
    pub provisioner: ProvisionerId,
    /// The run that published them.
    pub run: Option<RunId>,
    pub outputs: BTreeMap<String, OutputView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputView {
    pub sensitive: bool,
    /// Null if it is sensitive and was not asked for, or if `link` is given.
    pub value: Value,
    /// Where to GET a value that is too large for this response.
    pub link: Option<Link>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LogView {
    pub text: String,
    /// Pass it as `cursor` for what is written after this.
    pub cursor: Option<String>,
    /// Whether more is already there.
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SummaryPage {
    #[serde(flatten)]
    pub summary: Summary,
    pub next: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    pub comment: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackRequest {
    /// A revision's number. Without it, the one that was live before the last change.
    pub to: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    /// Needed only for an identifier that holds variables, before any run has used it.
    pub pipeline: Option<PipelineName>,
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
}

/// A pipeline's variables, for a command that takes its inputs from the pipeline.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VariablesRequest {
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SurgeryRequest {
    pub surgery: Surgery,
    /// Without any, those of the provisioner's last run.
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenameRequest {
    pub to: ProvisionerId,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtendRequest {
    /// Such as `2d`. Its `expires_after`, unless given.
    pub by: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldRequest {
    /// Whoever is refused a change is shown it.
    pub comment: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PushRequest {
    /// Of a file sent by `POST /uploads`.
    pub upload: Digest,
    /// Without it, the provisioner's own.
    pub workspace: Option<Workspace>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PushAllRequest {
    /// For each provisioner, a file sent by `POST /uploads`.
    pub uploads: BTreeMap<ProvisionerId, Digest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DestroyRequest {
    pub provisioners: Vec<ProvisionerId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreRequest {
    pub version: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateVersion {
    pub version: String,
    pub at: Time,
    pub bytes: u64,
    /// Whether it is the managed state as it stands.
    pub current: bool,
}

impl LockView {
    pub fn new(queue: Queue) -> Option<Self> {
        let Resource::Provisioner(provisioner) = queue.resource else {
            return None;
        };
        let mut entries = queue.entries.into_iter().map(|entry| LockEntry {
            run: entry.stage.run,
            stage: entry.stage.stage,
            since: entry.since,
        });
        Some(Self {
            provisioner,
            holder: entries.next()?,
            queue: entries.collect(),
        })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRequest {
    pub name: String,
    #[schema(value_type = String)]
    pub value: plangate_base::Secret,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub version: String,
    pub checks: Vec<Diagnosis>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub check: String,
    pub found: String,
    /// How to mend it. Null if it is sound.
    pub hint: Option<String>,
    /// What is worth doing although it is sound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

impl Diagnosis {
    pub fn new(check: &str, sound: bool, found: impl ToString, hint: &str) -> Self {
        Self {
            check: check.to_owned(),
            found: found.to_string(),
            hint: (!sound).then(|| hint.to_owned()),
            advice: None,
        }
    }

    pub fn note(check: &str, found: impl ToString, advice: &str) -> Self {
        Self {
            advice: Some(advice.to_owned()),
            ..Self::new(check, true, found, "")
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretView {
    /// Its name in Secrets Manager.
    pub id: String,
}
