//! The plans of a run that make the same change.

use std::collections::BTreeSet;

use plangate_base::{Digest, ProvisionerId, StageId, StepId};
use plangate_plan::{
    groups,
    summary::{Changes, Facts, Form},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::{plan::PlanView, run_status::PlanOutcome};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupView {
    /// What `approve --group` takes. It stands for these very plans, and for no later one.
    pub digest: Digest,
    pub provisioners: Vec<ProvisionerId>,
    /// Those of each plan.
    pub changes: Changes,
    /// In the order in which they were made.
    pub plans: Vec<GroupedPlan>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupedPlan {
    pub stage: StageId,
    pub step: StepId,
    pub provisioner: ProvisionerId,
    pub digest: Digest,
    /// Its own values of what differs within the group, such as `environment` or `var.size`.
    #[schema(value_type = BTreeMap<String, String>)]
    pub facts: Facts,
}

impl GroupedPlan {
    pub fn is(&self, plan: &PlanView) -> bool {
        self.stage == plan.stage && self.step == plan.step && self.digest == plan.digest
    }
}

/// A plan's forms, with all else that a review says of it. One that is applied in part is like no other.
fn forms(plan: &PlanView) -> Vec<Form> {
    if plan.outcome == Some(PlanOutcome::PartlyApplied) {
        return Vec::new();
    }
    let remarks = json!([
        plan.findings,
        plan.hazards,
        plan.cost,
        plan.previewed,
        plan.undoes,
        plan.destroy,
        plan.downstream_of,
        plan.unknown_inputs.is_empty(),
        plan.engine,
        plan.commit,
        plan.commits,
    ]);
    let with_remarks = |form: &Form| Form {
        digest: Digest::of(format!("{} {remarks}", form.digest)),
        facts: form.facts.clone(),
    };
    plan.forms.iter().map(with_remarks).collect()
}

/// The digest of the first plan, then of the first two, and so on.
fn digests(plans: &[GroupedPlan]) -> impl Iterator<Item = Digest> {
    plans.iter().scan(Digest::of("group"), |so_far, plan| {
        *so_far = Digest::of(format!(
            "{so_far} {}/{} {}",
            plan.stage, plan.step, plan.digest
        ));
        Some(*so_far)
    })
}

impl GroupView {
    /// Of the plans that have changes, and that the policies are done with. The smallest group comes first.
    pub fn all<'a>(plans: impl IntoIterator<Item = &'a PlanView>) -> Vec<Self> {
        let mut plans: Vec<&PlanView> = plans.into_iter().collect();
        plans.retain(|plan| plan.has_changes && plan.made_at.is_some());
        plans.sort_by_key(|plan| plan.made_at);
        let forms: Vec<Vec<Form>> = plans.iter().map(|plan| forms(plan)).collect();
        let mut all: Vec<Self> = groups::groups(&forms)
            .into_iter()
            .filter_map(|group| Self::new(&group, &plans))
            .collect();
        all.sort_by(|one, other| {
            (one.plans.len(), &one.provisioners).cmp(&(other.plans.len(), &other.provisioners))
        });
        all
    }

    /// Its plans as they were when it had this digest, if it ever had.
    pub fn as_of(&self, digest: Digest) -> Option<&[GroupedPlan]> {
        let last = digests(&self.plans).position(|so_far| so_far == digest)?;
        Some(&self.plans[..=last])
    }

    fn new(group: &groups::Group, all: &[&PlanView]) -> Option<Self> {
        let (first, its_facts) = group.first_key_value()?;
        let varying: BTreeSet<&String> = (its_facts.iter())
            .filter(|(name, value)| group.values().any(|facts| facts.get(*name) != Some(value)))
            .map(|(name, _)| name)
            .collect();
        let member = |(index, facts): (&usize, &Facts)| {
            let plan = all[*index];
            let mut facts = facts.clone();
            facts.retain(|name, _| varying.contains(name));
            GroupedPlan {
                stage: plan.stage.clone(),
                step: plan.step.clone(),
                provisioner: plan.provisioner.clone(),
                digest: plan.digest,
                facts,
            }
        };
        let plans: Vec<GroupedPlan> = group.iter().map(member).collect();
        let provisioners: BTreeSet<&ProvisionerId> =
            plans.iter().map(|plan| &plan.provisioner).collect();
        Some(Self {
            digest: digests(&plans).last()?,
            provisioners: provisioners.into_iter().cloned().collect(),
            changes: all[*first].changes,
            plans,
        })
    }
}
