//! Reading runs.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, OwedView, Page, RunLine, RunView};
use plangate_base::{PipelineName, RunId};
use plangate_pipeline::project::Right;
use plangate_run::{outbox::Message, run::Run, status::Status};
use plangate_store::schema::Collection;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::Answer, paging::Paging};
use crate::services::{caller::Caller, views::view};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Extras {
    /// Whether to include what the outbox has failed to deliver for it so far.
    #[serde(default)]
    owed: bool,
}

/// A run, with its steps, plans and approvals.
#[utoipa::path(get, path = "/runs/{run}", params(Extras), responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn get_run(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Query(extras): Query<Extras>,
) -> Answer<RunView> {
    caller.run(&run, Right::View).await?;
    let mut view = view(control, &run).await?;
    if extras.owed {
        let messages: Vec<Message> = control.records.all(Collection::failing_of(&run)).await?;
        view.owed = messages.into_iter().map(OwedView::from).collect();
    }
    Ok(Json(view))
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
    let collection = match (&filter.pipeline, filter.status) {
        (Some(pipeline), _) => Collection::runs_of(pipeline),
        (None, Some(status)) => Collection::runs_with(status),
        (None, None) => Collection::runs(),
    };
    let prefix = filter.prefix.as_ref().map_or("", RunId::as_str);
    // Ids are in order, and none has a character that sorts after this one.
    paging.cursor = filter
        .prefix
        .as_ref()
        .map(|prefix| format!("{prefix}~"))
        .or(paging.cursor);
    let line = |run: Run| {
        (run.id.as_str().starts_with(prefix)
            && filter.status.is_none_or(|status| status == run.status())
            && caller.over(&run, Right::View).is_ok())
        .then(|| run.into())
    };
    let Page { items, next } = paging.page(control, collection, true, line).await?;
    Ok(Json(Page {
        items,
        next: next.filter(|_| prefix.is_empty()),
    }))
}
