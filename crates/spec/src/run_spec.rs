//! The run spec: the one description of a run that handlers read. It is made
//! when the run starts and never changes.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Digest, PipelineName, ProvisionerId, Span, StageId, StepId, StepKey, Time, Workspace,
};
use plangate_expression::{ALL_OUTPUTS, Expression, Producer};
use plangate_plan::{gate::Gate, summary::Facts};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    drift::Watch,
    inputs::{GitReference, Inputs, Source},
    notify::Notify,
    rollout::{Role, RolloutPhase},
    step::{Action, ApprovalSpec, Origin, PlanSpec, StepSpec},
};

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
    /// The same within each phase of a rollout.
    Rollout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub pipeline: PipelineName,
    pub team: Option<String>,
    /// As the run gave them, so that it can be tried again. They may be sensitive, so the table does not hold them.
    pub variables: BTreeMap<String, Value>,
    /// One wave after another. The stages of a wave run side by side, but each after those before it that it needs.
    pub waves: Vec<Vec<StageSpec>>,
    /// The identifiers that the pipeline declares.
    pub provisioners: BTreeMap<ProvisionerId, ProvisionerSettings>,
    /// Who may start it with stages left out.
    pub allow_skip: Vec<String>,
    #[serde(default)]
    pub previewed: Option<Previewed>,
    #[serde(default)]
    pub shape: Shape,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollout: Vec<RolloutPhase>,
    /// For a preview: the script steps that it leaves out, as `STAGE/STEP`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts_not_run: Vec<String>,
    /// The freezes that its starter may override.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub overrides: BTreeSet<String>,
    /// The pull request that it applies or rolls back, and whose holds it may therefore pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<String>,
    /// For a person's rollback or remedy of drift under a hold: when that hold was placed. It passes the hold, and the queue.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub under_holds: BTreeSet<Time>,
    /// The readers of its outputs that it has no room to plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers_left_out: Vec<ProvisionerId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<Notify>,
    /// The texts that formulas have made of each of `variables`. If one of them is a secret, so is the variable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub derived: BTreeMap<String, BTreeSet<String>>,
    /// Whose each provisioner that it changes was when it started.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<ProvisionerId, OwnerName>,
    /// If it plans a provisioner that has no state yet: those that its pipeline has dropped, and that still have one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<ProvisionerId>,
    /// Each provisioner's environment, and its values in a matrix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: BTreeMap<ProvisionerId, Facts>,
    /// For each provisioner that had yet to take over another's state when the run started, that other.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: BTreeMap<ProvisionerId, ProvisionerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnerName {
    pub pipeline: PipelineName,
    pub team: Option<String>,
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
    /// The folder of its root module, as the pipeline writes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_after: Option<Span>,
    /// A plan that has waited longer is made again, and compared, before its apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck_after: Option<Span>,
    /// Of what the pipeline file says of it, to tell whether a push has changed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<ProvisionerId>,
    /// Its identifiers before git saw its folder move, the last first. That is a guess, so a person has to confirm it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved_from: Vec<ProvisionerId>,
}

impl ProvisionerSettings {
    /// Those whose state it is to take over, should one of them have any.
    pub fn earlier_names(&self) -> impl Iterator<Item = &ProvisionerId> {
        self.renamed_from.iter().chain(&self.moved_from)
    }

    /// As JSON. They are kept in the provisioner's record.
    pub const MOST_BYTES: usize = 16 << 10;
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
            rollout: Vec::new(),
            scripts_not_run: Vec::new(),
            overrides: BTreeSet::new(),
            pull_request: None,
            under_holds: BTreeSet::new(),
            readers_left_out: Vec::new(),
            notify: Vec::new(),
            derived: BTreeMap::new(),
            owners: BTreeMap::new(),
            left_behind: Vec::new(),
            facts: BTreeMap::new(),
            renames: BTreeMap::new(),
        }
    }

    /// Each variable with its value, and again with each text that has been made of it.
    pub fn forms_of_variables(&self) -> impl Iterator<Item = (&String, Value)> {
        let given = self
            .variables
            .iter()
            .map(|(name, value)| (name, value.clone()));
        let derived = self
            .derived
            .iter()
            .flat_map(|(name, texts)| texts.iter().map(move |text| (name, text.as_str().into())));
        given.chain(derived)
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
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
            role: None,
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

    /// The provisioners that it may destroy whole, in order. What it does after a failure is left out.
    pub fn destroyed(&self) -> Vec<&ProvisionerId> {
        let destroys_all = |plan: &StepSpec| {
            let is_targeted = plan
                .planned()
                .is_some_and(|(_, inputs)| !inputs.targets.is_empty());
            matches!(&plan.action, Action::Plan(spec) if spec.destroy)
                && !is_targeted
                && !plan.never_runs()
        };
        let steps = self.steps.iter().filter(|_| self.skipped.is_none());
        let applies = (steps.filter(|step| !step.on_failure && !step.never_runs()))
            .filter_map(|step| step.action.applies());
        applies
            .filter(|(_, plan)| self.step(plan).is_some_and(destroys_all))
            .map(|(id, _)| id)
            .collect()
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
