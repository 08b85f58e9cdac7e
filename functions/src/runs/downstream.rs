//! Reads what a downstream preview needs: who reads whom, and the outputs that a run has planned.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::successors,
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Code, Failure, ProvisionerId, RunId, StepKey};
use plangate_fleet::provisioner::{
    Provisioner, identifiers::MOST_FORMER_NAMES, revision::Revision,
};
use plangate_run::{
    machine::{
        downstream::{self, Changed, Downstream, Live, PlannedUpstream, Rebinding},
        stage::Stage,
    },
    steps::{Planned, Step},
};
use plangate_spec::{Inputs, Reader, RunSpec, job::PlanJobSpec, report::Artefact};
use plangate_store::schema::Collection;

use crate::{
    control::Control,
    provisioners::{names::Named, outputs::AT_ONCE},
};

/// Its message says why the effect cannot be told, and fails no run.
fn untold(reason: String) -> anyhow::Error {
    Failure::new(Code::MissingOutput, reason, "").into()
}

fn is_preview(spec: &RunSpec, step: &StepKey) -> bool {
    let is_surgery = spec.step(step).is_some_and(|step| step.surgery.is_some());
    spec.stage(&step.stage).is_some_and(|stage| stage.preview) && !is_surgery
}

/// Fails unless the run has found out all that it will about the outputs of `id`.
fn require_told(id: &ProvisionerId, spec: &RunSpec, stages: &[Stage]) -> Result<()> {
    let is_untold = |one: &Downstream<'_>| one.provisioner == id && one.untold.is_some();
    let mut steps = (stages.iter().flat_map(|stage| &stage.steps))
        .filter(|step| step.provisioner.as_ref() == Some(id));
    if downstream::all(spec, stages).iter().any(is_untold) || steps.clone().any(Step::is_put_off) {
        Err(untold(format!(
            "it depends on {id}, whose change cannot be told"
        )))
    } else if steps.any(|step| !step.status().has_ended()) {
        Err(untold(format!(
            "it and {id} read each other, directly or not"
        )))
    } else {
        Ok(())
    }
}

/// A provisioner's live revision, and the planned outputs that it reads.
pub struct Affected {
    rebinding: Rebinding,
    /// The run that last put outputs in its expressions.
    resolved_by: RunId,
}

impl Control {
    /// Every provisioner that has a live revision, with those that it reads by the names that `spec` has for them.
    pub async fn fleet(&self, spec: &RunSpec) -> Result<Vec<Live>> {
        let mut records: Vec<Provisioner> = self.records.all(Collection::provisioners()).await?;
        let mut new_names: BTreeMap<ProvisionerId, ProvisionerId> = (records.iter())
            .filter_map(|record| Some((record.id.clone(), record.renamed_to.clone()?)))
            .collect();
        new_names.extend(
            spec.renames
                .iter()
                .map(|(new, old)| (old.clone(), new.clone())),
        );
        let newest = |id| {
            let names = successors(Some(id), |id| new_names.get(id).cloned());
            names.take(MOST_FORMER_NAMES + 2).last()
        };
        // One that is about to be renamed is planned under its new name.
        records.retain(|record| record.live.is_some() && !new_names.contains_key(&record.id));
        // A record of format 1 does not say what it reads, but its last run's spec does.
        let silent = records.iter().filter(|record| record.reads.is_none());
        let runs: BTreeSet<&RunId> = silent.filter_map(Provisioner::last_resolved_by).collect();
        let reads: Vec<_> = runs.into_iter().map(|run| self.reads_in(run)).collect();
        let by_run: BTreeMap<_, _> = stream::iter(reads)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await?;
        let live = records.iter().map(|record| {
            let of_run = || {
                by_run
                    .get(record.last_resolved_by()?)?
                    .get(&record.id)
                    .cloned()
            };
            Live {
                id: record.id.clone(),
                team: record.team().map(str::to_owned),
                reads: (record.dependencies().cloned())
                    .chain(
                        of_run()
                            .filter(|_| record.reads.is_none())
                            .unwrap_or_default(),
                    )
                    .filter_map(newest)
                    .collect(),
            }
        });
        Ok(live.collect())
    }

    async fn reads_in(
        &self,
        run: &RunId,
    ) -> Result<(RunId, BTreeMap<ProvisionerId, BTreeSet<ProvisionerId>>)> {
        let spec = self.spec(run).await?;
        let reads = spec
            .plans()
            .map(|(id, inputs)| (id.clone(), inputs.reads()));
        Ok((run.clone(), reads.collect()))
    }

    /// Fails, with the reason, if the reader needs no plan in `run` or can have none. `live` is its revision.
    pub async fn affected(
        &self,
        run: &RunId,
        reader: &Reader,
        record: &Provisioner,
        live: &Revision,
    ) -> Result<Affected> {
        let spec = self.spec(run).await?;
        let stages = self.stages.all(run, &spec).await?;
        // The run of a rollback has no expressions.
        for resolved_by in [Some(live.run()), record.last_resolved_by()]
            .into_iter()
            .flatten()
        {
            let its_spec = self.spec(resolved_by).await?;
            let Some((_, written)) = its_spec.plans().find(|(id, _)| **id == record.id) else {
                continue;
            };
            let mut planned = PlannedUpstream::default();
            for id in written.dependencies() {
                let named = self.named(id, &spec).await?;
                if reader.reads.contains(&named.id) {
                    require_told(&named.id, &spec, &stages)?;
                    let steps = stages.iter().flat_map(|stage| &stage.steps);
                    let changed = self.changed(&named, steps.collect(), &its_spec).await?;
                    planned.0.insert(id.clone(), changed);
                }
            }
            let rebinding = Rebinding {
                written: written.clone(),
                planned,
            };
            rebinding.check()?;
            return Ok(Affected {
                rebinding,
                resolved_by: resolved_by.clone(),
            });
        }
        Err(untold(
            "no pipeline has applied it under this name".to_owned(),
        ))
    }

