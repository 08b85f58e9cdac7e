//! An approval as the API shows it.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, ProvisionerId, StageId, StepId, Time, person::Person};
use plangate_plan::gate::Gate;
use plangate_run::{
    records::decision::{Decision, approvers},
    steps::Step,
};
use plangate_spec::{Action, ApprovalSpec, RunSpec, ticket::Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{fields::Field, plan::PlanView};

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
    /// Those of its plans or, with no plan, of its stage.
    pub provisioners: Vec<ProvisionerId>,
    pub since: Option<Time>,
    pub expires_at: Option<Time>,
    /// All must be met.
    pub gates: Vec<Gate>,
    /// For each gate, those whose approvals count towards it.
    pub counted: Vec<Vec<String>>,
    /// The names of the inputs that an approver gives, and their values once given.
    pub asks_for: Vec<String>,
    pub fields: Vec<Field>,
    pub inputs: BTreeMap<String, Value>,
    pub decisions: Vec<Decision>,
    /// If its plan has been made again and differs: some of those who had decided on the earlier one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub decided_before: BTreeSet<String>,
    /// Only from `GET /runs/{run}` and `GET /approvals`, and while it waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusals: Option<Refusals>,
    /// The holds that its applies would wait for, in words. Only from `GET /runs/{run}` and from a decision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    /// The same for the freezes and pull requests that would have them fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<String>,
}

/// Why the caller's decision would be refused. Null if it would be taken.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Refusals {
    pub approve: Option<String>,
    pub reject: Option<String>,
}

impl ApprovalView {
    /// Its message, less the names of its own provisioners.
    pub(crate) fn message_for_any(&self) -> String {
        let names = self.provisioners.iter();
        names.fold(self.message.clone(), |text, id| {
            text.replace(id.as_str(), "")
        })
    }

    pub(crate) fn new(
        stage: &StageId,
        step: &Step,
        spec: &RunSpec,
        starter: &Person,
    ) -> Option<Self> {
        let approval = step.approval()?;
        let stage = spec.stage(stage)?;
        let written = stage.step(&step.id)?;
        let Action::Approval(ApprovalSpec {
            message, inputs, ..
        }) = &written.action
        else {
            return None;
        };
        let covered = (stage.steps.iter())
            .filter(|step| approval.plans.is_empty() || approval.plans.contains_key(&step.id));
        let mut provisioners: Vec<ProvisionerId> = covered
            .filter_map(|step| step.action.provisioner().cloned())
            .collect();
        provisioners.sort();
        provisioners.dedup();
        let counted = |gate| {
            let people = approvers(gate, &approval.decisions, starter);
            people.into_iter().map(|person| person.account).collect()
        };
        Some(Self {
            stage: stage.id.clone(),
            step: step.id.clone(),
            message: approval.message.as_ref().unwrap_or(message).clone(),
            waiting: step.awaits_approval(),
            digest: approval.digest(),
            plans: approval.plans.keys().cloned().collect(),
            provisioners,
            since: step.started_at(),
            expires_at: step.started_at().map(|start| start + written.timeout),
            gates: approval.gates.clone(),
            counted: approval.gates.iter().map(counted).collect(),
            asks_for: inputs.names(),
            fields: Field::all(inputs),
            inputs: approval.inputs.clone().unwrap_or_default(),
            decisions: approval.decisions.clone(),
            decided_before: approval.decided_before.clone(),
            refusals: None,
            holds: Vec::new(),
            obstacles: Vec::new(),
        })
    }

    /// `STAGE/STEP`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.stage, self.step)
    }

    pub fn is_for(&self, plan: &PlanView) -> bool {
        plan.stage == self.stage && self.plans.contains(&plan.step)
    }

    /// Why the caller's decision on a group would pass it over. It needs its `refusals`.
    pub fn why_not_with_its_group(&self, verdict: Verdict) -> Option<String> {
        let Some(refusals) = &self.refusals else {
            return Some("it is not open to decisions".to_owned());
        };
        match verdict {
            Verdict::Reject => refusals.reject.clone(),
            Verdict::Approve if self.asks_for.is_empty() => refusals.approve.clone(),
            Verdict::Approve => Some("it asks for inputs, so it is decided by itself".to_owned()),
        }
    }

    /// Whether `step` fits it: `STEP`, `STAGE` or `STAGE/STEP`. Giving none fits any.
    pub(crate) fn goes_by(&self, step: Option<&str>) -> bool {
        step.is_none_or(|step| {
            [self.step.as_str(), self.stage.as_str(), &self.name()].contains(&step)
        })
    }
}
