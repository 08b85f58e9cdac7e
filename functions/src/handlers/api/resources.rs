//! The addresses in a provisioner's state.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Page};
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_fleet::provisioner::{Provisioner, revision::Revision};
use plangate_pipeline::project::Right;
use plangate_plan::state::{Envelope, StateFile};
use plangate_spec::layout;
use plangate_store::{Listing, schema::Collection};

use super::{App, error::ApiResult, paging::bad_cursor, steps::From};
use crate::{access::caller::Caller, control::Control};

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
    let bytes = match (&record.home, record.managed_state()) {
        (None, _) => Vec::new(),
        (_, Ok(key)) => control.objects.get(&key).await?,
        (_, Err(_)) => last_snapshot(control, &record)
            .await?
            .ok_or_else(|| unreadable("only its own backend has the state"))?,
    };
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

/// An apply with no changes takes no snapshot.
async fn last_snapshot(control: &Control, record: &Provisioner) -> Result<Option<Vec<u8>>> {
    let listing = Listing {
        collection: Collection::revisions(&record.id),
        after: None,
        limit: 50,
        newest_first: true,
    };
    let (revisions, _) = control.records.page::<Revision>(listing).await?;
    let changed = revisions
        .iter()
        .find(|revision| revision.changed)
        .map(|revision| &revision.step);
    for step in [record.recorded.as_ref(), changed].into_iter().flatten() {
        let key = layout::snapshot(&record.id, step, "after");
        if control.objects.size(&key).await.is_some() {
            return Ok(Some(control.objects.get(&key).await?));
        }
    }
    Ok(None)
}
