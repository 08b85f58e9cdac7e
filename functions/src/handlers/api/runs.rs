//! Reading runs.

use std::future::ready;

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Outline, OwedView, Page, RunKind, RunLine, RunView};
use plangate_base::{Period, PipelineName, ProvisionerId, RunId, Span};
use plangate_pipeline::project::Right;
use plangate_run::records::{
    outbox::{LIFE, Message},
    run::Run,
    status::Status,
};
use plangate_store::schema::{Collection, RunOf};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::{
    access::caller::Caller,
    runs::{start::position, views::view_for},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Extras {
    /// Whether to include what the outbox has failed to deliver for it so far, and the tasks that keep failing.
    #[serde(default)]
    owed: bool,
    /// Whether to include its `outline`.
    #[serde(default)]
    outline: bool,
}

/// A run, with its steps, plans and approvals.
#[utoipa::path(get, path = "/runs/{run}", params(Extras), responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn get_run(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Query(extras): Query<Extras>,
) -> ApiResult<RunView> {
    let mut view = view_for(&caller, &run).await?;
    if extras.owed {
        let messages: Vec<Message> = control.records.all(Collection::failing_of(&run)).await?;
        view.owed = messages.into_iter().map(OwedView::from).collect();
        view.stuck = control.stuck_anywhere(&*control.run(&run).await?).await?;
    }
    view.outline = extras.outline.then(|| Outline::of(&view));
    Ok(Json(view))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pipeline: Option<PipelineName>,
    provisioner: Option<ProvisionerId>,
    status: Option<Status>,
    /// A part of the run's `result`. So `failed` also finds "failed, rolled back".
    result: Option<String>,
    kind: Option<RunKind>,
    /// A part of the starter's account or name, in any case.
    by: Option<String>,
    /// The start of an id.
    prefix: Option<RunId>,
}

impl Filter {
    fn line(&self, caller: &Caller, run: Run) -> Option<RunLine> {
        let is_starter = |wanted: &String| {
            let names = [&run.starter, &run.person];
            names
                .iter()
                .any(|name| name.to_lowercase().contains(&wanted.to_lowercase()))
        };
        let fits = self
            .pipeline
            .as_ref()
            .is_none_or(|pipeline| *pipeline == run.pipeline)
            && self.status.is_none_or(|status| status == run.status())
            && self
                .kind
                .is_none_or(|kind| kind == RunKind::of(&run.intent))
            && self.by.as_ref().is_none_or(is_starter);
        let line = (fits && caller.over(&run, Right::View).is_ok()).then(|| RunLine::from(run));
        line.filter(|line| (self.result.as_ref()).is_none_or(|words| line.result.contains(words)))
    }

    async fn line_of(&self, caller: &Caller, entry: RunOf) -> Result<Option<RunLine>> {
        Ok(self.line(caller, caller.control.run(&entry.run).await?.into_inner()))
    }
}

/// Runs, newest first.
#[utoipa::path(get, path = "/runs", params(Filter, Period, Paging), responses((status = 200, body = Page<RunLine>), (status = "default", body = ErrorBody)))]
pub async fn list_runs(
    State(control): App,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(period): Query<Period>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<RunLine>> {
    let prefix = filter.prefix.as_ref().map(RunId::to_string);
    // Ids are in order, and none has a character that sorts after this one.
    let after_prefix = prefix.as_ref().map(|prefix| format!("{prefix}~"));
    // A run's id is made before the run, which may take as long as a function lives.
    let oldest = period.since.map(|since| position(since - LIFE));
    let newest = period.until.map(|until| position(until + Span::seconds(1)));
    let paging = paging.within(
        oldest.max(prefix),
        newest.into_iter().chain(after_prefix).min(),
    );
    let collection = match (&filter.pipeline, filter.status) {
        (Some(pipeline), _) => Collection::runs_of(pipeline),
        (None, Some(status)) => Collection::runs_with(status),
        (None, None) => Collection::runs(),
    };
    let line = |run| filter.line(&caller, run);
    let Page { mut items, next } = match &filter.provisioner {
        Some(id) => {
            let line_of = |entry| filter.line_of(&caller, entry);
            paging
                .search(control, Collection::runs_touching(id), true, line_of)
                .await?
        }
        None => {
            paging
                .search(control, collection, true, |run| ready(Ok(line(run))))
                .await?
        }
    };
    items.retain(|line| period.contains(line.created_at));
    Ok(Json(Page { items, next }))
}
