//! Chooses the revision to plan, for a rollback or a destroy, and writes that plan's job.

use anyhow::{Context, Result, bail};
use plangate_base::{Code, Failure};
use plangate_run::{
    job::Job,
    provisioner::Revision,
    rollback::{self, Opened},
    stage::{MachineState, Task},
};
use plangate_spec::{Action, Origin, PlanSpec, job::PlanJobSpec};
use plangate_store::schema::Collection;

use crate::services::{control::Control, plans, stages::Loaded};

pub async fn handle(control: &Control, task: Task) -> Result<()> {
    control.launch(&task, MachineState::Rollback, async |loaded| prepare(control, loaded).await).await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((step, Action::Plan(PlanSpec { provisioner: id, origin, destroy }))) =
        loaded.stage.action(&loaded.spec)
    else {
        bail!("no rollback is in progress");
    };
    let (provisioner, history) = tokio::try_join!(
        control.provisioner(id),
        control.records.all::<Revision>(Collection::revisions(id))
    )?;
    let target = rollback::target(origin, &provisioner, &history, &step.run)?;
    // A destroy among the `on_failure` steps is held to what this run did, whichever revision it plans.
    let undoes = loaded.stage.current().is_some_and(|step| step.undoes && step.on_failure);
    let within_run = (undoes || matches!(origin, Origin::BeforeRun | Origin::Inputs(_))).then_some(&step.run);
    let first_own = history
        .iter()
        .find(|revision| Some(revision.run()) == within_run)
        .map_or(0, |revision| revision.number);
    let since = target.map_or(first_own, |target| target + 1);
    let since = if undoes { since.min(first_own) } else { since };
    let mut later = Vec::new();
    // A revision that changed nothing has nothing to undo.
    for revision in history.iter().filter(|revision| revision.changed && revision.number >= since) {
        later.push(open(control, revision).await?);
    }
    let guard = (undoes || !matches!(origin, Origin::Latest | Origin::Live(_)))
        .then(|| rollback::guard(&later, within_run));
    later.retain(|opened| Some(opened.revision.number) > target);

    if let Origin::Inputs(inputs) = origin {
        let job_spec = plans::job_spec(control, &step, &provisioner, inputs, *destroy).await?;
        return plans::job(control, step, PlanJobSpec { guard, ..job_spec }, None).await;
    }
    let Some(target) = target else {
        // With nothing before this run, undoing it is destroying what it made.
        let (first, last) = later.first().zip(later.last()).context("the run has no revision")?;
        if !first.planned_changes.state_was_empty {
            let message =
                format!("`{id}` held resources before this run, but has no revision that describes them");
            let hint = format!(
                "mend it with a new run; `plangate adopt {id}` records a revision once a plan has no changes"
            );
            return Err(Failure::new(Code::NoRevision, message, hint).into());
        }
        return plans::job(
            control,
            step,
            rollback::replan(last, &later, true, guard),
            Some(last.revision.source.clone()),
        )
        .await;
    };
    let base = open(
        control,
        history.iter().find(|revision| revision.number == target).context("the revision is missing")?,
    )
    .await?;
    let drift_purpose = if let Origin::Live(drift_purpose) = origin { Some(*drift_purpose) } else { None };
    let job_spec = PlanJobSpec { drift_purpose, ..rollback::replan(&base, &later, *destroy, guard) };
    plans::job(control, step, job_spec, Some(base.revision.source.clone())).await
}

async fn open(control: &Control, revision: &Revision) -> Result<Opened> {
    let (job_spec, planned_changes) =
        tokio::try_join!(control.open(&revision.job_spec), control.open(&revision.planned_changes))?;
    Ok(Opened { revision: revision.clone(), job_spec, planned_changes })
}
