//! A provisioner's revisions, and what each has changed.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_api::{ErrorBody, HistoryEntry, NAMED_CHANGES, Page, PullRequestView, RevisionView};
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_fleet::provisioner::revision::Revision;
use plangate_pipeline::project::Right;
use plangate_plan::{
    drift::{DriftClass, Ignored},
    summary::ResourceSummary,
};
use plangate_run::records::run::Run;
use plangate_spec::{layout, report::Artefact};
use plangate_store::schema::Collection;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging, steps::add_resource_outcomes};
use crate::{access::caller::Caller, runs::stages::Loaded};

/// For one page of a history. Each has a summary to read, which may take megabytes.
const MOST_REVISIONS: i32 = 24;
const SUMMARIES_AT_ONCE: usize = 4;

/// With its run, if the caller may view that. A pipeline of another team may share the provisioner.
async fn view(
    caller: &Caller,
    revision: &Revision,
    live: Option<u32>,
) -> Result<(RevisionView, Option<Run>)> {
    let run = caller.control.run(revision.run()).await?.into_inner();
    let run = Some(run).filter(|run| caller.over(run, Right::View).is_ok());
    let pull_request = match &run {
        Some(run) => caller.control.first_try(run).await?.intent.pull_request(),
        None => None,
    };
    let view = RevisionView {
        number: revision.number,
        run: revision.run().clone(),
        at: revision.at,
        commit: revision.commit.clone(),
        by: run.as_ref().map(|run| run.starter.clone()),
        pull_request: pull_request.map(|key| PullRequestView {
            repository: key.repository.path,
            number: key.number,
        }),
        live: live == Some(revision.number),
        complete: revision.complete,
        changed: revision.changed,
        destroyed: revision.destroyed,
        restores: revision.restores,
    };
    Ok((view, run))
}

/// A provisioner's revisions, newest first.
#[utoipa::path(get, path = "/provisioners/{id}/revisions", params(Paging), responses((status = 200, body = Page<RevisionView>), (status = "default", body = ErrorBody)))]
pub async fn list_revisions(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<RevisionView>> {
    let (caller, live) = (&caller, caller.provisioner(&id, Right::View).await?.live);
    let view = |revision: Revision| async move { Ok(Some(view(caller, &revision, live).await?.0)) };
    Ok(Json(
        paging
            .search(control, Collection::revisions(&id), true, view)
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only the applies that changed this resource, or anything in this module. `*` matches any text.
    address: Option<String>,
}

/// The applies that have changed a provisioner, newest first, with who started and who approved each.
#[utoipa::path(get, path = "/provisioners/{id}/history", params(Filter, Paging), responses((status = 200, body = Page<HistoryEntry>), (status = "default", body = ErrorBody)))]
pub async fn list_history(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(Filter { address }): Query<Filter>,
    Query(mut paging): Query<Paging>,
) -> ApiResult<Page<HistoryEntry>> {
    let live = caller.provisioner(&id, Right::View).await?.live;
    if let Some(Err(cause)) = address.as_deref().map(Ignored::check) {
        let hint = format!("`plangate state list {id}` has the addresses");
        return Err(Failure::new(Code::InvalidRequest, cause, hint).into());
    }
    let pattern = address.map(|address| Ignored::new(&address, DriftClass::Ignored));
    paging.limit = Some(paging.limit()?.min(MOST_REVISIONS));
    let changed = |revision: Revision| Some(revision).filter(|revision| revision.changed);
    let Page { items, next } = paging
        .page(control, Collection::revisions(&id), true, changed)
        .await?;
    let reads = Vec::from_iter(
        items
            .iter()
            .map(|revision| entry(&caller, revision, live, pattern.as_ref())),
    );
    let entries: Vec<_> = stream::iter(reads)
        .buffered(SUMMARIES_AT_ONCE)
        .try_collect()
        .await?;
    Ok(Json(Page {
        items: entries.into_iter().flatten().collect(),
        next,
    }))
}

/// `None` if the apply changed nothing that the pattern covers.
async fn entry(
    caller: &Caller,
    revision: &Revision,
    live: Option<u32>,
    pattern: Option<&Ignored>,
) -> Result<Option<HistoryEntry>> {
    let control = caller.control;
    let Loaded { stage, spec, .. } = control.load(&revision.step.stage()).await?;
    let apply = spec
        .step(&revision.step.step)
        .and_then(|step| step.action.applies());
    let Some((plan, planned)) =
        apply.and_then(|(_, plan)| Some((plan, stage.step(plan)?.planned()?)))
    else {
        return Ok(None);
    };
    let is_covered = |resource: &ResourceSummary| {
        let mut addresses = [&resource.address].into_iter().chain(&resource.moved_from);
        let covers = |pattern: &Ignored, address: &String| {
            let mut paths = resource
                .attributes
                .iter()
                .map(|one| one.path.as_str())
                .chain([""]);
            paths.any(|path| pattern.covers(address, path))
        };
        !resource.continued
            && pattern.is_none_or(|pattern| addresses.any(|address| covers(pattern, address)))
    };
    let key = layout::artefact(&stage.key.step(plan), Artefact::Summary);
    let mut summary = control.objects.get_checked(&key, &planned.summary).await?;
    add_resource_outcomes(control, &stage, &spec, plan, &mut summary).await?;
    let mut resources = summary.resources;
    resources.retain(is_covered);
    if resources.is_empty() && pattern.is_some() {
        return Ok(None);
    }
    let more_resources = resources.len().saturating_sub(NAMED_CHANGES);
    let (revision, run) = view(caller, revision, live).await?;
    Ok(Some(HistoryEntry {
        revision,
        title: run.as_ref().map(|run| plangate_api::title(&run.intent)),
        approved_by: run.map(|_| stage.approvers_of(plan)).unwrap_or_default(),
        changes: planned.facts.changes,
        resources: resources
            .into_iter()
            .take(NAMED_CHANGES)
            .map(Into::into)
            .collect(),
        more_resources,
    }))
}
