//! Gives a provisioner that expires more time.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{ErrorBody, ExtendRequest, ProvisionerView};
use plangate_base::{Code, Failure, ProvisionerId, RunId, Span, StageKey};
use plangate_fleet::provisioner::Provisioner;
use plangate_pipeline::project::Right;

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller,
    control::{Control, transaction::Transaction},
};

/// Puts off its expiry, and cancels a destroy that its expiry has started and that has not begun to apply.
#[utoipa::path(post, path = "/provisioners/{id}/extend", responses((status = 200, body = ProvisionerView), (status = "default", body = ErrorBody)))]
pub async fn extend(
    State(control): App,
    caller: Caller,
    Path(id): Path<ProvisionerId>,
    Json(request): Json<ExtendRequest>,
) -> ApiResult<ProvisionerView> {
    let provisioner = caller.provisioner(&id, Right::Start).await?;
    let by = request.by.map(|text| text.parse::<Span>()).transpose();
    let by =
        by.map_err(|error| Failure::new(Code::InvalidRequest, error.to_string(), "correct --by"))?;
    let destroy = waiting_destroy(control, &provisioner).await?;

    let extend = |record: &mut Provisioner, transaction: &mut Transaction<'_>| {
        let at = record.extend(by, control.now())?;
        transaction.audit(&caller.identity.name, "extend", &id, format!("until {at}"))
    };
    let (extended, ()) = control.change(provisioner, extend).await?;
    if let Some(run) = destroy {
        control.cancel(&run, &extended.no_longer_expired()).await?;
    }
    Ok(Json(extended.into()))
}

/// The run that its expiry has started, if that has not ended. It is too late once that destroys.
async fn waiting_destroy(control: &Control, provisioner: &Provisioner) -> Result<Option<RunId>> {
    let id = &provisioner.id;
    let Some(run) = provisioner
        .expiry
        .as_ref()
        .and_then(|expiry| expiry.run.clone())
    else {
        return Ok(None);
    };
    if control.run(&run).await?.ended_at.is_some() {
        return Ok(None);
    }
    let stage = StageKey {
        run: run.clone(),
        stage: id.into(),
    };
    if control.load(&stage).await?.stage.is_changing(id) {
        let hint = format!("`plangate cancel {run}` interrupts that");
        return Err(
            Failure::new(Code::Conflict, format!("`{id}` is being destroyed"), hint).into(),
        );
    }
    Ok(Some(run))
}
