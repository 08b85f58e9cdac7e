use anyhow::{Context, Result, bail};
use plangate_model::{
    job::{Artefact, Job, PlanOrder},
    layout,
    outputs::Outputs,
    provisioner::{Home, Provisioner, Revision},
    sealed::Sealed,
    spec::Action,
};
use plangate_store::{Attempts, Stored};

use crate::{control::Control, now, stages::Loaded};

/// Records the apply in progress. Returns its outputs if it succeeded.
pub async fn record(control: &Control, Loaded { run, stage, spec, .. }: &Loaded) -> Result<Option<Sealed>> {
    let (Some((key, Action::Apply { provisioner: id, plan })), Some(step)) =
        (stage.action(spec), stage.current())
    else {
        bail!("no apply is in progress");
    };
    let plan = stage.step(plan).context("the plan step is missing")?;
    let (planned, (facts, _)) = plan.job.as_ref().zip(plan.plan()).context("the plan step made no plan")?;
    // A plan with no changes needs no apply job.
    let complete = step.job.is_none() || step.result().is_none();
    let outputs: Option<Outputs> = match step.job.as_ref().unwrap_or(planned).artefact(Artefact::Outputs) {
        Some(sealed) if complete => Some(control.open(&sealed).await?),
        _ => None,
    };

    let mut attempts = Attempts::default();
    let provisioner = loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        let Some(number) = provisioner.next_revision(&key) else { break provisioner };
        let folder = layout::revision(id, number);
        let (order, source) = tokio::try_join!(
            keep(control, &folder, &planned.grant.order),
            keep_artefact(control, &folder, planned, Artefact::Source)
        )?;
        let workspace = control.open::<PlanOrder>(&order).await?.inputs.workspace;
        let revision = Revision {
            provisioner: id.clone(),
            number,
            step: key.clone(),
            at: now(),
            commit: facts.commit.clone(),
            complete,
            previous: provisioner.live,
            order,
            source,
        };
        let sealed = match &outputs {
            Some(outputs) => Some(super::seal(control, &key, Some(id), outputs).await?),
            None => None,
        };
        provisioner.record(&revision, Home { workspace, managed: facts.managed_state }, sealed);
        if control
            .records
            .commit(vec![provisioner.write()?, Stored::new(revision).write()?], &mut attempts)
            .await?
        {
            break provisioner;
        }
    };
    let Some(outputs) = outputs else { return Ok(None) };
    super::announce(control, &run.pipeline, &key, id, &outputs).await?;
    Ok(provisioner.outputs.clone())
}

/// Copies a sealed object to where nothing expires, and no job can write.
async fn keep(control: &Control, folder: &str, sealed: &Sealed) -> Result<Sealed> {
    let object = format!("{folder}{}", sealed.object.rsplit('/').next().unwrap_or_default());
    control.objects.copy(&sealed.object, &object).await?;
    Ok(Sealed { object, ..sealed.clone() })
}

async fn keep_artefact(control: &Control, folder: &str, job: &Job, artefact: Artefact) -> Result<Sealed> {
    keep(control, folder, &job.artefact(artefact).with_context(|| format!("the plan has no {artefact}"))?)
        .await
}
