//! Reads what a downstream preview needs: who reads whom, and the outputs that a run has planned.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_fleet::provisioner::{Provisioner, revision::Revision};
use plangate_run::machine::{
    downstream::{self, Changed, Live, Rebinding},
    stage::Stage,
};
use plangate_spec::{Reader, RunSpec, job::PlanJobSpec, report::Artefact};
use plangate_store::schema::Collection;

use crate::{control::Control, provisioners::outputs::AT_ONCE};

/// Its message says why the effect cannot be told, and fails no run.
fn untold(reason: String) -> anyhow::Error {
    Failure::new(Code::MissingOutput, reason, "").into()
}

/// A provisioner's live revision, and the planned outputs that it reads.
pub struct Affected {
    rebinding: Rebinding,
    /// The run that last put outputs in its expressions.
    resolved_by: RunId,
}

impl Control {
    /// Every provisioner that has a live revision.
    pub async fn fleet(&self) -> Result<Vec<Live>> {
        let mut records: Vec<Provisioner> = self.records.all(Collection::provisioners()).await?;
        records.retain(|record| record.live.is_some());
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
                reads: record.reads.clone().or_else(of_run).unwrap_or_default(),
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
            let mut changed = BTreeMap::new();
            for id in &reader.reads {
                changed.insert(
                    id.clone(),
                    self.changed(id, &spec, &stages, &its_spec).await?,
                );
            }
            let rebinding = Rebinding {
                written: written.clone(),
                changed,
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

    /// What the plans of a run would do to the outputs of `id`, as a run of `readers_spec` may see them.
    async fn changed(
        &self,
        id: &ProvisionerId,
        spec: &RunSpec,
        stages: &[Stage],
        readers_spec: &RunSpec,
    ) -> Result<Changed> {
        let others = downstream::all(spec, stages);
        if others
            .iter()
            .any(|other| other.provisioner == id && other.untold.is_some())
        {
            return Err(untold(format!(
                "it reads {id}, whose change cannot be told"
            )));
        }
        let mut changed = Changed::default();
        let steps = stages.iter().flat_map(|stage| &stage.steps);
        for step in steps
            .filter(|step| step.provisioner.as_ref() == Some(id))
            .collect::<Vec<_>>()
        {
            if !step.status().has_ended() {
                return Err(untold(format!(
                    "it and {id} read each other, directly or not"
                )));
            }
            if step
                .planned()
                .is_some_and(|plan| plan.facts.output_changes > 0)
            {
                let sealed = step
                    .job()
                    .and_then(|job| job.artefact(Artefact::PlannedOutputs));
                let sealed = sealed.context("the plan has left no outputs")?;
                changed.add(self.open(&sealed).await?);
            }
        }
        if !changed.planned.is_empty() {
            let record = self.provisioner(id).await?;
            changed.confides = record.confides_in(readers_spec);
            if let Some(sealed) = &record.outputs {
                changed.before = self
                    .open(sealed)
                    .await
                    .context("reading the published outputs")?;
            }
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
