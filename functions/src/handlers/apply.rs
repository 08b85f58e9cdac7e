//! Writes an apply job, for a plan that has passed its gate.

use anyhow::{Context, Result};
use plangate_base::sealed::Scope;
use plangate_run::{
    job::Job,
    machine::{MachineState, Task},
    provisioner::{Home, Provisioner},
    steps::{Planned, apply::authorize},
};
use plangate_spec::{
    StepSpec,
    job::{Grant, Purpose},
    report::Artefact,
};

use crate::services::{control::Control, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control
        .launch(&task, MachineState::Apply, async |loaded| {
            prepare(control, loaded).await
        })
        .await
}

async fn prepare(control: &Control, Loaded { stage, spec, .. }: &Loaded) -> Result<Job> {
    let (step, _) = stage.action(spec).context("no apply is in progress")?;
    let (plan, Planned { facts, .. }) = authorize(&stage.steps, spec, &step.step)?;
    let planned = plan.job().context("the plan step had no job")?;
    // So that the state can be had from the moment that it may be written, however long its revision takes to record.
    if let Some((id, inputs)) = spec.step(&plan.id).and_then(StepSpec::planned) {
        let home = Home {
            workspace: inputs.workspace.clone(),
            managed: facts.managed_state,
        };
        let give_home = |provisioner: &mut Provisioner| {
            Ok(provisioner.home.get_or_insert_with(|| home.clone()).managed)
        };
        control
            .records
            .change(Provisioner::new(id.clone()), give_home)
            .await?;
    }
    let (_, key) = control
        .keys
        .generate(Scope {
            step,
            ..planned.grant.key.scope.clone()
        })
        .await?;
    let grant = Grant {
        input: planned.artefact(Artefact::Plan),
        upload: None,
        more_uploads: Default::default(),
        key,
        permissions: planned.grant.apply_permissions.clone(),
        ..planned.grant.clone()
    };
    Ok(Job {
        placement: planned.placement.for_apply(facts.slow.clone()),
        ..Job::new(Purpose::Apply, grant)
    })
}
