//! The register of pipelines.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Page, PipelineView};
use plangate_base::PipelineName;
use plangate_pipeline::{project::Right, syntax::Definition};
use plangate_run::{
    audit::AuditEntry,
    provisioner::{Provisioner, Registration},
};
use plangate_runner::now;
use plangate_store::{Attempts, Stored, schema::Collection};

use super::{App, error::Answer, paging::Paging};
use crate::services::{
    caller::Caller,
    register::{Ownership, definition, registration, store, take_identifiers},
};

/// Registers a pipeline, or replaces its definition. Runs that have started are not affected.
#[utoipa::path(put, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn register(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
    Json(definition): Json<Definition>,
) -> Answer<PipelineView> {
    let (fresh, provisioners) = store(&caller, &name, &definition).await?;
    let digest = fresh.definition;
    let mut attempts = Attempts::default();
    loop {
        let mut entry = control.records.get_or(fresh.clone()).await?;
        caller.require(entry.team.as_deref(), Right::Own)?;
        for dropped in entry
            .provisioners
            .difference(&fresh.provisioners)
            .cloned()
            .collect::<Vec<_>>()
        {
            let unwatch = |record: &mut Provisioner| {
                record
                    .owner
                    .iter_mut()
                    .filter(|owner| owner.pipeline == fresh.name)
                    .for_each(|owner| owner.settings.drift = None);
                record.generation += u32::from(record.watch().is_none());
                Ok(())
            };
            control
                .records
                .change(Provisioner::new(dropped), unwatch)
                .await?;
        }
        if entry.definition != digest || entry.team != fresh.team {
            *entry = Registration {
                created_at: entry.created_at,
                ..fresh.clone()
            };
        }
        take_identifiers(&caller, &entry, &provisioners, Ownership::Take).await?;
        let write = entry.write()?;
        let audit = Stored::new(AuditEntry::new(
            now(),
            &caller.identity.name,
            "register",
            &entry.name,
            digest,
        ))
        .write()?
        .filter(|_| write.is_some());
        if control
            .records
            .commit(vec![write, audit], &mut attempts)
            .await?
        {
            return Ok(Json(entry.into_inner().into()));
        }
    }
}

/// The definition that is registered.
#[utoipa::path(get, path = "/pipelines/{name}", responses((status = 200, body = Definition), (status = "default", body = ErrorBody)))]
pub async fn get_pipeline(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
) -> Answer<Definition> {
    let entry = registration(control, &name).await?;
    caller.require(entry.team.as_deref(), Right::View)?;
    Ok(Json(definition(control, &entry).await?))
}

/// Removes a pipeline and frees its identifiers. State, outputs and runs are kept.
#[utoipa::path(delete, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn unregister(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
) -> Answer<PipelineView> {
    let mut attempts = Attempts::default();
    loop {
        let entry = registration(control, &name).await?;
        caller.require(entry.team.as_deref(), Right::Own)?;
        caller.audit("unregister", &name, "").await?;
        if control
            .records
            .commit(vec![entry.delete()], &mut attempts)
            .await?
        {
            return Ok(Json(entry.into_inner().into()));
        }
    }
}

/// The registered pipelines, by name.
#[utoipa::path(get, path = "/pipelines", params(Paging), responses((status = 200, body = Page<PipelineView>), (status = "default", body = ErrorBody)))]
pub async fn list_pipelines(
    State(control): App,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Answer<Page<PipelineView>> {
    Ok(Json(
        paging
            .page(
                control,
                Collection::pipelines(),
                false,
                |entry: Registration| {
                    caller
                        .may(entry.team.as_deref(), Right::View)
                        .then(|| entry.into())
                },
            )
            .await?,
    ))
}
