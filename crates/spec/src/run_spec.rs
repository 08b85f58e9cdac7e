//! The run spec: the one description of a run that handlers read. It is made
//! when the run starts and never changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use plangate_base::{
    Digest, PipelineName, ProvisionerId, RunId, Span, StageId, StepId, StepKey, Time, Workspace,
};
use plangate_expression::{ALL_OUTPUTS, Condition, Expression, Producer, Template};
use plangate_plan::gate::Gate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    drift::{DriftPurpose, Watch},
    inputs::{GitReference, Inputs, Source},
    placement::RunnerChoice,
    surgery::{IdentifierChange, Surgery},
    ticket::{Ticket, Tracker},
    variables::Variables,
};

pub const JOB_TIMEOUT: Span = Span::minutes(60);
/// A database can take hours, and the commands that roll back and destroy have no `timeout` to raise.
const ENGINE_TIMEOUT: Span = Span::minutes(12 * 60);
pub const APPROVAL_TIMEOUT: Span = Span::days(1);

/// Where a pipeline's stages come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// The file spells them out.
    #[default]
    Written,
    /// One for each provisioner, each after the one before.
    InOrder,
    /// One for each provisioner, each after those that it depends on.
    ByDependency,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub pipeline: PipelineName,
    pub team: Option<String>,
    /// As the run gave them, so that it can be tried again. They may be sensitive, so the table does not hold them.
    pub variables: BTreeMap<String, Value>,
    /// One wave after another; the stages of a wave run side by side.
    pub waves: Vec<Vec<StageSpec>>,
    /// The identifiers that the pipeline declares.
    pub provisioners: BTreeMap<ProvisionerId, ProvisionerSettings>,
    /// Who may start it with stages left out.
    pub allow_skip: Vec<String>,
    #[serde(default)]
    pub previewed: Option<Previewed>,
    #[serde(default)]
    pub shape: Shape,
    /// The run that goes on with the stages that this one has no room for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<RunId>,
    /// For a preview: the script steps that it leaves out, as `STAGE/STEP`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts_not_run: Vec<String>,
    /// The freezes that its starter may override.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub overrides: BTreeSet<String>,
    /// The pull request that it applies or rolls back, and whose holds it may therefore pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<String>,
    /// The readers of its outputs that it has no room to plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers_left_out: Vec<ProvisionerId>,
}

/// What a pipeline says about an identifier, apart from how to plan it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProvisionerSettings {
    pub shared_with: Vec<PipelineName>,
    /// The least that any change needs.
    pub approval: Option<Gate>,
    pub workspace: Workspace,
    #[serde(default)]
    pub project: Option<String>,
    #[serde(default)]
    pub drift: Option<Watch>,
    /// Of what the pipeline file says of it, to tell whether a push has changed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Digest>,
}

impl RunSpec {
    pub fn new(pipeline: PipelineName, team: Option<String>, waves: Vec<Vec<StageSpec>>) -> Self {
        Self {
            pipeline,
            team,
            variables: BTreeMap::new(),
            waves,
            provisioners: BTreeMap::new(),
            allow_skip: Vec::new(),
            previewed: None,
            shape: Shape::Written,
            next: None,
            scripts_not_run: Vec::new(),
            overrides: BTreeSet::new(),
            pull_request: None,
            readers_left_out: Vec::new(),
        }
    }

