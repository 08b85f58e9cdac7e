//! Writes an apply job, for a plan that has passed its gate.

use anyhow::{Context, Result};
use plangate_base::{Code, StepId, sealed::Scope};
use plangate_fleet::{
    commands::surgery::FIRST_PLAN,
    provisioner::{Home, Leaving, Provisioner},
};
use plangate_run::{
    machine::event::Setback,
    records::{
        directive::{MachineState, Task},
        job::Job,
    },
    steps::{Planned, apply::authorize},
};
use plangate_spec::{
    StepSpec,
    job::{Grant, Purpose},
    report::Artefact,
    surgery::Surgery,
};

use crate::{
    control::{Control, transaction::Transaction},
    runs::{launch::Prepared, stages::Loaded},
};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    let mut held = None;
    let prepare = async |loaded: &Loaded| {
        let prepared = prepare(control, loaded).await?;
        if matches!(prepared, Prepared::SetBack(Setback::Held(_))) {
            held = loaded
                .stage
                .current()
                .and_then(|step| step.provisioner.clone());
        }
        Ok(prepared)
    };
    control.launch(&task, MachineState::Apply, prepare).await?;
    // A release may have come before the wait was on record.
    if let Some(id) = held
        && control.provisioner(&id).await?.hold.is_none()
    {
        control.resume(&id).await?;
    }
    Ok(())
}

/// From the moment that a move may have written one state until it has written both, the first may not be planned.
async fn note_move(control: &Control, Loaded { run, spec, .. }: &Loaded) -> Result<()> {
    let first = spec.step(&StepId::derived(FIRST_PLAN, ""));
    if let Some((id, surgery @ Surgery::Move { into: Some(_), .. })) =
        first.and_then(|step| step.action.provisioner().zip(step.surgery.as_ref()))
    {
        let leaving = Leaving {
            run: run.id.clone(),
            surgery: surgery.clone(),
        };
        control
            .change(Provisioner::new(id.clone()), |record, _| {
                Ok(record.leaving.replace(leaving.clone()))
            })
            .await?;
    }
    Ok(())
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Prepared> {
    let Loaded { run, stage, spec } = loaded;
    let (step, action) = stage.action(spec).context("no apply is in progress")?;
    let (plan, Planned { facts, .. }) = authorize(&stage.steps, spec, &step.step)?;
    let planned = plan.job().context("the plan step had no job")?;
    let id = action.provisioner().context("the step applies nothing")?;
    let (provisioner, refusal) = control.check_apply(loaded, &step, id).await?;
    match refusal {
        Some(hold)
            if hold.code == Code::Held
                && provisioner
                    .hold_against(&*control.spec(&run.id).await?)
                    .is_some() =>
        {
            return Ok(Prepared::SetBack(Setback::Held(hold.message)));
        }
        Some(failure) => return Err(failure.into()),
        None => {}
    }
    if !stage.current().is_some_and(|step| step.undoes) {
        provisioner.check_newest(run, facts.commit.as_ref())?;
    }
    if let Some(setback) = control.setback(loaded, plan, &provisioner).await? {
        return Ok(Prepared::SetBack(setback));
    }
    if let Some(location) = facts.state_location {
        control.claim_state(&provisioner.id, location).await?;
    }
    note_move(control, loaded).await?;
    if run.intent.is_before_merge() {
        let hold = |record: &mut Provisioner, _: &mut Transaction<'_>| {
            record.hold_for(run, control.now());
            Ok(())
        };
        control.change(provisioner, hold).await?;
    }
    // So that the state can be had from the moment that it may be written, however long its revision takes to record.
    if let Some((id, inputs)) = spec.step(&plan.id).and_then(StepSpec::planned) {
        let home = Home {
            workspace: inputs.workspace.clone(),
            managed: facts.managed_state,
        };
        let give_home = |provisioner: &mut Provisioner, _: &mut Transaction<'_>| {
            Ok(provisioner.home.get_or_insert_with(|| home.clone()).managed)
        };
        control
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
    let job = Job {
        placement: planned.placement.for_apply(facts.slow.clone()),
        ..Job::new(Purpose::Apply, grant)
    };
    Ok(job.into())
}
