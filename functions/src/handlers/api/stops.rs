//! Cancelling runs and breaking locks.

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{ErrorBody, Remark, RunView};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_pipeline::project::Right;
use plangate_run::{
    machine::event::StageEvent,
    records::queue::{Queue, Resource},
};

use super::{App, error::ApiResult};
use crate::{access::caller::Caller, runs::views::view};

fn reason(code: Code, what: &str, caller: &Caller, remark: Remark) -> Failure {
    let comment = remark
        .comment
        .map(|comment| format!(": {comment}"))
        .unwrap_or_default();
    Failure::new(
        code,
        format!("{what} by {}{comment}", caller.identity.name),
        "`plangate retry` starts afresh",
    )
    .bounded()
}

/// Interrupts the step in progress, lets it save its state, and ends the run. No `on_failure` step runs.
#[utoipa::path(post, path = "/runs/{run}/cancel", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn cancel(
    State(control): App,
    caller: Caller,
    Path(run): Path<RunId>,
    Json(remark): Json<Remark>,
) -> ApiResult<RunView> {
    caller.run(&run, Right::Start).await?;
    let entry = caller.audit_entry(
        "cancel",
        &run,
        remark.comment.as_deref().unwrap_or_default(),
    );
    if !control
        .cancel_by_hand(
            &run,
            &reason(Code::Cancelled, "cancelled", &caller, remark),
            entry,
        )
        .await?
    {
        return Err(Failure::new(
            Code::Conflict,
            format!("run {run} has already ended"),
            "`plangate show` tells how",
        )
        .into());
    }
    Ok(Json(view(control, &run).await?))
}

/// Cancels the lock's holder, and takes a runner of its that is silent for dead without waiting for its deadline. For admins.
#[utoipa::path(post, path = "/locks/{id}/break", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn break_lock(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Json(remark): Json<Remark>,
) -> ApiResult<RunView> {
    caller.require_admin()?;
    let queue = control
        .records
        .get_or(Queue::new(Resource::Provisioner(id.clone())))
        .await?;
    let holder = &queue
        .entries
        .first()
        .ok_or_else(|| {
            Failure::new(
                Code::NotFound,
                format!("`{id}` is not locked"),
                "`plangate locks` lists those that are",
            )
        })?
        .stage;
    let reason = reason(
        Code::LockBroken,
        &format!("the lock of `{id}` was broken"),
        &caller,
        remark,
    );
    let entry = caller.audit_entry(
        "break_lock",
        &id,
        format!("held by run {}: {reason}", holder.run),
    );
    control.cancel_by_hand(&holder.run, &reason, entry).await?;
    control.tell(holder, StageEvent::LockBroken(reason)).await?;
    Ok(Json(view(control, &holder.run).await?))
}