    pub fn inputs_mut(&mut self) -> impl Iterator<Item = &mut Inputs> {
        let steps = self
            .waves
            .iter_mut()
            .flatten()
            .flat_map(|stage| &mut stage.steps);
        steps.filter_map(|step| match &mut step.action {
            Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) => Some(&mut **inputs),
            _ => None,
        })
    }
    pub fn stages(&self) -> impl Iterator<Item = &StageSpec> {
        self.waves.iter().flatten()
    }

    pub fn approvals(&self) -> impl Iterator<Item = &ApprovalSpec> {
        self.stages()
            .flat_map(|stage| &stage.steps)
            .filter_map(|step| {
                if let Action::Approval(approval) = &step.action {
                    Some(approval)
                } else {
                    None
                }
            })
    }

    /// The plans that it makes from inputs of its own.
    pub fn plans(&self) -> impl Iterator<Item = (&ProvisionerId, &Inputs)> {
        self.stages()
            .filter(|stage| stage.skipped.is_none())
            .flat_map(|stage| &stage.steps)
            .filter_map(StepSpec::planned)
    }

    pub fn stage(&self, id: &StageId) -> Option<&StageSpec> {
        self.stages().find(|stage| stage.id == *id)
    }

    pub fn step(&self, key: &StepKey) -> Option<&StepSpec> {
        self.stage(&key.stage)?.step(&key.step)
    }

    /// The team whose grants the step's job has.
    pub fn team_of(&self, key: &StepKey) -> Option<&str> {
        match self.step(key).and_then(StepSpec::reader) {
            Some(reader) if reader.has_credentials => reader.team.as_deref(),
            _ => self.team.as_deref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSpec {
    pub id: StageId,
    /// Why the stage is left out, if it is.
    pub skipped: Option<String>,
    /// It only plans, with no lock, and its source need not be protected.
    pub preview: bool,
    /// For a drift check, the provisioner's fingerprint when it began.
    #[serde(default)]
    pub check: Option<Digest>,
    /// The stages that it comes after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<StageId>,
    /// Its steps, then its `on_failure` steps.
    pub steps: Vec<StepSpec>,
}

impl StageSpec {
    pub fn new(id: StageId, steps: Vec<StepSpec>) -> Self {
        Self {
            id,
            skipped: None,
            preview: false,
            check: None,
            needs: Vec::new(),
            steps,
        }
    }
    pub fn step(&self, id: &StepId) -> Option<&StepSpec> {
        self.steps.iter().find(|step| step.id == *id)
    }

    /// The step that carries out the plan of step `plan`.
    pub fn apply_of(&self, plan: &StepId) -> Option<&StepId> {
        let applies_it =
            |step: &&StepSpec| step.action.applies().is_some_and(|(_, its)| its == plan);
        Some(&self.steps.iter().find(applies_it)?.id)
    }

    /// The branch, tag or commit that a plan step's source names.
    pub fn git_reference(&self, id: &StepId) -> Option<String> {
        let Action::Plan(PlanSpec {
            origin: Origin::Inputs(inputs),
            ..
        }) = &self.step(id)?.action
        else {
            return None;
        };
        match &inputs.source {
            Source::Git {
                reference:
                    GitReference::Branch(name)
                    | GitReference::Tag(name)
                    | GitReference::Commit(name)
                    | GitReference::Merge { head: name, .. },
                ..
            } => Some(name.clone()),
            _ => None,
        }
    }

    /// The approval steps that stand between a plan and its apply.
    pub fn approvals_of<'a>(
        &'a self,
        plan: &'a StepId,
    ) -> impl Iterator<Item = (&'a StepSpec, &'a ApprovalSpec)> {
        self.steps
            .iter()
            .filter_map(move |step| match &step.action {
                Action::Approval(approval) if approval.plans.contains(plan) => {
                    Some((step, approval))
                }
                _ => None,
            })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub id: StepId,
    pub kind: Kind,
    pub timeout: Span,
    pub when: Option<Condition>,
    pub on_failure: bool,
    /// It is part of a rollback, or of a destroy on failure.
    pub undoes: bool,
    pub action: Action,
    /// What its plan is for, if not to bring about the configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surgery: Option<Surgery>,
}

impl StepSpec {
    pub fn expressions(&self) -> Vec<&Expression> {
        let mut expressions = self
            .when
            .as_ref()
            .map(Condition::expressions)
            .unwrap_or_default();
        match &self.action {
            Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) => expressions.extend(inputs.expressions()),
            Action::Script(script) => expressions.extend(script.env.values()),
            Action::Deploy { input, .. } | Action::Target(input) => expressions.push(input),
            Action::Policy { input, .. } => expressions.extend(input.expressions()),
            Action::Approval(approval) => expressions.extend(approval.text.as_deref()),
            _ => {}
        }
        expressions
    }

    pub fn planned(&self) -> Option<(&ProvisionerId, &Inputs)> {
        match &self.action {
            Action::Plan(PlanSpec {
                provisioner,
                origin: Origin::Inputs(inputs),
                ..
            }) => Some((provisioner, inputs)),
            _ => None,
        }
    }

    /// For a plan downstream.
    pub fn reader(&self) -> Option<&Reader> {
        match &self.action {
            Action::Plan(PlanSpec {
                origin: Origin::Downstream(reader),
                ..
            }) => Some(reader),
            _ => None,
        }
    }

    /// What is read to decide whether the step begins.
    pub fn preconditions(&self) -> Vec<&Expression> {
        let mut expressions = self
            .when
            .as_ref()
            .map(Condition::expressions)
            .unwrap_or_default();
        if let Action::Target(target) = &self.action {
            expressions.push(target);
        }
        expressions
    }

    pub fn new(id: StepId, kind: Kind, action: Action) -> Self {
        let timeout = match kind {
            Kind::Approval => APPROVAL_TIMEOUT,
            Kind::Plan | Kind::Apply | Kind::Destroy | Kind::Rollback => ENGINE_TIMEOUT,
            _ => JOB_TIMEOUT,
        };
        Self {
            id,
            kind,
            timeout,
            when: None,
            on_failure: false,
            undoes: false,
            action,
            surgery: None,
        }
    }
}

/// What people call a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Plan,
    Approval,
    Apply,
    Destroy,
    Rollback,
    Script,
    Deploy,
    Policy,
    Infrastructure,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Destroy and rollback are plans with other inputs, so they meet the same gate and leave the same record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Plan(PlanSpec),
    Approval(ApprovalSpec),
    Apply {
        provisioner: ProvisionerId,
        plan: StepId,
    },
    /// Applies only a plan with no changes.
    Adopt {
        provisioner: ProvisionerId,
        plan: StepId,
    },
    /// A plan to put a whole file in the place of the managed state.
    CompareState {
        provisioner: ProvisionerId,
        file: StateSource,
    },
    WriteState {
        provisioner: ProvisionerId,
        plan: StepId,
        file: StateSource,
    },
    /// A plan to rename or forget an identifier.
    CompareIdentifier {
        provisioner: ProvisionerId,
        change: IdentifierChange,
    },
    ChangeIdentifier {
        provisioner: ProvisionerId,
        plan: StepId,
        change: IdentifierChange,
    },
    Script(ScriptSpec),
    Deploy {
        target: DeployTarget,
        input: Expression,
    },
    /// Runs the project's policy sets on a JSON document.
    Policy {
        sets: Vec<String>,
        input: Template,
    },
    /// Runs the project's policies on an earlier plan again, now that what it does downstream is known.
    JudgeDownstream {
        stage: StageId,
        plan: StepId,
    },
    /// Fails unless every output that an infrastructure definition maps is there.
    Target(Expression),
}

