//! Has a difference count as no drift, for a while.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, ProvisionerView, WaiverRequest};
use plangate_base::{ProvisionerId, Span};
use plangate_fleet::provisioner::{Provisioner, waivers::Waiver};
use plangate_pipeline::project::Right;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult};
use crate::{access::caller::Caller, control::transaction::Transaction};

/// Waives the drift of an address or an attribute, for up to a year. A check follows when that ends.
#[utoipa::path(put, path = "/provisioners/{id}/drift/waiver", responses((status = 200, body = ProvisionerView), (status = "default", body = ErrorBody)))]
pub async fn waive(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Json(request): Json<WaiverRequest>,
) -> ApiResult<ProvisionerView> {
    let provisioner = caller.provisioner(&id, Right::Own).await?;
    let waiver = Waiver {
        address: request.address,
        until: control.now() + Span::seconds(request.seconds),
        by: caller.identity.name.clone(),
        comment: request.comment.trim().to_owned(),
    };
    let waive = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        transaction.send(record.waive(waiver.clone(), control.now())?);
        let Waiver {
            address,
            until,
            by,
            comment,
        } = &waiver;
        transaction.audit(
            by,
            "waive_drift",
            &id,
            format!("{address}, until {until}: {comment}"),
        )
    };
    Ok(Json(control.change(provisioner, waive).await?.0.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// As it was waived.
    address: String,
}

/// Ends a waiver before its time. A check follows.
#[utoipa::path(delete, path = "/provisioners/{id}/drift/waiver", params(Which), responses((status = 200, body = ProvisionerView), (status = "default", body = ErrorBody)))]
pub async fn end_waiver(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Query(Which { address }): Query<Which>,
) -> ApiResult<ProvisionerView> {
    let provisioner = caller.provisioner(&id, Right::Own).await?;
    let end = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        transaction.send([record.end_waiver(&address, control.now())?]);
        transaction.audit(&caller.identity.name, "end_waiver", &id, &address)
    };
    Ok(Json(control.change(provisioner, end).await?.0.into()))
}
