//! Keeps runs from changing a provisioner.

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{ErrorBody, HoldRequest, ProvisionerView, ReleaseView};
use plangate_base::{Code, Failure, ProvisionerId};
use plangate_fleet::provisioner::{Hold, Provisioner};
use plangate_pipeline::project::Right;
use plangate_run::records::outbox::Message;

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    control::{random_hex, transaction::Transaction},
};

/// Holds a provisioner: no run may change it but its owners' rollbacks and remedies of drift, and an approved one waits. Previews and drift checks go on.
#[utoipa::path(put, path = "/provisioners/{id}/hold", responses((status = 200, body = ProvisionerView), (status = "default", body = ErrorBody)))]
pub async fn hold(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Json(request): Json<HoldRequest>,
) -> ApiResult<ProvisionerView> {
    let provisioner = caller.provisioner(&id, Right::Own).await?;
    if !(1..=1000).contains(&request.comment.trim().len()) {
        return Err(Failure::new(
            Code::InvalidRequest,
            "a hold needs a comment of 1 to 1,000 characters",
            "say why, with --comment",
        )
        .into());
    }

    let hold = Hold {
        by: caller.identity.name.clone(),
        at: control.now(),
        comment: request.comment.trim().to_owned(),
    };
    let place = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        record.place_hold(hold.clone())?;
        transaction.audit(&hold.by, "hold", &id, &hold.comment)
    };
    let (record, ()) = control.change(provisioner, place).await?;
    Ok(Json(record.into()))
}

/// Ends a person's hold. With none, ends a pull request's, and lets go live what was rolled back or has been tried.
#[utoipa::path(delete, path = "/provisioners/{id}/hold", responses((status = 200, body = ReleaseView), (status = "default", body = ErrorBody)))]
pub async fn release(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
) -> ApiResult<ReleaseView> {
    let provisioner = caller.provisioner(&id, Right::Own).await?;
    let released = provisioner.releasable();
    let release = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        // What the answer and the audit trail name is all that ends, whatever has happened meanwhile.
        if record.releasable() != released {
            return Ok(());
        }
        record.release(control.now());
        let message = |work| Message::new(&random_hex(), control.now(), work);
        transaction.send(record.reconciliations().into_iter().map(message));
        transaction.audit(&caller.identity.name, "release", &id, released.join("; "))
    };
    let (record, ()) = control.change(provisioner, release).await?;
    Ok(Json(ReleaseView {
        released,
        left: record.releasable(),
        view: record.into(),
    }))
}
