//! `rename` and `forget`: shows what an identifier holds and, past the gate, hands it on or lets it go.

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, ProvisionerId, StepKey};
use plangate_expression::Outputs;
use plangate_fleet::{
    contents::Contents,
    provisioner::{Home, Provisioner, revision::Revision},
};
use plangate_plan::{checks, state::StateFile};
use plangate_run::{
    records::outbox::Message,
    steps::{apply::authorize, state::StateResult},
};
use plangate_spec::{layout, report::PlanFacts, surgery::IdentifierChange};
use plangate_store::schema::{Collection, Key, Record};

use crate::{
    control::{Control, errors::refusal, transaction::Transaction},
    provisioners::comparisons,
    runs::stages::Loaded,
};

fn parts(change: &IdentifierChange) -> (&ProvisionerId, Option<&ProvisionerId>) {
    match change {
        IdentifierChange::Rename { from, to } => (from, Some(to)),
        IdentifierChange::Forget(id) => (id, None),
    }
}

/// Its managed state, which is empty if it has none.
async fn state_of(control: &Control, provisioner: &Provisioner) -> Result<Vec<u8>> {
    match provisioner.managed_state() {
        Ok(key) => control.objects.get(&key).await,
        Err(_) => Ok(Vec::new()),
    }
}

fn digest(provisioner: &Provisioner, state: &[u8]) -> Digest {
    Digest::of([provisioner.fingerprint().0, Digest::of(state).0].concat())
}

/// `id` is the one of the change's identifiers that this step is for.
pub async fn compare(
    control: &Control,
    step: &StepKey,
    id: &ProvisionerId,
    change: &IdentifierChange,
) -> Result<StateResult> {
    let (from, to) = parts(change);
    let old = control.provisioner(from).await?;
    if let Some(to) = to {
        old.check_plan(None)?;
        control.provisioner(to).await?.check_vacant()?;
        if old.unsaved_state.is_some() {
            let hint = format!("push it, or run `plangate state dismiss {from}`");
            return Err(Failure::new(
                Code::InvalidState,
                format!("`{from}` has a state that its backend refused"),
                hint,
            )
            .into());
        }
    }
    let bytes = state_of(control, &old).await?;
    let (state, nothing) = (StateFile::parse(&bytes).ok(), StateFile::default());
    let held = state.as_ref().unwrap_or(&nothing);
    let summary = if id == from {
        held.compare(&nothing)
    } else {
        nothing.compare(held)
    };

    let mut facts = PlanFacts {
        has_changes: true,
        managed_state: !bytes.is_empty(),
        ..PlanFacts::default()
    };
    if to.is_none() {
        facts.findings =
            checks::abridge(control.configured().await?.project.checks.of_plan(&summary));
        facts.hazards = comparisons::orphans(&summary);
        facts.hazards.extend(state.is_none().then(|| {
            "its state cannot be read, so what would be orphaned is not known".to_owned()
        }));
    }
    comparisons::show(control, step, &summary, facts, digest(&old, &bytes)).await
}

/// It is called again until it has got through. Both records change in one commit, after all is copied and before anything is removed.
pub async fn write(
    control: &Control,
    loaded: &Loaded,
    step: &StepKey,
    change: &IdentifierChange,
) -> Result<StateResult> {
    let (from, _) = parts(change);
    let old = control.provisioner(from).await?;
    if !old.has_recorded(step) {
        let outcome = hand_over(control, loaded, step, change, &old).await;
        // Another try of this step may have got through meanwhile, and taken away what this one was reading.
        if !control.provisioner(from).await?.has_recorded(step) {
            outcome?;
        }
    }
    erase_state(control, from).await?;
    Ok(StateResult::default())
}

async fn hand_over(
    control: &Control,
    loaded: &Loaded,
    step: &StepKey,
    change: &IdentifierChange,
    old: &Provisioner,
) -> Result<()> {
    let (plan, _) = authorize(&loaded.stage.steps, &loaded.spec, &step.step)?;
    let (from, to) = parts(change);
    let revisions: Vec<Revision> = control.records.all(Collection::revisions(from)).await?;
    let checked = refusal(check(control, loaded, step, change, old).await)?;
    if let Some(to) = to {
        // A copy of the same may be what another try is about to commit, so it is only written over.
        let copied = control.provisioner(to).await?.receiving;
        if copied.is_some_and(|copied| copied != *from || checked.is_err()) {
            drop_copy(control, to).await?;
        }
    }
    let bytes = checked?;
    if let Some(to) = to {
        copy(control, old, bytes, &revisions, to).await?;
    }
    commit(
        control,
        loaded,
        [step, &step.stage().step(&plan.id)],
        old,
        to,
    )
    .await
}

