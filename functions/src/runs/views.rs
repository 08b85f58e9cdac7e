//! A run as the API and comments show it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{ApprovalView, LiveView, QueuedView, RunKind, RunView, UnrecordedView};
use plangate_base::{ProvisionerId, RunId, StageKey, StepKey};
use plangate_fleet::provisioner::revision::Revision;
use plangate_pipeline::project::Right;
use plangate_plan::changes::Unrecorded;
use plangate_run::{
    machine::stage::Stage,
    records::{
        queue::{Queue, Resource},
        run::Run,
        status::{Phase, Status},
    },
};
use plangate_spec::{Kind, RunSpec, layout, report::Artefact};
use plangate_store::schema::Key;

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
    note_holds(control, &mut view).await?;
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

/// Says at each approval whose apply is still to come which holds that would wait for.
pub async fn note_holds(control: &Control, view: &mut RunView) -> Result<()> {
    let spec = control.spec(&view.line.id).await?;
    let is_open = |approval: &&mut ApprovalView| {
        let mut steps = view
            .steps
            .iter()
            .filter(|step| step.stage == approval.stage);
        steps.any(|step| {
            matches!(step.kind, Kind::Apply | Kind::Destroy) && !step.status.has_ended()
        })
    };
    for approval in view
        .approvals
        .iter_mut()
        .filter(is_open)
        .collect::<Vec<_>>()
    {
        for record in control.provisioners(approval.provisioners.clone()).await? {
            let hold = record.hold_against(&spec);
            approval.holds.extend(
                hold.map(|hold| format!("{} is held by {}: {}", record.id, hold.by, hold.comment)),
            );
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
    let revision = match record.live {
        Some(number) => {
            control
                .records
                .get::<Revision>(Key::revision(&id, number))
                .await?
        }
        None => None,
    };
    Ok(LiveView {
        provisioner: id,
        revision: record.live,
        run: revision.map(|revision| revision.run().clone()),
        is_half_applied: record.history.open_half_apply().is_some(),
        commit: record.commit,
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
    /// The run, and those of its later parts that have begun.
    pub async fn parts(&self, first: &RunId) -> Result<Vec<Run>> {
        let mut parts = Vec::new();
        let mut next = Some(first.clone());
        while let Some(id) = next {
            let Some(run) = self.records.get::<Run>(Key::run(&id)).await? else {
                break;
            };
            parts.push(run.into_inner());
            next = self.spec(&id).await?.next.clone();
        }
        Ok(parts)
    }

    /// The part that a run has come to, unless all of it has ended.
    pub async fn under_way(&self, first: &RunId) -> Result<Option<Run>> {
        let Some(last) = self.parts(first).await?.pop() else {
            return Ok(None);
        };
        let goes_on = last.status() == Status::Succeeded
            && last.superseded_by.is_none()
            && self.spec(&last.id).await?.next.is_some();
        Ok((goes_on || !last.status().has_ended()).then_some(last))
    }
}

/// With each plan's summary.
pub async fn full_view(control: &Control, id: &RunId) -> Result<RunView> {
    let mut view = view(control, id).await?;
    for plan in view
        .plans
        .iter_mut()
        .filter(|plan| !plan.counts_only)
        .collect::<Vec<_>>()
    {
        let key = StepKey {
            run: id.clone(),
            stage: plan.stage.clone(),
            step: plan.step.clone(),
        };
        let digest = control
            .load(&key.stage())
            .await?
            .stage
            .step(&key.step)
            .and_then(|step| Some(step.planned()?.summary));
        plan.summary = Some(
            control
                .objects
                .get_checked(
                    &layout::artefact(&key, Artefact::Summary),
                    &digest.context("the plan is gone")?,
                )
                .await?,
        );
    }
    Ok(view)
}
