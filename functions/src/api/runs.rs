//! Reading runs.

use anyhow::{Context, Result};
use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_model::{
    PipelineName, RunId, StepKey,
    api::{ErrorBody, Page, RunLine, RunView, UnrecordedView},
    job::Artefact,
    layout,
    project::Right,
    rollback::Unrecorded,
    run::{Run, Status},
};
use plangate_store::schema::Shelf;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, caller::Caller, error::Answer, paging::Paging};
use crate::control::Control;

pub async fn view(control: &Control, id: &RunId) -> Result<RunView> {
    let run = control.run(id).await?.into_inner();
    let spec = control.spec(id).await?;
    let stages = control.stages(id, &spec).await?;
    let mut view = RunView::new(run, &spec, &stages);
    for stage in &stages {
        for step in &stage.steps {
            let Some((_, digest)) = &step.unrecorded else { continue };
            let resources: Vec<Unrecorded> =
                control.objects.get_document(&layout::unrecorded(&stage.key.step(&step.id), digest)).await?;
            view.unrecorded.extend(
                resources
                    .into_iter()
                    .map(|resource| UnrecordedView { provisioner: step.provisioner.clone(), resource }),
            );
        }
    }
    Ok(view)
}

/// With each plan's summary.
pub async fn full_view(control: &Control, id: &RunId) -> Result<RunView> {
    let mut view = view(control, id).await?;
    for plan in &mut view.plans {
        let key = StepKey { run: id.clone(), stage: plan.stage.clone(), step: plan.step.clone() };
        let digest = control
            .load(&key.stage())
            .await?
            .stage
            .step(&key.step)
            .and_then(|step| Some(step.planned.as_ref()?.summary));
        plan.summary = Some(
            control
                .objects
                .get_checked(&layout::artefact(&key, Artefact::Summary), &digest.context("the plan is gone")?)
                .await?,
        );
    }
    Ok(view)
}

/// A run, with its steps, plans and approvals.
#[utoipa::path(get, path = "/runs/{run}", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn get_run(State(control): App, caller: Caller, Path(run): Path<RunId>) -> Answer<RunView> {
    caller.run(&run, Right::View).await?;
    Ok(Json(view(control, &run).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pipeline: Option<PipelineName>,
    status: Option<Status>,
    /// The start of an id. It takes the place of `cursor`.
    prefix: Option<RunId>,
}

/// Runs, newest first.
#[utoipa::path(get, path = "/runs", params(Filter, Paging), responses((status = 200, body = Page<RunLine>), (status = "default", body = ErrorBody)))]
pub async fn list_runs(
    State(control): App,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(mut paging): Query<Paging>,
) -> Answer<Page<RunLine>> {
    let shelf = match (&filter.pipeline, filter.status) {
        (Some(pipeline), _) => Shelf::runs_of(pipeline),
        (None, Some(status)) => Shelf::runs_with(status),
        (None, None) => Shelf::runs(),
    };
    let prefix = filter.prefix.as_ref().map_or("", RunId::as_str);
    // Ids are in order, and none has a character that sorts after this one.
    paging.cursor = filter.prefix.as_ref().map(|prefix| format!("{prefix}~")).or(paging.cursor);
    let line = |run: Run| {
        (run.id.as_str().starts_with(prefix)
            && filter.status.is_none_or(|status| status == run.status())
            && caller.over(&run, Right::View).is_ok())
        .then(|| run.into())
    };
    let Page { items, next } = paging.page(control, shelf, true, line).await?;
    Ok(Json(Page { items, next: next.filter(|_| prefix.is_empty()) }))
}
