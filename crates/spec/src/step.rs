//! One step of a run spec, and each thing that a step can do.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use plangate_base::{ProvisionerId, RunId, Span, StageId, StepId, Time, Workspace};
use plangate_expression::{Condition, Expression, Known, Template};
use plangate_plan::gate::Gate;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    drift::DriftPurpose,
    failure_policy::FailurePolicy,
    inputs::Inputs,
    placement::RunnerChoice,
    surgery::{IdentifierChange, Surgery},
    ticket::{Ticket, Tracker},
    variables::Variables,
    watch::WatchSpec,
};

pub const JOB_TIMEOUT: Span = Span::minutes(60);
/// A database can take hours, and the commands that roll back and destroy have no `timeout` to raise.
const ENGINE_TIMEOUT: Span = Span::minutes(12 * 60);
pub const APPROVAL_TIMEOUT: Span = Span::days(1);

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
    #[serde(default, skip_serializing_if = "FailurePolicy::is_none")]
    #[serde(rename = "recourse")]
    pub failure_policy: FailurePolicy,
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

    /// Whether its `when` is known to be false before the run begins.
    pub(crate) fn never_runs(&self) -> bool {
        let settled = self.when.as_ref().filter(|when| !when.reads_outputs());
        settled.is_some_and(|when| when.holds(&Known::new()) == Ok(false))
    }

    /// Whether it asks people if the stage is to go on after a failure. It guards nothing.
    pub fn is_intervention(&self) -> bool {
        self.failure_policy.is_follow_up()
            && matches!(&self.action, Action::Approval(approval) if approval.plans.is_empty())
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
            failure_policy: FailurePolicy::default(),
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
    Watch,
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
    Watch(WatchSpec),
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
    /// The same for another run.
    BeforeOtherRun(RunId),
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
