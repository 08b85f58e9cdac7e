//! Writes a plan job.

use anyhow::{Context, Result, bail};
use plangate_fleet::commands::rollback;
use plangate_run::{
    records::{
        directive::{MachineState, Task},
        job::Job,
    },
    steps::Step,
};
use plangate_spec::{Action, Origin, PlanSpec, layout, selftest::Selftest};

use crate::{
    control::Control,
    runs::{plans, rechecks, stages::Loaded},
};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control
        .launch(&task, MachineState::Plan, async |loaded| {
            prepare(control, loaded).await
        })
        .await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((
        step,
        Action::Plan(PlanSpec {
            provisioner,
            origin,
            destroy,
        }),
    )) = loaded.stage.action(&loaded.spec)
    else {
        bail!("no plan is in progress");
    };
    // A plan that no apply follows has no rename before it, so it is made against the state of the old name.
    let provisioner = match loaded.stage.preview || loaded.spec.apply_of(&step.step).is_none() {
        true => {
            let spec = control.spec(&step.run).await?;
            control
                .provisioner(spec.renames.get(provisioner).unwrap_or(provisioner))
                .await?
        }
        false => control.provisioner(provisioner).await?,
    };
    // Of two pull requests that are applied at once, the second must not keep the lock from the first one's rollback.
    if !loaded.stage.preview && loaded.spec.apply_of(&step.step).is_some() {
        provisioner.check_pull_request(&*control.spec(&step.run).await?)?;
    }
    if let Some(recheck) = loaded.stage.current().and_then(Step::recheck) {
        return rechecks::job(control, &step, &provisioner, origin, recheck).await;
    }
    let Origin::Inputs(inputs) = origin else {
        // Surgery needs only the way to the state, and a revision has that even if its root module is gone.
        let number = provisioner
            .live
            .or(provisioner.latest.as_ref().map(|(number, _)| *number))
            .unwrap_or_default();
        let revision = control.revision(&provisioner.id, Some(number)).await?;
        let base =
            plans::open_revision(control, &revision.context("the revision is missing")?).await?;
        return plans::job(
            control,
            step,
            rollback::replan(&base, &[], false, None),
            Some(base.revision.source),
        )
        .await;
    };
    let mut job_spec = plans::job_spec(control, &step, &provisioner, inputs, *destroy).await?;
    job_spec.earlier_states = control.earlier_states(&step.run, &provisioner).await?;
    // Only the runner can tell whether the configuration has a backend of its own, and it cannot write.
    if !provisioner.home.is_some_and(|home| home.managed) {
        control
            .ensure_state(&layout::state(&provisioner.id, &inputs.workspace))
            .await?;
    }
    // Its job tries to read this. S3 denies a key that is missing too, which would prove nothing.
    if let Some(test) = Selftest::of(provisioner.id.as_str()) {
        control
            .ensure_state(&layout::state_key(test.other_than(&provisioner.id)))
            .await?;
    }
    plans::job(control, step, job_spec, None).await
}
