//! A run as the API and comments show it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{
    ApprovalView, LiveView, PlanView, QueuedView, RestoredView, RunKind, RunView, UnrecordedView,
};
use plangate_base::{ProvisionerId, RunId, StageKey};
use plangate_pipeline::project::Right;
use plangate_plan::changes::Unrecorded;
use plangate_run::{
    machine::stage::Stage,
    records::{
        queue::{Queue, Resource},
        run::Run,
        status::{Phase, Status},
    },
    steps::Step,
};
use plangate_spec::{Kind, RunSpec, layout, report::Artefact};
use plangate_store::{Stored, schema::Key};

use crate::{access::caller::Caller, control::Control, provisioners::outputs::AT_ONCE};

pub async fn view(control: &Control, id: &RunId) -> Result<RunView> {
    let run = control.run(id).await?.into_inner();
    let spec = control.spec(id).await?;
    let stages = control.stages.all(id, &spec).await?;
    view_of(control, run, &spec, &stages).await
}

/// With what the caller may do, what the run waits behind, and what is live after its rollback.
pub async fn view_for(caller: &Caller, id: &RunId) -> Result<RunView> {
    let (control, run) = (caller.control, caller.run(id, Right::View).await?);
    let spec = control.spec(id).await?;
    let stages = control.stages.all(id, &spec).await?;
    let mut view = view_of(control, run.clone(), &spec, &stages).await?;
    view.may_start = caller.over(&run, Right::Start).is_ok();
    for shown in view.approvals.iter_mut().filter(|shown| shown.waiting) {
        let stage = stages.iter().find(|stage| stage.key.stage == shown.stage);
        shown.refusals = stage
            .zip(spec.stage(&shown.stage))
            .and_then(|(stage, written)| {
                let (step, asked) = stage.awaited(written)?;
                Some(caller.refusals(&run, stage.step(step)?.approval()?, asked))
            });
    }
    note_holds(caller, &mut view).await?;
    let waiting: Vec<_> = stages
        .iter()
        .filter(|stage| stage.phase() == Phase::Queued)
        .map(|stage| queued(control, stage))
        .collect();
    view.queued = stream::iter(waiting).buffered(AT_ONCE).try_concat().await?;
    let is_rollback = view.line.kind == RunKind::Rollback && view.line.status.has_ended();
    if is_rollback
        || matches!(
            view.line.status,
            Status::RolledBack | Status::RollbackFailed
        )
    {
        let changed: BTreeSet<ProvisionerId> = stages
            .iter()
            .flat_map(|stage| stage.report().applied)
            .collect();
        let reads: Vec<_> = changed.into_iter().map(|id| live(control, id)).collect();
        view.live = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
    }
    Ok(view)
}

/// Says at each approval whose apply is still to come what would keep that from going ahead.
pub async fn note_holds(caller: &Caller, view: &mut RunView) -> Result<()> {
    let control = caller.control;
    let spec = control.spec(&view.line.id).await?;
    let is_open = |approval: &&mut ApprovalView| {
        let mut steps = view
            .steps
            .iter()
            .filter(|step| step.stage == approval.stage);
        steps.any(|step| {
            let written = spec
                .stage(&step.stage)
                .and_then(|stage| stage.step(&step.id));
            // A run may always undo what it has done.
            let is_own_undo = written.is_some_and(|step| step.undoes && step.on_failure);
            matches!(step.kind, Kind::Apply | Kind::Destroy)
                && !step.status.has_ended()
                && !is_own_undo
        })
    };
    let open: Vec<&mut ApprovalView> = view.approvals.iter_mut().filter(is_open).collect();
    let ids = open
        .iter()
        .flat_map(|approval| approval.provisioners.clone());
    let records = control.stored_provisioners(ids.collect()).await?;
    for approval in open {
        for id in &approval.provisioners {
            let record = &records[id];
            if let Some(hold) = record.hold_against(&spec) {
                let words = format!("{id} is held by {}: {}", hold.by, hold.comment);
                approval.holds.push(words);
            } else if let Err(failure) = record.check_open(caller.project(), &spec, control.now()) {
                approval.obstacles.push(failure.message);
            }
        }
    }
    Ok(())
}

async fn queued(control: &Control, stage: &Stage) -> Result<Vec<QueuedView>> {
    let mut found = Vec::new();
    for resource in stage.resources() {
        let Resource::Provisioner(provisioner) = resource.clone() else {
            continue;
        };
        let queue = control.records.get_or(Queue::new(resource)).await?;
        let ahead: Vec<&StageKey> = queue.ahead_of(&stage.key).collect();
        found.extend(ahead.first().map(|holder| QueuedView {
            stage: stage.key.stage.clone(),
            provisioner,
            holder: holder.run.clone(),
            ahead: ahead.len(),
        }));
    }
    Ok(found)
}

async fn live(control: &Control, id: ProvisionerId) -> Result<LiveView> {
    let record = control.provisioner(&id).await?;
    let revision = control.revision(&id, record.live).await?;
    let restored = revision.as_ref().and_then(|revision| revision.restores);
    let restored = control.revision(&id, restored).await?;
    Ok(LiveView {
        provisioner: id,
        revision: record.live,
        run: revision.map(|revision| revision.run().clone()),
        is_half_applied: record.history.open_half_apply().is_some(),
        commit: record.commit,
        restores: restored.map(|earlier| RestoredView {
            number: earlier.number,
            run: earlier.run().clone(),
            at: earlier.at,
        }),
    })
}

async fn view_of(control: &Control, run: Run, spec: &RunSpec, stages: &[Stage]) -> Result<RunView> {
    let mut view = RunView::new(run, spec, stages);
    for stage in stages {
        for step in &stage.steps {
            let Some((_, digest)) = step
                .applied()
                .and_then(|applied| applied.unrecorded.as_ref())
            else {
                continue;
            };
            let resources: Vec<Unrecorded> = control
                .objects
                .get_document(&layout::unrecorded(&stage.key.step(&step.id), digest))
                .await?;
            view.unrecorded
                .extend(resources.into_iter().map(|resource| UnrecordedView {
                    provisioner: step.provisioner.clone(),
                    resource,
                }));
        }
    }
    Ok(view)
}

impl Control {
    /// The run, if it exists and has not ended.
    pub async fn under_way(&self, id: &RunId) -> Result<Option<Run>> {
        let run = self.records.get::<Run>(Key::run(id)).await?;
        Ok(run
            .map(Stored::into_inner)
            .filter(|run| run.ended_at.is_none()))
    }
}

/// With each plan's summary.
pub async fn full_view(control: &Control, id: &RunId) -> Result<RunView> {
    let run = control.run(id).await?.into_inner();
    let spec = control.spec(id).await?;
    let stages = control.stages.all(id, &spec).await?;
    let mut view = view_of(control, run, &spec, &stages).await?;
    let read = async |plan: &mut PlanView| {
        let stage = stages
            .iter()
            .find(|stage| stage.key.stage == plan.stage)
            .context("the stage is gone")?;
        let planned = stage
            .step(&plan.step)
            .and_then(Step::planned)
            .context("the plan is gone")?;
        let key = layout::artefact(&stage.key.step(&plan.step), Artefact::Summary);
        plan.summary = Some(control.objects.get_checked(&key, &planned.summary).await?);
        anyhow::Ok(())
    };
    let reads: Vec<_> = view
        .plans
        .iter_mut()
        .filter(|plan| !plan.counts_only)
        .map(read)
        .collect();
    stream::iter(reads)
        .buffer_unordered(AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(view)
}
