//! Records an apply, whether it succeeded or not: its revision, its outputs, and the message that takes them outward.

use anyhow::{Context, Result};
use plangate_base::{
    StepKey,
    sealed::{DataKey, Sealed},
};
use plangate_expression::{ALL_OUTPUTS, Outputs};
use plangate_fleet::{
    contents::Contents,
    provisioner::{
        Provisioner,
        revision::{Finished, Revision},
    },
};
use plangate_plan::changes::PlannedChanges;
use plangate_run::{
    machine::event::TaskResult,
    records::{intent::Intent, job::Job, outbox::Message, publication},
    steps::{Step, apply::Applied},
};
use plangate_spec::{
    StepSpec,
    job::PlanJobSpec,
    layout,
    report::{Artefact, StateAfter},
    surgery::Surgery,
};
use plangate_store::schema::Key;

use super::{artefact, failed};
use crate::{
    control::{Control, errors::refusal, transaction::Transaction},
    runs::stages::Loaded,
};

pub async fn record(
    control: &Control,
    Loaded { run, stage, spec }: &Loaded,
    step: &Step,
) -> Result<TaskResult> {
    let (key, action) = stage.action(spec).context("no step is in progress")?;
    let (id, plan_id) = action.applies().context("no apply is in progress")?;
    let plan = stage.step(plan_id).context("the plan step is missing")?;
    let (job, planned) = plan
        .job()
        .zip(plan.planned())
        .context("the plan step made no plan")?;
    let data_key = control.keys.unwrap(&job.grant.key).await?;
    let sealed_spec = job.grant.job_spec.with(data_key.clone());
    let sealed_changes = artefact(job, Artefact::PlannedChanges)?.with(data_key.clone());
    let (job_spec, mut changes) = tokio::try_join!(
        control.objects.get_sealed::<PlanJobSpec>(&sealed_spec),
        control
            .objects
            .get_sealed::<PlannedChanges>(&sealed_changes)
    )?;

    let ((mut applied, outputs), state_after) = tokio::try_join!(
        outcome(control, &key, step, job, &job_spec, &mut changes),
        state_after(control, step.job().unwrap_or(job))
    )?;
    if let Some(after) = &state_after {
        changes.evidence.state = Some(after.fingerprint);
        changes.evidence.came_back.extend(&after.came_back);
    }
    // A plan with no changes has had no apply job to claim its state. It has harmed nobody, so a refusal is for its next plan.
    if let Some(location) = planned
        .facts
        .state_location
        .filter(|_| step.job().is_none())
    {
        _ = refusal(control.claim_state(id, location).await)?;
    }
    let whole = control.spec(&run.id).await?;
    let apply = Finished {
        written: whole
            .provisioners
            .get(id)
            .and_then(|settings| settings.written),
        reads: spec
            .step(plan_id)
            .and_then(StepSpec::planned)
            .map(|(_, inputs)| inputs.reads()),
        step: key.clone(),
        run,
        // An apply does not begin if an output that its plan has read has changed since.
        outputs_read_at: if planned.facts.has_changes {
            step.started_at()
        } else {
            plan.started_at()
        },
        undoes: step.undoes,
        is_tested_afterwards: !step.undoes && whole.has_steps_after(spec),
        facts: &planned.facts,
        job_spec: &job_spec,
        changes: &changes,
        gates: whole.gates_before(spec, plan_id),
        plan_took: plan.report().and_then(|report| report.took),
        apply_took: step.report().and_then(|report| report.took),
        complete: step.is_complete(),
        unsaved_state: failed::unsaved_state(control, &key, id, step).await?,
    };

    // If an earlier try recorded it, what the outputs were before is no longer known.
    applied.changed_outputs = vec![ALL_OUTPUTS.to_owned()];
    let mut transaction = control.transaction();
    let (provisioner, message) = loop {
        let (mut provisioner, mut contents) = tokio::try_join!(
            control.records.get_or(Provisioner::new(id.clone())),
            control.records.get_or(Contents::new(id.clone()))
        )?;
        if provisioner.has_recorded(&key) {
            break (provisioner, None);
        }
        // A plan with no changes has had no apply job to do this.
        provisioner.hold_for(run, control.now());
        let revision = revise(
            control,
            &mut transaction,
            &provisioner,
            &apply,
            job,
            &data_key,
        )
        .await?;
        provisioner.record(&apply, revision.as_ref(), control.now());

        provisioner.restart_lifetime(
            &run.intent,
            planned.facts.destroy,
            apply.complete,
            control.now(),
        );

        take_contents(control, &mut contents, &apply, state_after.as_ref()).await?;
        transaction.save(&mut contents)?;

        let mut message = None;
        if let Some(outputs) = &outputs {
            let (changed, owed) = publish(control, &mut provisioner, &apply, outputs).await?;
            applied.changed_outputs = changed;
            message = Some(owed);
        }
        transaction.send(message.clone());
        transaction.save(&mut provisioner)?;
        if transaction.commit().await? {
            break (provisioner, message);
        }
    };
    let note = match &message {
        Some(message) if message.is_taken => control.deliver_at_once(message).await,
        _ => None,
    };
    // Once all is destroyed there is nothing for a dependent to take up.
    applied
        .changed_outputs
        .retain(|_| apply.complete && !planned.facts.destroy && !apply.only_edits_state());
    applied.is_untested = apply.complete && provisioner.untested_by.as_ref() == Some(&run.id);
    applied.revision = provisioner.latest.as_ref().map(|(number, _)| *number);
    applied.outputs = outputs.and(provisioner.outputs.clone());
    Ok(TaskResult::ApplyRecorded {
        applied: Box::new(applied),
        note,
    })
}

