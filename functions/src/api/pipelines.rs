//! The register of pipelines.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use futures::future::try_join_all;
use plangate_model::{
    Code, Digest, Failure, PipelineName, ProvisionerId,
    api::{ErrorBody, Page, PipelineView},
    layout,
    pipeline::Definition,
    provisioner::{Provisioner, Registration},
    resolve,
    spec::Terms,
};
use plangate_store::{
    Attempts, Stored,
    schema::{Key, Shelf},
};

use super::{App, caller::Caller, error::Answer, paging::Paging, uploads::require};
use crate::{control::Control, now};

pub async fn registration(control: &Control, name: &PipelineName) -> Result<Stored<Registration>> {
    let missing = || {
        Failure::new(
            Code::NotFound,
            format!("no pipeline is registered as `{name}`"),
            "`plangate pipelines` lists them, and `plangate register FILE` adds one",
        )
    };
    Ok(control.records.get(Key::pipeline(name)).await?.ok_or_else(missing)?)
}

pub async fn definition(control: &Control, entry: &Registration) -> Result<Definition> {
    control.objects.get_document(&layout::definition(&entry.name, &entry.definition)).await
}

/// Takes for the pipeline the identifiers that are free, and checks that it may use the others.
pub async fn claim(
    control: &Control,
    pipeline: &Registration,
    provisioners: &BTreeMap<ProvisionerId, Terms>,
) -> Result<Vec<Provisioner>> {
    let claims = provisioners.iter().map(|(id, terms)| claim_one(control, pipeline, id, terms));
    try_join_all(claims.collect::<Vec<_>>()).await
}

async fn claim_one(
    control: &Control,
    pipeline: &Registration,
    id: &ProvisionerId,
    terms: &Terms,
) -> Result<Provisioner> {
    let mut attempts = Attempts::default();
    loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        let registered = match provisioner.owner.as_ref().filter(|owner| owner.pipeline != pipeline.name) {
            Some(owner) => control.records.get::<Registration>(Key::pipeline(&owner.pipeline)).await?,
            None => None,
        };
        provisioner.claim(pipeline, terms, registered.as_deref())?;
        if control.records.commit(vec![provisioner.write()?], &mut attempts).await? {
            return Ok(provisioner.into_inner());
        }
    }
}

/// Registers a pipeline, or replaces its definition. Runs that have started are not affected.
#[utoipa::path(put, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn register(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
    Json(definition): Json<Definition>,
) -> Answer<PipelineView> {
    let checked = resolve::check(&definition.text, &|path| definition.uploads.contains_key(path))
        .map_err(resolve::invalid)?;
    if checked.pipeline.name != name {
        let message = format!("the file names the pipeline `{}`, not `{name}`", checked.pipeline.name);
        return Err(Failure::new(Code::InvalidRequest, message, "use the file's name in the path").into());
    }
    for upload in definition.uploads.values() {
        require(control, &layout::source(&upload.digest)).await?;
    }
    let digest = Digest::of(serde_json::to_vec(&definition)?);
    control.objects.put_document(&layout::definition(&name, &digest), &definition).await?;

    let description = checked.pipeline.description.map(|text| plangate_model::text::shorten(&text, 1000));
    let fresh = Registration {
        name,
        description,
        definition: digest,
        created_at: now(),
        updated_at: now(),
        updated_by: caller.arn,
    };
    let mut attempts = Attempts::default();
    loop {
        let mut entry = control.records.get_or(fresh.clone()).await?;
        if entry.definition != digest {
            *entry = Registration { created_at: entry.created_at, ..fresh.clone() };
        }
        claim(control, &entry, &checked.provisioners).await?;
        if control.records.commit(vec![entry.write()?], &mut attempts).await? {
            return Ok(Json(entry.into_inner().into()));
        }
    }
}

/// The definition that is registered.
#[utoipa::path(get, path = "/pipelines/{name}", responses((status = 200, body = Definition), (status = "default", body = ErrorBody)))]
pub async fn get_pipeline(
    State(control): App,
    _caller: Caller,
    Path(name): Path<PipelineName>,
) -> Answer<Definition> {
    Ok(Json(definition(control, &*registration(control, &name).await?).await?))
}

/// Removes a pipeline and frees its identifiers. State, outputs and runs are kept.
#[utoipa::path(delete, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn unregister(
    State(control): App,
    _caller: Caller,
    Path(name): Path<PipelineName>,
) -> Answer<PipelineView> {
    let mut attempts = Attempts::default();
    loop {
        let entry = registration(control, &name).await?;
        if control.records.commit(vec![entry.delete()], &mut attempts).await? {
            return Ok(Json(entry.into_inner().into()));
        }
    }
}

/// The registered pipelines, by name.
#[utoipa::path(get, path = "/pipelines", params(Paging), responses((status = 200, body = Page<PipelineView>), (status = "default", body = ErrorBody)))]
pub async fn list_pipelines(
    State(control): App,
    _caller: Caller,
    Query(paging): Query<Paging>,
) -> Answer<Page<PipelineView>> {
    Ok(Json(paging.page(control, Shelf::pipelines(), false, |entry: Registration| Some(entry.into())).await?))
}
