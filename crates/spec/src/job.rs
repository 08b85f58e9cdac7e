//! What a job is told, and what it may have.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Digest, ProvisionerId, Span, StepKey,
    sealed::{Sealed, WrappedKey},
};
use plangate_expression::{Expression, Outputs};
use plangate_plan::{
    checks::{Checks, ToolLevels},
    classify::{Evidence, Scope},
    redact::Sensitive,
    rollback::{Guard, Since},
    summary::OwnFacts,
    versions::Versions,
};
use serde::{Deserialize, Serialize};

use crate::{
    drift::{DriftContext, DriftPurpose, Remedy},
    export::Export,
    inputs::{Inputs, Source},
    planned_state::PlannedState,
    report::Undone,
    selftest::Probe,
    step::ScriptSpec,
    surgery::Surgery,
    toolchain::Tools,
};

/// What a plan job is told, and the apply of that plan too. It is stored sealed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanJobSpec {
    pub provisioner: ProvisionerId,
    /// With outputs bound, and secrets still by reference.
    pub inputs: Inputs,
    pub tools: Tools,
    pub destroy: bool,
    /// For a rollback: the revision that it goes back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    /// Set when the source is a revision's.
    pub since: Option<Since>,
    pub commit: Option<String>,
    /// The variables of later revisions, for the declarations that are carried over from them.
    pub later_vars: BTreeMap<String, Expression>,
    pub guard: Option<Guard>,
    pub checks: Checks,
    /// Set when the source is the live revision's, for drift.
    #[serde(default)]
    #[serde(rename = "errand")]
    pub drift_purpose: Option<DriftPurpose>,
    #[serde(default)]
    pub slow_types: Vec<String>,
    #[serde(default)]
    pub undoes: Vec<Undone>,
    /// The snapshot of a state that the backend refused, which must have been pushed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved_state: Option<String>,
    /// Only for a self-test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// The outputs of the provisioners that its links serve. One that has none is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream: BTreeMap<ProvisionerId, Outputs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surgery: Option<Surgery>,
    /// For the provisioner that a move goes into: a state that holds only what is moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arriving: Option<String>,
    #[serde(default, skip_serializing_if = "ToolLevels::is_empty")]
    pub tool_levels: ToolLevels,
    /// Whether other plans are to be made with the outputs that this one plans.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_downstream: bool,
    /// For a preview: the states that it may read from their own backends, and whose outputs would change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub planned_states: Vec<PlannedState>,
    /// Set if nothing else that it reads changes. It is why there is no plan, should it read none of those states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_no_state_is_read: Option<String>,
    /// Set when the step already has a plan, which has waited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
    /// The states that hold what it would create a second time, should its own be empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_states: Vec<EarlierState>,
    /// The secrets that earlier applies may have put in the state.
    #[serde(default, skip_serializing_if = "Sensitive::is_empty")]
    pub earlier_secrets: Sensitive,
    /// Set if its run has other plans to compare it with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_facts: Option<OwnFacts>,
    /// Those of the live revision, if the plan is of other files.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    pub live_versions: Versions,
    /// Set with `drift_purpose`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_context: Option<DriftContext>,
    /// What of the live revision's bears on this plan.
    #[serde(default, skip_serializing_if = "Evidence::is_empty")]
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlierState {
    /// Where the provisioner's own last apply left it.
    Own {
        managed: bool,
        /// See [`crate::report::PlanFacts::state_location`].
        location: Option<Digest>,
    },
    /// That of a provisioner which the pipeline has dropped.
    LeftBehind {
        provisioner: ProvisionerId,
        folder: String,
        /// Without instance keys. `None` if it has no revision that tells.
        resources: Option<BTreeSet<String>>,
    },
}

/// A job that plans the sealed files again. It keeps its own plan only if that would do something else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// The digest of the earlier plan's JSON, which is sealed under the job's own key.
    pub plan_json: Digest,
    /// What the earlier plan fetched its var files at.
    pub commits: BTreeMap<String, String>,
    /// Whether the outputs that it reads have changed, so that no new value can be put down to a clock.
    pub has_new_inputs: bool,
}