async fn take_contents(
    control: &Control,
    contents: &mut Contents,
    apply: &Finished<'_>,
    after: Option<&StateAfter>,
) -> Result<()> {
    if apply.complete && apply.facts.destroy {
        *contents = Contents::new(contents.provisioner.clone());
    } else if apply.complete && !apply.only_edits_state() {
        contents.take_revision(&apply.job_spec.tools.release(), apply.changes);
    }
    if let Some(StateAfter { objects, .. }) = after {
        let key = control
            .keep_objects(&contents.provisioner, objects, contents.objects.as_ref())
            .await?;
        contents.take_objects(objects, key);
    }
    Ok(())
}

/// `None` if the job could not read the state.
async fn state_after(control: &Control, job: &Job) -> Result<Option<StateAfter>> {
    match job.artefact(Artefact::StateAfter) {
        Some(sealed) => control.open(&sealed).await.map(Some),
        None => Ok(None),
    }
}

/// What the apply step did, and the outputs if it has new ones. `plan_job` made its plan.
async fn outcome(
    control: &Control,
    key: &StepKey,
    step: &Step,
    plan_job: &Job,
    job_spec: &PlanJobSpec,
    changes: &mut PlannedChanges,
) -> Result<(Applied, Option<Outputs>)> {
    if job_spec
        .surgery
        .as_ref()
        .is_some_and(Surgery::edits_the_file)
    {
        // The outputs are as they were, and nothing was to be created.
        return Ok((Applied::default(), None));
    }
    if !step.is_complete() {
        return Ok((
            failed::account_for(control, key, step, changes).await?,
            None,
        ));
    }
    // A plan with no changes needs no apply job, and has the outputs itself.
    let sealed = artefact(step.job().unwrap_or(plan_job), Artefact::Outputs)?;
    Ok((Applied::default(), Some(control.open(&sealed).await?)))
}

/// Gives the provisioner its outputs. Returns the names of those that changed, and the message that takes them outward.
async fn publish(
    control: &Control,
    provisioner: &mut Provisioner,
    apply: &Finished<'_>,
    outputs: &Outputs,
) -> Result<(Vec<String>, Message)> {
    let before = match &provisioner.outputs {
        Some(sealed) => control.open(sealed).await?,
        None => Outputs::new(),
    };
    let sealed = control
        .seal_outputs(&apply.step, Some(&provisioner.id), outputs)
        .await?;
    let owed = provisioner.publish(outputs, sealed, &apply.run.pipeline, control.now());
    let message = match publication::is_quick_to_deliver(&before, outputs) {
        true => owed.taken(control.now()),
        false => owed,
    };
    Ok((publication::changed(&before, outputs), message))
}

/// The apply's revision, unless the live one stands for it. It adds the writes to the history. `job` made the plan.
async fn revise(
    control: &Control,
    transaction: &mut Transaction<'_>,
    provisioner: &Provisioner,
    apply: &Finished<'_>,
    job: &Job,
    data_key: &DataKey,
) -> Result<Option<Revision>> {
    let (id, facts, number) = (&provisioner.id, apply.facts, provisioner.next_revision());
    let read = async |number: Option<u32>| match number.filter(|_| !facts.has_changes) {
        Some(number) => {
            control
                .records
                .get::<Revision>(Key::revision(id, number))
                .await
        }
        None => Ok(None),
    };
    let live = read(provisioner.live.filter(|live| live + 1 == number)).await?;
    if apply.only_edits_state()
        || live
            .as_ref()
            .is_some_and(|live| live.stands_for(apply.content()))
    {
        return Ok(None);
    }
    let folder = layout::revision(id, number);
    let source = artefact(job, Artefact::Source)?;
    let stem = format!("{folder}{}", Artefact::PlannedChanges);
    let (job_spec, source, planned_changes) = tokio::try_join!(
        keep(control, &folder, &job.grant.job_spec),
        keep(control, &folder, &source),
        control.seal(&stem, data_key, job.grant.key.clone(), apply.changes)
    )?;
    let revision = Revision {
        provisioner: id.clone(),
        number,
        step: apply.step.clone(),
        at: control.now(),
        commit: facts.commit.clone(),
        complete: apply.complete,
        changed: facts.has_changes,
        destroyed: facts.destroy,
        remedy: matches!(apply.run.intent, Intent::RemedyDrift { .. }),
        restores: apply.job_spec.restores,
        previous: provisioner.live,
        job_spec,
        source,
        planned_changes,
        content: Some(apply.content()),
    };
    transaction.insert(revision.clone())?;
    // A pull request that is closed goes back to the revision before it, however idle that was.
    if let Some(mut live) = live.filter(|_| provisioner.held_by.is_none())
        && let Some(spare) = read(live.previous)
            .await?
            .filter(|older| older.is_spare(&live, &revision))
    {
        live.previous = spare.previous;
        transaction.delete(&spare);
        transaction.save(&mut live)?;
    }
    Ok(Some(revision))
}

/// Copies a sealed object to where nothing expires, and no job can write.
async fn keep(control: &Control, folder: &str, sealed: &Sealed) -> Result<Sealed> {
    let object = format!(
        "{folder}{}",
        sealed.object.rsplit('/').next().unwrap_or_default()
    );
    control.objects.copy(&sealed.object, &object).await?;
    Ok(Sealed {
        object,
        ..sealed.clone()
    })
}
