//! Approving and rejecting.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::future::try_join_all;
use plangate_api::{Decide, ErrorBody, Page, Refusals, RunView};
use plangate_base::{Code, Failure, RunId, StageKey, text::shorten};
use plangate_pipeline::project::Right;
use plangate_run::records::{
    decision::{Decision, Submission},
    run::Run,
    status::Status,
};
use plangate_spec::ticket::Verdict;
use plangate_store::schema::Collection;

use super::{App, error::ApiResult, paging::Paging};
use crate::{
    access::caller::Caller,
    control::Control,
    runs::{
        group_decisions,
        views::{note_holds, view, view_for},
    },
};

/// Approves what the run waits on.
#[utoipa::path(post, path = "/runs/{run}/approve", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn approve(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Json(request): Json<Decide>,
) -> ApiResult<RunView> {
    Ok(Json(
        decide(control, caller, run, request, Verdict::Approve).await?,
    ))
}

/// Rejects what the run waits on.
#[utoipa::path(post, path = "/runs/{run}/reject", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn reject(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Json(request): Json<Decide>,
) -> ApiResult<RunView> {
    Ok(Json(
        decide(control, caller, run, request, Verdict::Reject).await?,
    ))
}

/// The runs that wait for the caller's approval, each with only those approvals, and without its variables.
#[utoipa::path(get, path = "/approvals", params(Paging), responses((status = 200, body = Page<RunView>), (status = "default", body = ErrorBody)))]
pub async fn list_mine(
    State(control): App,
    caller: Caller,
    Query(mut paging): Query<Paging>,
) -> ApiResult<Page<RunView>> {
    // Each is a whole run, and they are read all at once.
    paging.limit = Some(paging.limit()?.min(25));
    let visible = |run: Run| caller.over(&run, Right::View).is_ok().then_some(run);
    let Page { items: runs, next } = paging
        .page(
            control,
            Collection::runs_with(Status::AwaitingApproval),
            true,
            visible,
        )
        .await?;
    let mut items = try_join_all(
        runs.iter()
            .map(|run| view_for(&caller, &run.id))
            .collect::<Vec<_>>(),
    )
    .await?;
    let would_count = |refusals: &Refusals| refusals.approve.is_none();
    for view in &mut items {
        view.variables.clear();
        view.approvals
            .retain(|approval| approval.refusals.as_ref().is_some_and(would_count));
    }
    items.retain(|view| !view.approvals.is_empty());
    Ok(Json(Page { items, next }))
}

async fn decide(
    control: &Control,
    caller: Caller,
    run: RunId,
    request: Decide,
    verdict: Verdict,
) -> Result<RunView> {
    let comment = request.comment.map(|comment| shorten(&comment, 1000));
    if let Some(group) = request.group {
        if request.step.is_some() || request.digest.is_some() || !request.inputs.is_empty() {
            let message = "`group` goes with neither `step`, `digest` nor `inputs`";
            return Err(Failure::new(Code::InvalidRequest, message, "give the group alone").into());
        }
        group_decisions::decide(&caller, &run, group, verdict, comment).await?;
        return view_for(&caller, &run).await;
    }
    let record = caller.run(&run, Right::View).await?;
    let before = view(control, &run).await?;
    let waiting = before.waiting(request.step.as_deref(), request.digest)?;
    let decision = Decision {
        comment,
        ..caller.decision(&record, &waiting.gates, verdict)?
    };
    if verdict == Verdict::Approve && request.digest.is_none() {
        before.require_unmistakable(waiting, request.step.as_deref(), &decision.person)?;
    }
    let submission = Submission {
        step: waiting.step.clone(),
        decision,
        seen: request.digest.or(waiting.digest),
        inputs: request.inputs,
    };
    control
        .decide(
            &StageKey {
                run: run.clone(),
                stage: waiting.stage.clone(),
            },
            submission,
        )
        .await?;
    let mut after = view(control, &run).await?;
    note_holds(&caller, &mut after).await?;
    Ok(after)
}
