//! What the HTTP API takes and returns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Code, Digest, Failure, PipelineName, ProvisionerId, RunId, StageId, StepId, Time,
    provisioner::Registration,
    queue::{Queue, Resource},
    run::{Run, Status},
    spec::{Action, Kind, RunSpec},
    stage::{Decision, Stage, Step, StepStatus},
    summary::{Changes, Summary},
    text::list,
};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    pub pipeline: PipelineName,
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
}

impl StartRun {
    pub fn of(pipeline: PipelineName) -> Self {
        Self { pipeline, variables: BTreeMap::new() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    /// `STEP` or `STAGE/STEP`. Needed only when several approvals wait.
    pub step: Option<String>,
    /// Refuses the decision unless this is what waits.
    pub digest: Option<Digest>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UploadKind {
    Source,
    Tool,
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
    pub digest: Digest,
    pub updated_at: Time,
    pub updated_by: String,
}

impl From<Registration> for PipelineView {
    fn from(entry: Registration) -> Self {
        let Registration { name, description, definition, updated_at, updated_by, .. } = entry;
        Self { name, description, digest: definition, updated_at, updated_by }
    }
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

/// A run as lists show it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunLine {
    pub id: RunId,
    pub pipeline: PipelineName,
    pub status: Status,
    pub error: Option<Failure>,
    pub starter: String,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

impl From<Run> for RunLine {
    fn from(run: Run) -> Self {
        let status = run.status();
        let Run { id, pipeline, error, starter, created_at, ended_at, .. } = run;
        Self { id, pipeline, status, error, starter, created_at, ended_at }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    #[serde(flatten)]
    pub line: RunLine,
    pub steps: Vec<StepView>,
    pub plans: Vec<PlanView>,
    pub approvals: Vec<ApprovalView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub stage: StageId,
    pub id: StepId,
    pub kind: Kind,
    pub status: StepStatus,
    pub provisioner: Option<ProvisionerId>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub note: Option<String>,
    pub error: Option<Failure>,
    pub has_log: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanView {
    pub stage: StageId,
    pub step: StepId,
    pub provisioner: ProvisionerId,
    pub digest: Digest,
    pub commit: Option<String>,
    pub engine: String,
    pub has_changes: bool,
    pub changes: Changes,
    pub output_changes: u32,
    /// Added by `plangate show`. The API gives it page by page, at the step's `plan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ApprovalView {
    pub stage: StageId,
    pub step: StepId,
    pub message: String,
    pub waiting: bool,
    /// What `approve --digest` takes.
    pub digest: Option<Digest>,
    /// The plan steps that it covers.
    pub plans: Vec<StepId>,
    pub expires_at: Option<Time>,
    pub decisions: Vec<Decision>,
}

impl RunView {
    /// `stages` are in the spec's order, and were read after `run`, so they are the fresher.
    pub fn new(mut run: Run, spec: &RunSpec, stages: &[Stage]) -> Self {
        stages.iter().for_each(|stage| run.note(stage));
        let steps =
            || stages.iter().flat_map(|stage| stage.steps.iter().map(|step| (&stage.key.stage, step)));
        Self {
            line: run.into(),
            steps: steps().map(|(stage, step)| StepView::new(stage, step)).collect(),
            plans: steps().filter_map(|(stage, step)| PlanView::new(stage, step)).collect(),
            approvals: steps().filter_map(|(stage, step)| ApprovalView::new(stage, step, spec)).collect(),
        }
    }
}

impl RunView {
    /// The one waiting approval that a decision is for. `step` is `STEP`, `STAGE` or `STAGE/STEP`.
    pub fn waiting(&self, step: Option<&str>, digest: Option<Digest>) -> Result<&ApprovalView, Failure> {
        let name = |approval: &ApprovalView| format!("{}/{}", approval.stage, approval.step);
        let all: Vec<&ApprovalView> = self.approvals.iter().filter(|approval| approval.waiting).collect();
        let mut named = all.clone();
        named.retain(|approval| {
            step.is_none_or(|step| {
                [approval.step.as_str(), approval.stage.as_str(), &name(approval)].contains(&step)
            })
        });
        if named.len() > 1 && digest.is_some() && named.iter().any(|approval| approval.digest == digest) {
            named.retain(|approval| approval.digest == digest);
        }
        let RunLine { id, status, .. } = &self.line;
        let choose = format!("name one with --step: {}", list(all.iter().map(|approval| name(approval))));
        match named.as_slice() {
            [only] => Ok(only),
            [] if all.is_empty() => Err(Failure::new(
                Code::NotAwaitingApproval,
                format!("run {id} is not awaiting approval: its status is {status}"),
                "`plangate wait` returns when it is",
            )),
            [] => Err(Failure::new(Code::NotAwaitingApproval, "that step is not awaiting approval", choose)),
            _ => Err(Failure::new(Code::Conflict, "several approvals are waiting", choose)),
        }
    }
}

impl LockView {
    pub fn new(queue: Queue) -> Option<Self> {
        let Resource::Provisioner(provisioner) = queue.resource else { return None };
        let mut entries = queue.entries.into_iter().map(|entry| LockEntry {
            run: entry.stage.run,
            stage: entry.stage.stage,
            since: entry.since,
        });
        Some(Self { provisioner, holder: entries.next()?, queue: entries.collect() })
    }
}

impl StepView {
    fn new(stage: &StageId, step: &Step) -> Self {
        let stopping = step.stop.as_ref().map(|reason| format!("stopping: {reason}"));
        Self {
            stage: stage.clone(),
            id: step.id.clone(),
            kind: step.kind,
            status: step.status,
            provisioner: step.provisioner.clone(),
            started_at: step.started_at,
            ended_at: step.ended_at,
            note: stopping.or(step.note.clone()),
            error: step.error.clone(),
            has_log: step.job.is_some(),
        }
    }
}

impl PlanView {
    fn new(stage: &StageId, step: &Step) -> Option<Self> {
        let (facts, digest) = step.plan()?;
        Some(Self {
            stage: stage.clone(),
            step: step.id.clone(),
            provisioner: step.provisioner.clone()?,
            digest,
            commit: facts.commit.clone(),
            engine: format!("opentofu@{}", facts.engine_version),
            has_changes: facts.has_changes,
            changes: facts.changes,
            output_changes: facts.output_changes,
            summary: None,
        })
    }
}

impl ApprovalView {
    fn new(stage: &StageId, step: &Step, spec: &RunSpec) -> Option<Self> {
        let approval = step.approval.as_ref()?;
        let Action::Approval { message, .. } = &spec.stage(stage)?.step(&step.id)?.action else {
            return None;
        };
        Some(Self {
            stage: stage.clone(),
            step: step.id.clone(),
            message: message.clone(),
            waiting: step.awaits_approval(),
            digest: approval.digest(),
            plans: approval.plans.keys().cloned().collect(),
            expires_at: step.deadline,
            decisions: approval.decisions.clone(),
        })
    }
}
