//! The run spec: the one description of a run that handlers read. It is made
//! when the run starts and never changes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Digest, Failure, PipelineName, ProvisionerId, Span, StageId, StepId, Workspace,
    expression::{Expression, Known},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub pipeline: PipelineName,
    /// One wave after another; the stages of a wave run side by side.
    pub waves: Vec<Vec<StageSpec>>,
    /// The identifiers that the pipeline declares.
    pub provisioners: BTreeMap<ProvisionerId, Terms>,
}

/// What a pipeline says about an identifier, apart from how to plan it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub shared_with: Vec<PipelineName>,
}

impl RunSpec {
    pub fn stages(&self) -> impl Iterator<Item = &StageSpec> {
        self.waves.iter().flatten()
    }

    pub fn stage(&self, id: &StageId) -> Option<&StageSpec> {
        self.stages().find(|stage| stage.id == *id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSpec {
    pub id: StageId,
    pub steps: Vec<StepSpec>,
}

impl StageSpec {
    pub fn step(&self, id: &StepId) -> Option<&StepSpec> {
        self.steps.iter().find(|step| step.id == *id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub id: StepId,
    pub timeout: Span,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Plan {
        provisioner: ProvisionerId,
        inputs: Box<Inputs>,
    },
    /// `plans` are the stage's unapplied plans at this point.
    Approval {
        message: String,
        plans: Vec<StepId>,
    },
    Apply {
        provisioner: ProvisionerId,
        plan: StepId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Plan,
    Approval,
    Apply,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Action {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Plan { .. } => Kind::Plan,
            Self::Approval { .. } => Kind::Approval,
            Self::Apply { .. } => Kind::Apply,
        }
    }

    pub fn provisioner(&self) -> Option<&ProvisionerId> {
        match self {
            Self::Plan { provisioner, .. } | Self::Apply { provisioner, .. } => Some(provisioner),
            Self::Approval { .. } => None,
        }
    }
}

/// Everything that a plan is made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub source: Source,
    /// The root module's folder, relative to the top of the source.
    pub folder: String,
    /// `None` is the toolchain's default.
    pub engine_version: Option<String>,
    pub workspace: Workspace,
    pub vars: BTreeMap<String, Expression>,
    pub backend_config: BTreeMap<String, Expression>,
    pub env: BTreeMap<String, Expression>,
    pub targets: Vec<String>,
}

impl Inputs {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.vars.values().chain(self.backend_config.values()).chain(self.env.values())
    }

    pub fn bind(&mut self, known: &Known) -> Result<(), Failure> {
        let maps = [&mut self.vars, &mut self.backend_config, &mut self.env];
        maps.into_iter().flat_map(BTreeMap::values_mut).try_for_each(|expression| expression.bind(known))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Upload(Digest),
    Git { url: String, reference: GitReference },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitReference {
    DefaultBranch,
    Branch(String),
    Tag(String),
    Commit(String),
}
