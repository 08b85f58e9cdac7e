//! Chooses the revision to plan, for a rollback, a destroy, drift or a preview downstream, and writes that plan's job.

use anyhow::{Context, Result, bail};
use plangate_base::{Code, Failure, Time};
use plangate_fleet::{
    commands::rollback::{self, Undoing},
    provisioner::revision::Revision,
};
use plangate_run::records::{
    directive::{MachineState, Task},
    drift::SCHEDULE,
    job::Job,
};
use plangate_spec::{Action, Origin, PlanSpec, drift::DriftContext, job::PlanJobSpec};
use plangate_store::schema::{Collection, Key};

use crate::{
    control::Control,
    runs::{plans, stages::Loaded},
};

pub async fn handle(control: &Control, mut task: Task) -> Result<()> {
    // A drift check's execution comes straight here, with no directive yet.
    if task.turn == 0 {
        task.turn = control.ask_what_is_next(task.clone()).await?.turn;
    }
    control
        .launch(&task, MachineState::Rollback, async |loaded| {
            prepare(control, loaded).await
        })
        .await
}

async fn prepare(control: &Control, loaded: &Loaded) -> Result<Job> {
    let Some((
        step,
        Action::Plan(PlanSpec {
            provisioner: id,
            origin,
            destroy,
        }),
    )) = loaded.stage.action(&loaded.spec)
    else {
        bail!("no rollback is in progress");
    };
    let provisioner = control.provisioner(id).await?;
    // Drift has nothing to do with what came before the live revision.
    let first = provisioner
        .live
        .filter(|_| matches!(origin, Origin::Live(_) | Origin::Downstream(_)))
        .unwrap_or(1);
    let history: Vec<Revision> = control
        .records
        .all_after(Collection::revisions(id), Key::revision(id, first - 1))
        .await?;
    let on_failure = loaded
        .stage
        .current()
        .is_some_and(|step| step.undoes && step.on_failure);
    let undone_run = match origin {
        Origin::BeforeOtherRun(other) => other,
        _ => &step.run,
    };
    let Undoing {
        target,
        since,
        within_run,
        is_guarded,
    } = rollback::choose(origin, on_failure, &provisioner, &history, undone_run)?;
    let mut later = Vec::new();
    // A revision that changed nothing has nothing to undo.
    for revision in history
        .iter()
        .filter(|revision| revision.changed && revision.number >= since)
    {
        later.push(plans::open_revision(control, revision).await?);
    }
    let guard = is_guarded.then(|| rollback::guard(&later, within_run.then_some(undone_run)));
    later.retain(|opened| Some(opened.revision.number) > target);

    if let Origin::Inputs(inputs) = origin {
        let job_spec = plans::job_spec(control, &step, &provisioner, inputs, *destroy).await?;
        return plans::job(control, step, PlanJobSpec { guard, ..job_spec }, None).await;
    }
    let Some(target) = target else {
        // With nothing before this run, undoing it is destroying what it made.
        let (first, last) = later
            .first()
            .zip(later.last())
            .context("the run has no revision")?;
        if !first.planned_changes.state_was_empty {
            let message = format!(
                "`{id}` held resources before this run, but has no revision that describes them"
            );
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
    let revision = history.iter().find(|revision| revision.number == target);
    let revision = revision.context("the revision is missing")?;
    let downstream = match origin {
        Origin::Downstream(reader) => Some((
            reader,
            control
                .affected(&step.run, reader, &provisioner, revision)
                .await?,
        )),
        _ => None,
    };
    let base = plans::open_revision(control, revision).await?;
    let mut job_spec = rollback::replan(&base, &later, *destroy, guard);
    if loaded.stage.current().is_some_and(|step| step.undoes) {
        job_spec.restores = Some(target);
    }
    if let Some((reader, affected)) = downstream {
        control.rebind(&affected, reader, &mut job_spec).await?;
    }
    if let Origin::Live(purpose) = origin {
        let was_targeted = !control
            .run(base.revision.run())
            .await?
            .intent
            .options()
            .targets
            .is_empty();
        job_spec = rollback::for_drift(job_spec, *purpose, target, was_targeted);
        job_spec.evidence = base.planned_changes.evidence();
        job_spec.drift_context = Some(DriftContext {
            ignored: provisioner.ignored(control.now()),
            since: (provisioner.last_known_clean().into_iter()).fold(base.revision.at, Time::max),
            is_automatic: loaded.run.starter == SCHEDULE,
            checks_at_once: control.settings.slots.checks.try_into()?,
        });
    }
    plans::job(control, step, job_spec, Some(base.revision.source.clone())).await
}
