//! The repositories that pipelines are read from.

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{ErrorBody, Page};
use plangate_base::{Code, Failure};
use plangate_fleet::registry::repository::Synced;
use plangate_pipeline::project::{Right, find};
use plangate_run::records::outbox::{Message, MessageKind};

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    control::{random_hex, transaction::Transaction},
    fleet::sync::blank,
};

/// Each entry of the project file's `repositories`, with how its last reading went.
#[utoipa::path(get, path = "/repositories", responses((status = 200, body = Page<Synced>), (status = "default", body = ErrorBody)))]
pub async fn list_repositories(State(control): App, caller: Caller) -> ApiResult<Page<Synced>> {
    let mut items = Vec::new();
    for (name, entry) in &caller.project().repositories {
        if caller.may(entry.team.as_deref(), Right::View) {
            items.push(control.records.get_or(blank(name)).await?.into_inner());
        }
    }
    Ok(Json(Page { items, next: None }))
}

/// Asks for its pipelines to be read again. That is done once the listed `answered` has reached this answer's `asked`.
#[utoipa::path(post, path = "/repositories/{name}/sync", responses((status = 200, body = Synced), (status = "default", body = ErrorBody)))]
pub async fn sync(
    State(control): App,
    caller: Caller,
    Path(name): Path<String>,
) -> ApiResult<Synced> {
    let entry =
        find("repository", &name, &caller.project().repositories).map_err(|failure| Failure {
            code: Code::NotFound,
            ..failure
        })?;
    caller.require(entry.team.as_deref(), Right::Start)?;

    let message = Message::new(
        &random_hex(),
        control.now(),
        MessageKind::Sync {
            repository: name.clone(),
            by: caller.identity.name.clone(),
        },
    );
    let ask = |synced: &mut Synced, transaction: &mut Transaction<'_>| {
        synced.asked += 1;
        transaction.send([message.clone()]);
        transaction.audit(&caller.identity.name, "sync", &name, "")
    };
    Ok(Json(control.change(blank(&name), ask).await?.0))
}
