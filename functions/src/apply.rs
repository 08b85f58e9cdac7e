//! Writes an apply job, for a plan that has passed its gate.

use anyhow::{Context, Result};
use plangate_model::{
    job::{Artefact, Grant, Job, Purpose},
    sealed::Scope,
    stage::{Planned, State, Task},
};

use crate::{control::Control, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, State::Apply, async |loaded| prepare(control, loaded).await).await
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
        powers: planned.grant.apply_powers.clone(),
        ..planned.grant.clone()
    };
    Ok(Job { site: planned.site.for_apply(facts.slow.clone()), ..Job::new(Purpose::Apply, grant) })
}
