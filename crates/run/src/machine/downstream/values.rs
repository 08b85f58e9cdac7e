//! Puts planned outputs in the place of published ones. What is not known yet is never guessed: it has a stand-in.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, ProvisionerId};
use plangate_expression::{
    ALL_OUTPUTS, Expression, Known, Output, Outputs, Producer, stand_in, without_types,
};
use plangate_plan::summary::{PlannedOutput, PlannedOutputs};
use plangate_spec::{
    Inputs,
    job::PlanJobSpec,
    planned_state::{OwnState, PlannedState},
};
use serde_json::json;

use super::views::NOT_AFFECTED;

/// What a run's plans would do to one provisioner's outputs.
#[derive(Debug, Default)]
pub struct Changed {
    /// As they are published now.
    pub before: Outputs,
    pub planned: PlannedOutputs,
    /// Whether the reader may have its sensitive outputs.
    pub confides: bool,
    /// Set if its state is in a backend of its own, where a reader may go for it.
    pub own_state: Option<OwnState>,
}

impl Changed {
    /// Takes in one more plan of the provisioner. What two plans would do together, neither says.
    pub fn add(&mut self, planned: PlannedOutputs) {
        let is_second = !self.planned.is_empty() && !planned.is_empty();
        self.planned.extend(planned);
        if is_second {
            self.planned
                .values_mut()
                .for_each(|output| *output = PlannedOutput::Unknown);
        }
    }

    /// For a provisioner whose own plan is put off.
    pub fn make_all_unknown(&mut self) {
        let names = self.before.keys().cloned();
        (self.planned).extend(names.map(|name| (name, PlannedOutput::Unknown)));
    }

    fn after(&self, id: &ProvisionerId) -> Outputs {
        let mut outputs = self.before.clone();
        for (name, planned) in &self.planned {
            match planned.with_stand_ins(&format!("{id}.{name}")) {
                Some(output) => outputs.insert(name.clone(), output),
                None => outputs.remove(name),
            };
        }
        outputs.retain(|_, output| !output.sensitive || self.confides);
        outputs
    }

    /// A state has no output that is null. A new value that the reader may not be shown is unknown to it.
    fn planned_state(&self, id: &ProvisionerId) -> Option<PlannedState> {
        let mut state = PlannedState {
            state: self.own_state.clone()?,
            changed: Outputs::new(),
            removed: BTreeSet::new(),
        };
        for (name, planned) in &self.planned {
            let origin = format!("{id}.{name}");
            let output = planned.with_stand_ins(&origin);
            match output.filter(|output| !output.value.is_null()) {
                Some(output) if output.sensitive && !self.confides => {
                    let unknown = Output::new(stand_in::of(&origin).into(), false);
                    state.changed.insert(name.clone(), unknown);
                }
                Some(output) => _ = state.changed.insert(name.clone(), output),
                None => _ = state.removed.insert(name.clone()),
            }
        }
        Some(state)
    }
}

/// By the names that one reader has for them.
#[derive(Debug, Default)]
pub struct PlannedUpstream(pub BTreeMap<ProvisionerId, Changed>);

impl PlannedUpstream {
    fn changing(&self) -> impl Iterator<Item = (&ProvisionerId, &Changed)> {
        (self.0.iter()).filter(|(_, changed)| !changed.planned.is_empty())
    }

    /// Whether the output `name` of `id` changes, or any if `name` stands for all.
    fn changes(&self, id: &ProvisionerId, name: &str) -> bool {
        let planned = self.0.get(id).into_iter();
        let mut names = planned.flat_map(|changed| changed.planned.keys());
        names.any(|own| name == ALL_OUTPUTS || own == name)
    }

    /// For the reader's expressions.
    pub fn lay_over(&self, known: &mut Known) {
        for (id, changed) in self.changing() {
            let mut outputs = changed.after(id);
            let is_sensitive = outputs.values().any(|output| output.sensitive);
            let all = Output::new(json!(without_types(&outputs)), is_sensitive);
            outputs.insert(ALL_OUTPUTS.to_owned(), all);
            known.insert(Producer::Provisioner(id.clone()), outputs);
        }
    }

    /// For its remote states and its Terragrunt dependencies.
    pub fn serve(&self, job_spec: &mut PlanJobSpec) {
        for (id, changed) in self.changing() {
            if job_spec.inputs.links.served().any(|served| served == id) {
                job_spec.upstream.insert(id.clone(), changed.after(id));
            }
            job_spec.planned_states.extend(changed.planned_state(id));
        }
    }
}

/// Makes a live revision's job into that of its plan downstream.
pub struct Rebinding {
    /// The reader's inputs as its pipeline writes them, with their references to outputs.
    pub written: Inputs,
    pub planned: PlannedUpstream,
}

fn unplanned(reason: impl Into<String>) -> Failure {
    Failure::new(Code::MissingOutput, reason, "")
}

impl Rebinding {
    /// Why it needs no plan or can have none, unless its configuration reads a state by itself.
    fn reason_for_no_plan(&self) -> Option<String> {
        // Nothing here says which outputs a `terraform_remote_state` or a Terragrunt dependency uses.
        let served = self.written.links.served().map(|id| (id, ALL_OUTPUTS));
        let mut read = self.written.named_outputs().chain(served);
        if read.any(|(id, name)| self.planned.changes(id, name)) {
            return None;
        }
        let reads = self.written.reads();
        let unfollowed = (self.planned.changing()).find(|(id, _)| !reads.contains(id));
        Some(unfollowed.map_or(NOT_AFFECTED.to_owned(), |(id, _)| {
            format!(
                "it comes after {id}, whose outputs change, and reads none of them in a way that plangate can follow"
            )
        }))
    }

    /// Fails, with the reason, if the reader needs no plan or can have none.
    pub fn check(&self) -> Result<(), Failure> {
        let may_read_a_state = self.planned.changing().any(|(id, changed)| {
            changed.own_state.is_some() && self.written.links.depends_on.contains(id)
        });
        match self.reason_for_no_plan() {
            Some(reason) if !may_read_a_state => Err(unplanned(reason)),
            _ => Ok(()),
        }
    }

    fn is_affected(&self, expression: &Expression) -> bool {
        expression.outputs().any(|output| match &output.producer {
            Producer::Provisioner(id) => self.planned.changes(id, &output.name),
            Producer::Step { .. } => false,
        })
    }

    /// The expressions that have to be bound again.
    pub fn affected(&self) -> Vec<&Expression> {
        let all = self.written.expressions();
        all.filter(|expression| self.is_affected(expression))
            .collect()
    }

    /// `known` has the other outputs that those expressions read.
    pub fn apply_to(&self, job_spec: &mut PlanJobSpec, mut known: Known) -> Result<(), Failure> {
        self.planned.lay_over(&mut known);
        self.planned.serve(job_spec);
        job_spec.if_no_state_is_read = self.reason_for_no_plan();
        let mut written = self.written.clone();
        let mut affected: BTreeMap<String, &mut Expression> =
            written.places().into_iter().collect();
        affected.retain(|_, expression| self.is_affected(expression));
        for (place, live) in job_spec.inputs.places() {
            if let Some(expression) = affected.remove(&place) {
                expression
                    .bind(&known)
                    .map_err(|failure| unplanned(format!("it would fail: {failure}")))?;
                *live = expression.clone();
            }
        }
        Ok(())
    }
}