    /// For a preview's plan of these `inputs`: what its earlier plans would do to the outputs of those that it depends on.
    pub async fn planned_before(&self, step: &StepKey, inputs: &Inputs) -> Result<PlannedUpstream> {
        let spec = self.spec(&step.run).await?;
        let mut planned = PlannedUpstream::default();
        let dependencies = inputs.dependencies();
        if dependencies.is_empty() || !is_preview(&spec, step) {
            return Ok(planned);
        }
        let stages = self.stages.all(&step.run, &spec).await?;
        let earlier: Vec<&Step> = (stages.iter())
            .flat_map(|stage| stage.steps.iter().map(|one| (&stage.key.stage, one)))
            .take_while(|(stage, one)| (*stage, &one.id) != (&step.stage, &step.step))
            .map(|(_, one)| one)
            .collect();
        for id in dependencies {
            let changed = self
                .changed(&self.named(id, &spec).await?, earlier.clone(), &spec)
                .await?;
            planned.0.insert(id.clone(), changed);
        }
        Ok(planned)
    }

    /// A preview cannot plan with the outputs of one of the `missing` that has never had any, unless it has planned those too.
    pub async fn put_off_if_unapplied(
        &self,
        step: &StepKey,
        missing: BTreeSet<&ProvisionerId>,
        planned: &PlannedUpstream,
    ) -> Result<()> {
        let spec = self.spec(&step.run).await?;
        let is_planned = |id: &ProvisionerId| {
            (planned.0.get(id)).is_some_and(|changed| !changed.planned.is_empty())
        };
        for id in missing {
            if !is_preview(&spec, step) || is_planned(id) {
                continue;
            }
            let record = self.named(id, &spec).await?.record;
            let is_declared = record.owner.is_some() || spec.provisioners.contains_key(id);
            if is_declared && record.outputs.is_none() {
                let reason =
                    format!("it reads {id}, and can be planned once that has been applied");
                return Err(Failure::new(Code::PutOff, reason, "").into());
            }
        }
        Ok(())
    }

    /// What the plans among `steps` would do to a provisioner's outputs, as a run of `readers_spec` may see them.
    async fn changed(
        &self,
        Named { id, record }: &Named,
        mut steps: Vec<&Step>,
        readers_spec: &RunSpec,
    ) -> Result<Changed> {
        steps.retain(|step| step.provisioner.as_ref() == Some(id));
        let mut changed = Changed::default();
        for step in &steps {
            let changes_outputs = |plan: &Planned| plan.facts.output_changes > 0;
            let Some(job) = step
                .job()
                .filter(|_| step.planned().is_some_and(changes_outputs))
            else {
                continue;
            };
            let sealed = job.artefact(Artefact::PlannedOutputs);
            changed.add(
                self.open(&sealed.context("the plan has left no outputs")?)
                    .await?,
            );
            if let Some(sealed) = job.artefact(Artefact::OwnState) {
                changed.own_state = Some(self.open(&sealed).await?);
            }
        }
        let is_put_off = steps.iter().any(|step| step.is_put_off());
        if !changed.planned.is_empty() || is_put_off {
            // One that a pull request adds has no owner yet.
            let is_new_here = record.owner.is_none() && readers_spec.provisioners.contains_key(id);
            changed.confides = is_new_here || record.confides_in(readers_spec);
            if let Some(sealed) = &record.outputs {
                changed.before = self
                    .open(sealed)
                    .await
                    .context("reading the published outputs")?;
            }
        }
        if is_put_off {
            changed.make_all_unknown();
        }
        Ok(changed)
    }

    /// Makes the job spec of the reader's live revision into that of its plan downstream.
    pub async fn rebind(
        &self,
        affected: &Affected,
        reader: &Reader,
        job_spec: &mut PlanJobSpec,
    ) -> Result<()> {
        let known = self
            .known(&affected.resolved_by, affected.rebinding.affected())
            .await?;
        affected.rebinding.apply_to(job_spec, known)?;
        job_spec.inputs.keep_only_the_plan();
        // As with drift, a `--target` of the run that made the revision does not hold.
        if let Some(targets) = job_spec.inputs.own_targets.take() {
            job_spec.inputs.targets = targets;
        }
        let permissions = job_spec.permissions(false);
        let needs_credentials = permissions.role.is_some()
            || !permissions.secrets.is_empty()
            || !permissions.audiences.is_empty();
        if needs_credentials && !reader.has_credentials {
            return Err(untold(
                "its plan needs its role or its secrets, which this unmerged change may not use"
                    .to_owned(),
            ));
        }
        Ok(())
    }
}