/// Returns the state, if the change may still be made.
async fn check(
    control: &Control,
    loaded: &Loaded,
    step: &StepKey,
    change: &IdentifierChange,
    old: &Provisioner,
) -> Result<Vec<u8>> {
    let (plan, planned) = authorize(&loaded.stage.steps, &loaded.spec, &step.step)?;
    let (from, to) = parts(change);
    for id in [from].into_iter().chain(to) {
        control.check_state_change(loaded, step, plan, id).await?;
    }
    let bytes = state_of(control, old).await?;
    if digest(old, &bytes) != planned.digest {
        return Err(Failure::new(
            Code::StalePlan,
            "the state has changed since it was shown, so nothing was done",
            "`plangate retry` shows it again",
        )
        .into());
    }
    Ok(bytes)
}

/// The new name's record says first that it has a copy, so that nothing is ever planned against that.
async fn copy(
    control: &Control,
    old: &Provisioner,
    state: Vec<u8>,
    revisions: &[Revision],
    to: &ProvisionerId,
) -> Result<()> {
    let receive = |record: &mut Provisioner, _: &mut Transaction<'_>| {
        record.check_vacant()?;
        record.receiving = Some(old.id.clone());
        record.is_gone |= record.owner.is_none();
        Ok(())
    };
    control
        .change(Provisioner::new(to.clone()), receive)
        .await?;
    if let Some(Home {
        workspace,
        managed: true,
    }) = &old.home
    {
        control
            .objects
            .put(&layout::state(to, workspace), state)
            .await?;
    }
    for revision in revisions {
        let copy = Revision {
            provisioner: to.clone(),
            ..revision.clone()
        };
        control
            .write(|transaction| transaction.overwrite(&copy))
            .await?;
    }
    Ok(())
}

/// Removes what an earlier try has copied.
async fn drop_copy(control: &Control, id: &ProvisionerId) -> Result<()> {
    erase_state(control, id).await?;
    control
        .update(Key::provisioner(id), |record: &mut Provisioner| {
            record.receiving = None
        })
        .await?;
    Ok(())
}

/// With its revisions. The bucket keeps every earlier version.
async fn erase_state(control: &Control, id: &ProvisionerId) -> Result<()> {
    for revision in control
        .records
        .all::<Revision>(Collection::revisions(id))
        .await?
    {
        control.erase::<Revision>(revision.key()).await?;
    }
    for key in control
        .objects
        .list(&layout::states(id), None, 1000)
        .await?
        .0
    {
        if key.ends_with("/terraform.tfstate") {
            control.objects.put(&key, Vec::new()).await?;
        }
    }
    Ok(())
}

/// The outputs of the two identifiers are sealed under one of `steps` each.
async fn commit(
    control: &Control,
    loaded: &Loaded,
    steps: [&StepKey; 2],
    old: &Provisioner,
    to: Option<&ProvisionerId>,
) -> Result<()> {
    let publish =
        async |record: &mut Provisioner, step: &StepKey, outputs: &Outputs| -> Result<Message> {
            let sealed = control
                .seal_outputs(step, Some(&record.id), outputs)
                .await?;
            Ok(record.publish(outputs, sealed, &loaded.run.pipeline, control.now()))
        };
    let mut transaction = control.transaction();
    loop {
        let mut left = control.records.get_or(old.clone()).await?;
        if left.has_recorded(steps[0]) {
            return Ok(());
        }
        let mut contents = control
            .records
            .get_or(Contents::new(old.id.clone()))
            .await?;
        if let Some(to) = to {
            transaction.overwrite(&Contents::clone(&contents).renamed(to))?;
            let mut new = control.records.get_or(Provisioner::new(to.clone())).await?;
            *new = new.succeeding(&left);
            new.follow_lifetime(&loaded.run.starter, control.now());

            if let Some(sealed) = &old.outputs {
                transaction
                    .send([publish(&mut new, steps[0], &control.open(sealed).await?).await?]);
            }
            transaction.save(&mut new)?;
        }
        *left = Provisioner {
            renamed_to: to.cloned(),
            recorded: Some(steps[0].clone()),
            ..left.forgotten()
        };
        if old.outputs.is_some() {
            // That takes its parameters away.
            transaction.send([publish(&mut left, steps[1], &Outputs::new()).await?]);
            left.outputs = None;
        }
        transaction.save(&mut left)?;
        *contents = Contents::new(old.id.clone());
        transaction.save(&mut contents)?;
        if transaction.commit().await? {
            return Ok(());
        }
    }
}
