//! A stage's steps: what each refers to, and the plans that they imply.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Draft, inputs::Declared, scope::Scope};
use crate::{
    ProvisionerId, Span, StepId,
    pipeline::Step,
    spec::{Action, StageSpec, StepSpec},
    yaml::Place,
};

const JOB_TIMEOUT: Span = Span::minutes(60);
const APPROVAL_TIMEOUT: Span = Span::days(1);
/// A stage is one DynamoDB item, and joins all its queues in one transaction.
const MOST_STEPS: usize = 100;
const MOST_PROVISIONERS: usize = 20;

pub fn stage(draft: &Draft, declared: &Declared<'_>, scope: &Scope<'_>) -> StageSpec {
    let mut builder =
        Builder { declared, scope, steps: Vec::new(), taken: BTreeSet::new(), unapplied: IndexMap::new() };
    let place = draft.place.at("steps");
    for (index, step) in draft.steps.iter().enumerate() {
        if let Some(id) = step.id.as_ref().filter(|id| !builder.taken.insert((*id).clone())) {
            scope.fault(
                &place.at(index).at("id"),
                format!("two steps have the id `{id}`"),
                "give each step its own id",
            );
        }
    }
    for (index, step) in draft.steps.iter().enumerate().take(MOST_STEPS + 1) {
        builder.add(step, &place.at(index));
    }
    let provisioners: BTreeSet<_> =
        builder.steps.iter().filter_map(|step| step.action.provisioner()).collect();
    if draft.steps.is_empty() {
        scope.fault(&place, "the stage has no steps", "add a step, such as `- apply: ID`");
    } else if builder.steps.len() > MOST_STEPS || provisioners.len() > MOST_PROVISIONERS {
        let message =
            format!("a stage holds at most {MOST_STEPS} steps and {MOST_PROVISIONERS} provisioners");
        scope.fault(&place, message, "split the stage");
    }
    StageSpec { id: draft.id.clone(), steps: builder.steps }
}

struct Builder<'a> {
    declared: &'a Declared<'a>,
    scope: &'a Scope<'a>,
    steps: Vec<StepSpec>,
    taken: BTreeSet<StepId>,
    /// Each provisioner's latest plan, until a step applies it.
    unapplied: IndexMap<ProvisionerId, StepId>,
}

impl Builder<'_> {
    fn add(&mut self, step: &Step, place: &Place) -> Option<()> {
        let timeout = step.timeout.as_ref().and_then(|text| self.scope.parsed(&place.at("timeout"), text));
        match (&step.plan, &step.approval, &step.apply) {
            (Some(name), None, None) => {
                self.plan(step, place, &place.at("plan"), name, step.id.clone(), timeout)?;
            }
            (None, Some(message), None) => {
                self.refuse_with(step, place, "an approval has no inputs");
                let message = self.scope.text(&place.at("approval"), message)?;
                let plans = self.unapplied.values().cloned().collect();
                self.push(
                    step.id.clone(),
                    timeout.unwrap_or(APPROVAL_TIMEOUT),
                    Action::Approval { message, plans },
                );
            }
            (None, None, Some(name)) => {
                let (provisioner, _) = self.declared.find(&place.at("apply"), name, self.scope)?;
                if self.unapplied.contains_key(&provisioner) {
                    self.refuse_with(step, place, "this step applies a plan that is already made");
                } else {
                    self.plan(step, place, &place.at("apply"), name, None, timeout)?;
                }
                let plan = self.unapplied.shift_remove(&provisioner)?;
                self.push(
                    step.id.clone(),
                    timeout.unwrap_or(JOB_TIMEOUT),
                    Action::Apply { provisioner, plan },
                );
            }
            _ => self.scope.fault(
                place,
                "a step needs exactly one of `plan`, `approval` and `apply`",
                "start each step with its own `-`",
            ),
        }
        Some(())
    }

    fn plan(
        &mut self,
        step: &Step,
        place: &Place,
        at: &Place,
        name: &str,
        id: Option<StepId>,
        timeout: Option<Span>,
    ) -> Option<()> {
        let (provisioner, layers) = self.declared.find(at, name, self.scope)?;
        let inputs = match &step.with {
            Some(keys) => layers.with(place.at("with"), keys, self.scope).inputs(self.scope)?,
            None => layers.inputs(self.scope)?,
        };
        let action = Action::Plan { provisioner: provisioner.clone(), inputs: Box::new(inputs) };
        let id = self.push(id, timeout.unwrap_or(JOB_TIMEOUT), action);
        self.unapplied.insert(provisioner, id);
        Some(())
    }

    fn refuse_with(&self, step: &Step, place: &Place, reason: &str) {
        if step.with.is_some() {
            self.scope.fault(
                &place.at("with"),
                format!("`with` has no effect: {reason}"),
                "move it to the plan step",
            );
        }
    }

    /// A step with no id is named after its kind, and numbered if that is taken.
    fn push(&mut self, id: Option<StepId>, timeout: Span, action: Action) -> StepId {
        let id = id.unwrap_or_else(|| {
            let kind = action.kind().to_string();
            let mut id = StepId::derived(&kind, "");
            let mut number = 1;
            while !self.taken.insert(id.clone()) {
                number += 1;
                id = StepId::derived(&kind, &format!("-{number}"));
            }
            id
        });
        self.steps.push(StepSpec { id: id.clone(), timeout, action });
        id
    }
}
