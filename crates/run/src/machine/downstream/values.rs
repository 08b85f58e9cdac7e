//! Puts planned outputs in the place of those that a live revision was given. What is not known is never guessed.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, ProvisionerId};
use plangate_expression::{
    ALL_OUTPUTS, Expression, Known, Output, Outputs, Producer, without_types,
};
use plangate_plan::summary::{PlannedOutput, PlannedOutputs};
use plangate_spec::{Inputs, job::PlanJobSpec};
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

    fn after(&self) -> Outputs {
        let mut outputs = self.before.clone();
        for (name, planned) in &self.planned {
            match planned {
                PlannedOutput::Known(output) => outputs.insert(name.clone(), output.clone()),
                PlannedOutput::Unknown | PlannedOutput::Removed => outputs.remove(name),
            };
        }
        outputs.retain(|_, output| !output.sensitive || self.confides);
        outputs
    }
}

pub struct Rebinding {
    /// The reader's inputs as its pipeline writes them, with their references to outputs.
    pub written: Inputs,
    pub changed: BTreeMap<ProvisionerId, Changed>,
}

fn unplanned(reason: impl Into<String>) -> Failure {
    Failure::new(Code::MissingOutput, reason, "")
}

impl Rebinding {
    /// The changed outputs that `name` stands for.
    fn changes(&self, id: &ProvisionerId, name: &str) -> Vec<(&String, &PlannedOutput)> {
        let planned = self
            .changed
            .get(id)
            .into_iter()
            .flat_map(|changed| &changed.planned);
        planned
            .filter(|(own, _)| name == ALL_OUTPUTS || *own == name)
            .collect()
    }

    /// Fails, with the reason, if the reader needs no plan or can have none.
    pub fn check(&self) -> Result<(), Failure> {
        // Nothing says which outputs a `terraform_remote_state` or a Terragrunt dependency uses.
        let served = self.written.links.served().map(|id| (id, ALL_OUTPUTS));
        let mut is_affected = false;
        for (id, name) in self.written.named_outputs().chain(served) {
            for (name, planned) in self.changes(id, name) {
                if *planned == PlannedOutput::Unknown {
                    return Err(unplanned(format!(
                        "output `{name}` of {id} is known only after apply"
                    )));
                }
                is_affected = true;
            }
        }
        is_affected
            .then_some(())
            .ok_or_else(|| unplanned(NOT_AFFECTED))
    }

    fn is_affected(&self, expression: &Expression) -> bool {
        expression.outputs().any(|output| match &output.producer {
            Producer::Provisioner(id) => !self.changes(id, &output.name).is_empty(),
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
        let served: BTreeSet<&ProvisionerId> = self.written.links.served().collect();
        for (id, changed) in self
            .changed
            .iter()
            .filter(|(_, changed)| !changed.planned.is_empty())
        {
            let mut outputs = changed.after();
            if served.contains(id) {
                job_spec.upstream.insert(id.clone(), outputs.clone());
            }
            let is_sensitive = outputs.values().any(|output| output.sensitive);
            let all = Output::new(json!(without_types(&outputs)), is_sensitive);
            outputs.insert(ALL_OUTPUTS.to_owned(), all);
            known.insert(Producer::Provisioner(id.clone()), outputs);
        }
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
