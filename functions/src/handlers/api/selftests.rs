//! What `plangate selftest` cannot do through the other routes.

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::ErrorBody;
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_run::records::queue::{Queue, Resource};
use plangate_spec::selftest::{Delivered, Selftest};
use serde_json::{Value, json};

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    handlers::selftest::{self, Request},
};

/// The output of a self-test's provisioner, as Parameter Store and the event bus got it. For admins.
#[utoipa::path(get, path = "/selftests/{id}", responses((status = 200, body = Delivered), (status = "default", body = ErrorBody)))]
pub async fn get_selftest(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<Delivered> {
    caller.require_admin()?;
    Selftest::require(&id)?;
    Ok(Json(
        selftest::ask(control, &Request::Look { look_at: id }).await?,
    ))
}

/// Erases a self-test's provisioner, with its state, revisions and parameter. For admins.
#[utoipa::path(delete, path = "/selftests/{id}", responses((status = 200, body = Object), (status = "default", body = ErrorBody)))]
pub async fn erase_selftest(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<Value> {
    caller.require_admin()?;
    Selftest::require(&id)?;
    if !control
        .records
        .get_or(Queue::new(Resource::Provisioner(id.clone())))
        .await?
        .entries
        .is_empty()
    {
        let message = format!("a run still holds the lock of `{id}`");
        return Err(Failure::new(
            Code::Conflict,
            message,
            "cancel it; `plangate locks` names it",
        )
        .into());
    }
    caller.audit("erase_selftest", &id, "").await?;
    selftest::ask::<()>(control, &Request::Erase { erase: id }).await?;
    Ok(Json(json!({})))
}
