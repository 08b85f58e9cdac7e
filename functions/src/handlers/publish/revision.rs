use anyhow::{Context, Result};
use plangate_base::{Digest, StepKey, sealed::Sealed};
use plangate_expression::{ALL_OUTPUTS, Outputs};
use plangate_plan::changes::{Inventory, PlannedChanges, Progress};
use plangate_run::{
    intent::Intent,
    job::Job,
    provisioner::{Home, Provisioner, Revision},
    publication,
    stage::{Published, Step},
};
use plangate_runner::now;
use plangate_spec::{job::PlanJobSpec, layout, protocol::Chunk, report::Artefact};
use plangate_store::{Attempts, Stored};

use crate::services::{control::Control, stages::Loaded};

/// Records the apply in progress, whether it succeeded or not.
pub async fn record(
    control: &Control,
    Loaded { run, stage, spec }: &Loaded,
    step: &Step,
) -> Result<Published> {
    let (key, (id, plan_id)) = stage
        .action(spec)
        .and_then(|(key, action)| Some((key, action.applies()?)))
        .context("no apply is in progress")?;
    let plan = stage.step(plan_id).context("the plan step is missing")?;
    let (job, planned) =
        plan.job.as_ref().zip(plan.planned.as_ref()).context("the plan step made no plan")?;
    // A plan with no changes needs no apply job.
    let complete = step.job.is_none() || step.result().is_none();
    let mut planned_changes: PlannedChanges = control.open(&artefact(job, Artefact::PlannedChanges)?).await?;
    let (outputs, unrecorded) = match complete {
        true => (
            Some(
                control
                    .open::<Outputs>(&artefact(step.job.as_ref().unwrap_or(job), Artefact::Outputs)?)
                    .await?,
            ),
            None,
        ),
        false => (None, reconcile(control, &key, step, &mut planned_changes).await?),
    };

    let (mut attempts, mut changed_outputs) = (Attempts::default(), vec![ALL_OUTPUTS.to_owned()]);
    let provisioner = loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        let Some(number) = provisioner.next_revision(&key) else { break provisioner };
        let (folder, source) = (layout::revision(id, number), artefact(job, Artefact::Source)?);
        let (job_spec, source, data_key) = tokio::try_join!(
            keep(control, &folder, &job.grant.job_spec),
            keep(control, &folder, &source),
            control.keys.unwrap(&job.grant.key)
        )?;
        let workspace = control
            .objects
            .get_sealed::<PlanJobSpec>(&job_spec.with(data_key.clone()))
            .await?
            .inputs
            .workspace;

        let revision = Revision {
            provisioner: id.clone(),
            number,
            step: key.clone(),
            at: now(),
            commit: planned.facts.commit.clone(),
            complete,
            changed: planned.facts.has_changes,
            destroyed: planned.facts.destroy,
            remedy: matches!(run.intent, Intent::RemedyDrift { .. }),
            previous: provisioner.live,
            job_spec,
            source,
            planned_changes: control
                .seal(&format!("{folder}footprint"), &data_key, job.grant.key.clone(), &planned_changes)
                .await?,
        };
        provisioner.record(&revision, Home { workspace, managed: planned.facts.managed_state });
        provisioner.engine = Some(planned.facts.engine);
        let took = |step: &Step| step.report()?.took;
        provisioner.durations.record(took(plan), took(step));
        // A plan with no changes that met no approval step says nothing of what a change must pass.
        let gates = control.spec(&run.id).await?.gates_before(spec, plan_id);
        if matches!(run.intent, Intent::Run { .. }) && !step.undoes && (revision.changed || !gates.is_empty())
        {
            provisioner.passed = gates;
        }
        if matches!(run.intent, Intent::Run { .. } | Intent::Adopt { .. }) {
            provisioner.resolved_by = Some(run.id.clone());
        }
        if let Some(outputs) = &outputs {
            let before = match &provisioner.outputs {
                Some(sealed) => control.open(sealed).await?,
                None => Outputs::new(),
            };
            changed_outputs = publication::changed(&before, outputs);
            provisioner.paths = Some(planned_changes.paths.clone());
            provisioner.publish(outputs, super::seal(control, &key, Some(id), outputs).await?);
        }
        if control
            .records
            .commit(vec![provisioner.write()?, Stored::new(revision).write()?], &mut attempts)
            .await?
        {
            break provisioner;
        }
    };
    let note = match &outputs {
        Some(outputs) => super::announce(control, &run.pipeline, &key, &provisioner, outputs).await?,
        None => None,
    };
    let revision = provisioner.latest.as_ref().map(|(number, _)| *number);
    // Once all is destroyed there is nothing for a dependent to take up.
    changed_outputs.retain(|_| complete && !planned.facts.destroy);
    Ok(Published {
        changed_outputs,
        outputs: outputs.and(provisioner.outputs.clone()),
        revision,
        unrecorded,
        note,
        ..Published::default()
    })
}

/// Trims the footprint of a failed apply, and lists what it may have made if it was cut off before it could save.
async fn reconcile(
    control: &Control,
    key: &StepKey,
    step: &Step,
    planned_changes: &mut PlannedChanges,
) -> Result<Option<(u32, Digest)>> {
    let inventory: Inventory = match step.job.as_ref().and_then(|job| job.artefact(Artefact::Inventory)) {
        Some(sealed) => control.open(&sealed).await?,
        None => Inventory::new(),
    };
    let unrecorded = planned_changes.reconcile(&inventory, &progress(control, key).await?);
    if step.recovering.is_none() || unrecorded.is_empty() {
        return Ok(None);
    }
    let digest = Digest::of(serde_json::to_vec(&unrecorded)?);
    control.objects.put_document(&layout::unrecorded(key, &digest), &unrecorded).await?;
    Ok(Some((unrecorded.len() as u32, digest)))
}

async fn progress(control: &Control, key: &StepKey) -> Result<Vec<Progress>> {
    let (mut progress, mut after) = (Vec::new(), None);
    loop {
        let (names, more) = control.objects.list(&layout::log(key), after, 32).await?;
        let chunks = names.iter().map(|name| control.objects.get_document::<Chunk>(name)).collect::<Vec<_>>();
        progress.extend(
            futures::future::try_join_all(chunks).await?.into_iter().flat_map(|chunk| chunk.progress),
        );
        if !more {
            return Ok(progress);
        }
        after = names.last().cloned();
    }
}

/// Copies a sealed object to where nothing expires, and no job can write.
async fn keep(control: &Control, folder: &str, sealed: &Sealed) -> Result<Sealed> {
    let object = format!("{folder}{}", sealed.object.rsplit('/').next().unwrap_or_default());
    control.objects.copy(&sealed.object, &object).await?;
    Ok(Sealed { object, ..sealed.clone() })
}

pub fn artefact(job: &Job, artefact: Artefact) -> Result<Sealed> {
    job.artefact(artefact).with_context(|| format!("the job left no {artefact}"))
}
