//! Finds the outputs that a step's expressions refer to.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_model::{
    ProvisionerId, RunId, StepKey, export,
    expression::{Expression, Known, Producer},
    outputs::Outputs,
    provisioner::Provisioner,
    sealed::Sealed,
    spec::{Action, RunSpec},
    stage::{Stage, Step},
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
        let spec = self.spec(run).await?;
        let stages = self.stages(run, &spec).await?;
        for producer in producers {
            let outputs = match producer {
                Producer::Provisioner(id) => self.of_provisioner(id, &stages, &spec).await?,
                Producer::Step { stage, step } => {
                    let record = stages
                        .iter()
                        .find(|found| found.key.stage == *stage)
                        .and_then(|stage| stage.step(step));
                    match (
                        record,
                        spec.stage(stage).and_then(|stage| stage.step(step)).map(|step| &step.action),
                    ) {
                        (Some(Step { outputs: Some(sealed), .. }), _) => self.open(sealed).await?,
                        (Some(record), Some(Action::Approval(approval))) => record.inputs(approval),
                        (Some(record), Some(Action::Plan(_))) => {
                            let key = StepKey { run: run.clone(), stage: stage.clone(), step: step.clone() };
                            export::outputs(&key, record, &self.settings.bucket)
                        }
                        _ => Outputs::new(),
                    }
                }
            };
            known.insert(producer.clone(), outputs);
        }
        Ok(known)
    }

    /// Another team's sensitive outputs are not there at all, unless it shares the provisioner.
    async fn of_provisioner(&self, id: &ProvisionerId, stages: &[Stage], spec: &RunSpec) -> Result<Outputs> {
        if let Some(own) = published_by(stages, id) {
            return self.open(&own).await;
        }
        let provisioner = self.provisioner(id).await?;
        let Some(sealed) = &provisioner.outputs else { return Ok(Outputs::new()) };
        let mut outputs: Outputs = self.open(sealed).await?;
        outputs.retain(|_, output| !output.sensitive || provisioner.confides_in(spec));
        Ok(outputs)
    }
}
