//! The addresses in a provisioner's state.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Page};
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_pipeline::project::Right;
use plangate_plan::state::{Envelope, StateFile};

use super::{App, error::ApiResult, paging::bad_cursor, steps::From};
use crate::access::caller::Caller;

const PAGE: usize = 2000;

/// The addresses of its resources. For a backend of its own, they are as its last apply left them.
#[utoipa::path(get, path = "/provisioners/{id}/resources", params(From), responses((status = 200, body = Page<String>), (status = "default", body = ErrorBody)))]
pub async fn list_resources(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(from): Query<From>,
) -> ApiResult<Page<String>> {
    let start: usize = from
        .cursor
        .map_or(Ok(0), |cursor| cursor.parse())
        .map_err(|_| bad_cursor())?;
    let record = caller.provisioner(&id, Right::View).await?;
    let unreadable = |why: &str| {
        let hint = format!("`plangate state list {id}` asks the engine");
        Failure::new(
            Code::NotFound,
            format!("plangate cannot list its resources: {why}"),
            hint,
        )
    };
    let stored = control.stored_state(&record).await?;
    let bytes = stored.ok_or_else(|| unreadable("only its own backend has the state"))?;
    if Envelope::of(&bytes).is_encrypted() {
        return Err(unreadable("the state is encrypted").into());
    }
    let all = StateFile::parse(&bytes)
        .map_err(|_| unreadable("the state cannot be read"))?
        .inventory();
    let end = start.saturating_add(PAGE);
    Ok(Json(Page {
        next: (end < all.len()).then(|| end.to_string()),
        items: all.into_keys().skip(start).take(PAGE).collect(),
    }))
}
