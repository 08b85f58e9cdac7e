//! Approving and rejecting.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, State},
};
use plangate_model::{
    RunId, StageKey,
    api::{Decide, ErrorBody, RunView},
    stage::{Decision, Verdict},
    text::shorten,
};

use super::{App, caller::Caller, error::Answer, runs::view};
use crate::{control::Control, now};

/// Approves what the run waits on.
#[utoipa::path(post, path = "/runs/{run}/approve", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn approve(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Json(request): Json<Decide>,
) -> Answer<RunView> {
    Ok(Json(decide(control, caller, run, request, Verdict::Approve).await?))
}

/// Rejects what the run waits on.
#[utoipa::path(post, path = "/runs/{run}/reject", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn reject(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Json(request): Json<Decide>,
) -> Answer<RunView> {
    Ok(Json(decide(control, caller, run, request, Verdict::Reject).await?))
}

async fn decide(
    control: &Control,
    caller: Caller,
    run: RunId,
    request: Decide,
    verdict: Verdict,
) -> Result<RunView> {
    let before = view(control, &run).await?;
    let waiting = before.waiting(request.step.as_deref(), request.digest)?;
    let comment = request.comment.map(|comment| shorten(&comment, 1000));
    let decision = Decision { verdict, by: caller.arn, at: now(), comment };
    let key = StageKey { run, stage: waiting.stage.clone() };
    control
        .update(&key, |stage, context| {
            stage.decide(&waiting.step, decision.clone(), request.digest, context.spec, &context.run.starter)
        })
        .await?
        .0?;
    view(control, &key.run).await
}
