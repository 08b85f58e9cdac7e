//! Finds the outputs that a step's expressions refer to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{ProvisionerId, RunId, StageKey, StepKey, sealed::Sealed};
use plangate_expression::{
    ALL_OUTPUTS, Expression, Known, Output, OutputReference, Outputs, Producer,
};
use plangate_fleet::provisioner::Provisioner;
use plangate_run::machine::{stage::Stage, variables};
use plangate_spec::{
    Action, Links, RunSpec, StepSpec,
    export::Export,
    job::{ExportedFile, HiddenVariables},
};

use super::names::Named;
use crate::control::Control;

/// Of calls to DynamoDB.
pub const AT_ONCE: usize = 32;

/// What a run last published for a provisioner.
pub fn published_by(stages: &[Stage], provisioner: &ProvisionerId) -> Option<Sealed> {
    let steps = stages
        .iter()
        .flat_map(|stage| &stage.steps)
        .filter(|step| step.provisioner.as_ref() == Some(provisioner));
    steps
        .filter(|step| step.outputs().is_some())
        .max_by_key(|step| step.ended_at())?
        .outputs()
        .cloned()
}

impl Control {
    pub async fn provisioner(&self, id: &ProvisionerId) -> Result<Provisioner> {
        Ok(self
            .records
            .get_or(Provisioner::new(id.clone()))
            .await?
            .into_inner())
    }

    /// Each as it stands, a few at a time: a function has only 1,024 descriptors.
    pub async fn provisioners(&self, ids: Vec<ProvisionerId>) -> Result<Vec<Provisioner>> {
        let reads: Vec<_> = ids.iter().map(|id| self.provisioner(id)).collect();
        stream::iter(reads).buffered(AT_ONCE).try_collect().await
    }

    /// The outputs that a job is served for its links.
    pub async fn upstream(
        &self,
        run: &RunId,
        links: &Links,
    ) -> Result<BTreeMap<ProvisionerId, Outputs>> {
        let mut served = BTreeMap::new();
        if links.served().next().is_none() {
            return Ok(served);
        }
        let spec = self.spec(run).await?;
        let stages = self.stages.all(run, &spec).await?;
        for id in BTreeSet::from_iter(links.served()) {
            if self.named(id, &spec).await?.record.outputs.is_some() {
                served.insert(id.clone(), self.of_provisioner(id, &stages, &spec).await?);
            }
        }
        Ok(served)
    }

    /// For what `pick` takes of the steps that have not ended. Most stages read no outputs, and then nothing is loaded.
    pub async fn known_to_open_steps(
        &self,
        key: &StageKey,
        pick: fn(&StepSpec) -> Vec<&Expression>,
    ) -> Result<Known> {
        let spec = self.spec(&key.run).await?;
        let reads = |step: &&StepSpec| {
            pick(step)
                .iter()
                .any(|expression| expression.outputs().next().is_some())
        };
        let mut steps: Vec<&StepSpec> = spec
            .stage(&key.stage)
            .iter()
            .flat_map(|stage| &stage.steps)
            .filter(reads)
            .collect();
        if !steps.is_empty() {
            let stage = self.load(key).await?.stage;
            steps.retain(|step| {
                stage
                    .step(&step.id)
                    .is_some_and(|step| !step.status().has_ended())
            });
        }
        self.known(&key.run, steps.into_iter().flat_map(pick).collect())
            .await
    }

    /// A run sees what it published itself, even if another run has published since.
    pub async fn known(&self, run: &RunId, expressions: Vec<&Expression>) -> Result<Known> {
        let references: Vec<_> = expressions
            .into_iter()
            .flat_map(Expression::outputs)
            .collect();
        let producers: BTreeSet<&Producer> =
            references.iter().map(|output| &output.producer).collect();
        let mut known = Known::new();
        if producers.is_empty() {
            return Ok(known);
        }
        let spec = self.spec(run).await?;
        let stages = self.stages.all(run, &spec).await?;
        for producer in producers {
            let mut outputs = match producer {
                Producer::Provisioner(id) => self.of_provisioner(id, &stages, &spec).await?,
                Producer::Step { stage, step } => {
                    let record = stages
                        .iter()
                        .find(|found| found.key.stage == *stage)
                        .and_then(|record| record.last_try(step, spec.stage(stage)?));
                    match (
                        record,
                        spec.stage(stage)
                            .and_then(|stage| stage.step(step))
                            .map(|step| &step.action),
                    ) {
                        (Some(record), _) if let Some(sealed) = record.outputs() => {
                            self.open(sealed).await?
                        }
                        (Some(record), Some(Action::Approval(approval))) => record.inputs(approval),
                        (Some(record), Some(Action::Plan(_))) => {
                            let key = StepKey {
                                run: run.clone(),
                                stage: stage.clone(),
                                step: step.clone(),
                            };
                            record.plan_outputs(&key, &self.settings.bucket)
                        }
                        (Some(record), Some(Action::Policy { .. })) => record.verdict(),
                        _ => Outputs::new(),
                    }
                }
            };
            if references
                .iter()
                .any(|output| output.producer == *producer && output.name == ALL_OUTPUTS)
            {
                let sensitive = outputs.values().any(|output| output.sensitive);
                outputs.insert(
                    ALL_OUTPUTS.to_owned(),
                    Output::new(
                        serde_json::to_value(plangate_expression::without_types(&outputs))?,
                        sensitive,
                    ),
                );
            }
            known.insert(producer.clone(), outputs);
        }
        Ok(known)
    }

    /// Those of the run's variables that a script is given, and that are hidden at this moment.
    pub async fn hidden_variables(&self, key: &StepKey) -> Result<HiddenVariables> {
        let spec = self.spec(&key.run).await?;
        let script = spec
            .step(key)
            .filter(|step| matches!(step.action, Action::Script(_)));
        let Some(script) = script.filter(|_| !spec.variables.is_empty()) else {
            return Ok(HiddenVariables::default());
        };
        let stages = self.stages.all(&key.run, &spec).await?;
        Ok(variables::hidden_in(&spec, &stages, &script.expressions()))
    }

    /// The export that `reference` names as a file, if it does.
    pub async fn exported(
        &self,
        run: &RunId,
        reference: &OutputReference,
    ) -> Result<Option<ExportedFile>> {
        let export = Export::ALL
            .into_iter()
            .find(|export| export.file_output() == reference.name);
        let (Some(export), Producer::Step { stage, step }) = (export, &reference.producer) else {
            return Ok(None);
        };
        let key = StageKey {
            run: run.clone(),
            stage: stage.clone(),
        };
        let digest = self
            .load(&key)
            .await?
            .stage
            .step(step)
            .and_then(|step| step.exported(export));
        Ok(digest.map(|digest| ExportedFile {
            step: key.step(step),
            export,
            digest,
        }))
    }

    /// Another team's sensitive outputs are not there at all, unless it shares the provisioner.
    async fn of_provisioner(
        &self,
        id: &ProvisionerId,
        stages: &[Stage],
        spec: &RunSpec,
    ) -> Result<Outputs> {
        let Named {
            id,
            record: provisioner,
        } = self.named(id, spec).await?;
        if let Some(own) = published_by(stages, &id) {
            return self.open(&own).await;
        }
        let Some(sealed) = &provisioner.outputs else {
            return Ok(Outputs::new());
        };
        let mut outputs: Outputs = self.open(sealed).await?;
        outputs.retain(|_, output| !output.sensitive || provisioner.confides_in(spec));
        Ok(outputs)
    }
}