impl PlanJobSpec {
    pub fn new(provisioner: ProvisionerId, inputs: Inputs, tools: Tools, destroy: bool) -> Self {
        Self {
            provisioner,
            inputs,
            tools,
            destroy,
            since: None,
            commit: None,
            later_vars: BTreeMap::new(),
            guard: None,
            checks: Checks::default(),
            drift_purpose: None,
            slow_types: Vec::new(),
            undoes: Vec::new(),
            probe: None,
            unsaved_state: None,
            upstream: BTreeMap::new(),
            surgery: None,
            arriving: None,
            tool_levels: ToolLevels::default(),
            has_downstream: false,
            planned_states: Vec::new(),
            if_no_state_is_read: None,
            recheck: None,
            restores: None,
            earlier_states: Vec::new(),
            earlier_secrets: Sensitive::default(),
            own_facts: None,
            live_versions: Versions::new(),
            drift_context: None,
            evidence: Evidence::default(),
        }
    }

    pub fn scope(&self) -> Scope {
        let is_whole = self.inputs.targets.is_empty() && self.inputs.flags.excludes().is_empty();
        match self.drift_purpose {
            Some(DriftPurpose::Remedy(Remedy::Accept)) => Scope::Refresh,
            _ if is_whole => Scope::Whole,
            _ => Scope::Targets,
        }
    }

    /// What the apply's job may have, or else the plan's.
    pub fn permissions(&self, of_apply: bool) -> Permissions {
        let inputs = &self.inputs;
        let access = if of_apply {
            &inputs.apply
        } else {
            &inputs.plan
        };
        let expressions = inputs.shared().chain(self.later_vars.values());
        let expressions = expressions
            .chain(access.env.values())
            .chain(inputs.of_hooks(of_apply));
        Permissions {
            audiences: access.federation.audiences(),
            ..Permissions::new(&access.role, expressions)
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.inputs.expressions().chain(self.later_vars.values())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptJobSpec {
    pub script: ScriptSpec,
    pub tools: Tools,
    /// The script's references to these are left for the runner to bind.
    #[serde(default)]
    pub files: Vec<ExportedFile>,
    #[serde(default)]
    pub hidden: HiddenVariables,
    /// For a script of a rollout: the files that it starts among.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

/// The values of the run's variables that a step is given, and that others may not see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HiddenVariables {
    pub sensitive: Sensitive,
    /// No plan has yet shown whether these are sensitive.
    pub undecided: Sensitive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExportedFile {
    pub step: StepKey,
    pub export: Export,
    pub digest: Digest,
}

/// What the broker hands to the runner that claims the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    #[serde(rename = "order")]
    pub job_spec: Sealed,
    /// A sealed archive to start from.
    pub input: Option<Sealed>,
    /// An uploaded source to start from.
    pub upload: Option<Digest>,
    /// Those that hold its var files.
    #[serde(default)]
    pub more_uploads: BTreeSet<Digest>,
    /// Whether it reads what the run's plans exported.
    #[serde(default)]
    pub reads_exports: bool,
    /// Seals the job's artefacts.
    pub key: WrappedKey,
    #[serde(rename = "powers")]
    pub permissions: Permissions,
    /// For the apply of this job's plan.
    #[serde(rename = "apply_powers")]
    pub apply_permissions: Permissions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub role: Option<String>,
    pub secrets: BTreeSet<String>,
    #[serde(default)]
    pub connectors: BTreeSet<String>,
    /// Those for whom it gets an identity token.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub audiences: BTreeSet<String>,
}

impl Permissions {
    pub fn new<'a>(
        role: &Option<String>,
        expressions: impl Iterator<Item = &'a Expression>,
    ) -> Self {
        Self {
            role: role.clone(),
            secrets: expressions
                .flat_map(Expression::secrets)
                .map(str::to_owned)
                .collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Plan,
    /// A plan of code that may be anyone's. It has a runner function of its own.
    Preview,
    Apply,
    /// Creates the workspace that a plan found missing, which takes the right to write.
    CreateWorkspace,
    /// Tidies up after an apply whose runner could not.
    Recover,
    Script,
}

impl Purpose {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Plan | Self::Preview)
    }

    /// Whether it carries out a plan that has passed its gate, or tidies up after that.
    pub fn is_of_apply(self) -> bool {
        matches!(self, Self::Apply | Self::Recover)
    }
}

/// The intervals of the runner protocol, from the template.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    pub heartbeat: Span,
    pub lease: Span,
}