impl Action {
    pub fn provisioner(&self) -> Option<&ProvisionerId> {
        match self {
            Self::Plan(PlanSpec { provisioner, .. })
            | Self::CompareState { provisioner, .. }
            | Self::CompareIdentifier { provisioner, .. } => Some(provisioner),
            _ => self.applies().map(|(provisioner, _)| provisioner),
        }
    }

    /// The plan step whose plan it carries out.
    pub fn applies(&self) -> Option<(&ProvisionerId, &StepId)> {
        match self {
            Self::Apply { provisioner, plan }
            | Self::Adopt { provisioner, plan }
            | Self::ChangeIdentifier {
                provisioner, plan, ..
            }
            | Self::WriteState {
                provisioner, plan, ..
            } => Some((provisioner, plan)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanSpec {
    pub provisioner: ProvisionerId,
    pub origin: Origin,
    pub destroy: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Inputs(Box<Inputs>),
    /// The revision that was live before this run.
    BeforeRun,
    /// The revision that was live before the last change.
    Previous,
    Revision(u32),
    Live(DriftPurpose),
    /// The revision that was last applied, whole or not.
    Latest,
    /// The revision that was live before the pull request that holds the provisioner.
    BeforePullRequest,
    /// The live revision, with the outputs that this run's other plans would give.
    Downstream(Reader),
}

/// A provisioner that reads the outputs of others which a preview plans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    /// Those others.
    pub reads: BTreeSet<ProvisionerId>,
    pub team: Option<String>,
    /// Its team is not the run's, which is therefore shown only counts.
    pub is_foreign: bool,
    /// Whether the change is trusted with its role and its secrets.
    pub has_credentials: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalSpec {
    pub message: String,
    /// The message, if it reads outputs.
    #[serde(default)]
    pub text: Option<Box<Expression>>,
    /// The plans that it lets through. With none it is a plain gate.
    pub plans: Vec<StepId>,
    /// All must be met.
    pub gates: Vec<Gate>,
    /// It is skipped if its plans are safe to apply unattended.
    pub only_if_unsafe: bool,
    /// The approvals that policies demand of its plans are added to its gates.
    pub takes_demands: bool,
    pub inputs: Variables,
    pub approve_at: Option<Time>,
    pub ticket: Option<(Tracker, Box<Ticket>)>,
    /// A newer run of the pipeline rejects it, on joining the queue.
    pub supersede: bool,
    /// The script whose role it guards, if that is all it is there for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<StepId>,
}

impl ApprovalSpec {
    pub fn new(message: String, plans: Vec<StepId>, gates: Vec<Gate>) -> Self {
        Self {
            message,
            text: None,
            plans,
            gates,
            only_if_unsafe: false,
            takes_demands: false,
            inputs: Variables::default(),
            approve_at: None,
            ticket: None,
            supersede: false,
            script: None,
        }
    }

    /// Whether it can pass with no person deciding.
    pub fn is_automatic(&self) -> bool {
        self.approve_at.is_some() || self.ticket.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptSpec {
    pub text: String,
    pub role: Option<String>,
    pub env: BTreeMap<String, Expression>,
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub runner: RunnerChoice,
    /// It goes on after a command fails.
    #[serde(default)]
    pub lenient: bool,
    /// By output name: a shell variable, and whether it is sensitive.
    #[serde(default)]
    pub captures: BTreeMap<String, (String, bool)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeployTarget {
    Function(String),
    StateMachine(String),
}

/// A state file in the bucket, and the workspace that it is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateSource {
    pub object: String,
    pub version: Option<String>,
    pub workspace: Workspace,
}

/// What a run knows of the preview that came before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Previewed {
    pub number: u64,
    /// The commit that merged it, or its own last one. Its reviews say nothing of a later one.
    pub commit: String,
    /// The digest of each provisioner's changes.
    pub changes: BTreeMap<ProvisionerId, Digest>,
    /// With their groups.
    pub reviewers: BTreeMap<String, BTreeSet<String>>,
    /// Who each of them is.
    #[serde(default)]
    pub people: BTreeMap<String, plangate_base::person::Person>,
}

impl StageSpec {
    /// Whether it reads any of the `changed` outputs of `provisioner`.
    pub fn reads(&self, provisioner: &ProvisionerId, changed: &BTreeSet<String>) -> bool {
        let expressions = self.steps.iter().flat_map(|step| step.expressions());
        let is_changed = |name: &str| {
            name == ALL_OUTPUTS || changed.contains(ALL_OUTPUTS) || changed.contains(name)
        };
        let mut plans = self.steps.iter().filter_map(StepSpec::planned);
        plans.any(|(_, inputs)| inputs.links.all().any(|id| id == provisioner))
            || expressions.flat_map(Expression::outputs).any(|output| {
                matches!(&output.producer, Producer::Provisioner(id) if id == provisioner)
                    && is_changed(&output.name)
            })
    }
}
