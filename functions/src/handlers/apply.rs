//! Writes an apply job, for a plan that has passed its gate.

use anyhow::{Context, Result};
use plangate_base::sealed::Scope;
use plangate_run::{
    job::Job,
    stage::{MachineState, Planned, Task},
};
use plangate_spec::{
    job::{Grant, Purpose},
    report::Artefact,
};

use crate::services::{control::Control, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, MachineState::Apply, async |loaded| prepare(control, loaded).await).await
}

async fn prepare(control: &Control, Loaded { stage, spec, .. }: &Loaded) -> Result<Job> {
    let (plan, Planned { facts, .. }) = stage.authorize(spec)?;
    let planned = plan.job.as_ref().context("the plan step had no job")?;
    let (step, _) = stage.action(spec).context("no apply is in progress")?;
    let (_, key) = control.keys.generate(Scope { step, ..planned.grant.key.scope.clone() }).await?;
    let grant = Grant {
        input: planned.artefact(Artefact::Plan),
        upload: None,
        more_uploads: Default::default(),
        key,
        permissions: planned.grant.apply_permissions.clone(),
        ..planned.grant.clone()
    };
    Ok(Job { placement: planned.placement.for_apply(facts.slow.clone()), ..Job::new(Purpose::Apply, grant) })
}
