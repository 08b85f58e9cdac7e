//! Finds the outputs that a step's expressions refer to.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_model::{
    ProvisionerId, RunId,
    expression::{Expression, Known, Producer},
    provisioner::Provisioner,
    sealed::Sealed,
    stage::Stage,
};

use crate::control::Control;

/// What a run last published for a provisioner.
pub fn published_by(stages: &[Stage], provisioner: &ProvisionerId) -> Option<Sealed> {
    let steps = stages
        .iter()
        .flat_map(|stage| &stage.steps)
        .filter(|step| step.provisioner.as_ref() == Some(provisioner));
    steps.filter(|step| step.outputs.is_some()).max_by_key(|step| step.ended_at)?.outputs.clone()
}

impl Control {
    pub async fn provisioner(&self, id: &ProvisionerId) -> Result<Provisioner> {
        Ok(self.records.get_or(Provisioner::new(id.clone())).await?.into_inner())
    }

    /// A run sees what it published itself, even if another run has published since.
    pub async fn known(&self, run: &RunId, expressions: Vec<&Expression>) -> Result<Known> {
        let producers: BTreeSet<&Producer> =
            expressions.into_iter().flat_map(Expression::outputs).map(|output| &output.producer).collect();
        let mut known = Known::new();
        if producers.is_empty() {
            return Ok(known);
        }
        let stages = self.stages(run, &*self.spec(run).await?).await?;
        for producer in producers {
            let sealed = match producer {
                Producer::Step { stage, step } => stages
                    .iter()
                    .find(|found| found.key.stage == *stage)
                    .and_then(|stage| stage.step(step)?.outputs.clone()),
                Producer::Provisioner(id) => match published_by(&stages, id) {
                    Some(own) => Some(own),
                    None => self.provisioner(id).await?.outputs,
                },
            };
            if let Some(sealed) = sealed {
                known.insert(producer.clone(), self.open(&sealed).await?);
            }
        }
        Ok(known)
    }
}
