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
    audit::AuditEntry,
    layout,
    pipeline::Definition,
    project::Right,
    provisioner::{Provisioner, Registration},
    resolve,
    spec::Terms,
};
use plangate_store::{
    Attempts, Stored,
    schema::{Key, Shelf},
};

use super::{App, caller::Caller, error::Answer, paging::Paging, uploads::require};
use crate::{control::Control, courier, now};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    Take,
    /// For a preview, which changes nothing.
    OnlyCheck,
}

/// Takes for the pipeline the identifiers that are free, and checks that it may use the others.
pub async fn claim(
    caller: &Caller,
    pipeline: &Registration,
    provisioners: &BTreeMap<ProvisionerId, Terms>,
    claim: Claim,
) -> Result<Vec<Provisioner>> {
    let claims = provisioners.iter().map(|(id, terms)| claim_one(caller, pipeline, id, terms, claim));
    try_join_all(claims.collect::<Vec<_>>()).await
}

async fn claim_one(
    caller: &Caller,
    pipeline: &Registration,
    id: &ProvisionerId,
    terms: &Terms,
    claim: Claim,
) -> Result<Provisioner> {
    let (control, mut attempts) = (caller.control, Attempts::default());
    loop {
        let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
        let registered = match provisioner.owner.as_ref().filter(|owner| owner.pipeline != pipeline.name) {
            Some(owner) => control.records.get::<Registration>(Key::pipeline(&owner.pipeline)).await?,
            None => None,
        };
        let before = Provisioner::clone(&provisioner);
        let team = before.team();
        provisioner.claim(pipeline, terms, registered.as_deref())?;
        // A freed identifier keeps its state, which is still its old team's to give away.
        if provisioner.home.is_some() && provisioner.team() != team {
            caller.require(team, Right::Own)?;
        }
        if claim == Claim::OnlyCheck {
            return Ok(provisioner.into_inner());
        }
        let mut writes = courier::writes(provisioner.reschedule(&before, now()))?;
        writes.push(provisioner.write()?);
        if control.records.commit(writes, &mut attempts).await? {
            return Ok(provisioner.into_inner());
        }
    }
}

/// The entry that `definition` would have in the register, and its identifiers. Only the pipeline's owners may ask.
pub async fn as_registered(
    caller: &Caller,
    name: &PipelineName,
    definition: &Definition,
) -> Result<(Registration, BTreeMap<ProvisionerId, Terms>)> {
    let (checked, _) =
        plangate_harness::check(&definition.text, &|path| definition.uploads.contains_key(path))
            .map_err(resolve::invalid)?;
    if checked.pipeline.name != *name {
        let message = format!("the file names the pipeline `{}`, not `{name}`", checked.pipeline.name);
        return Err(Failure::new(Code::InvalidRequest, message, "use the file's name in the request").into());
    }
    let team = caller.project().team_of(&checked.pipeline);
    caller.project().check_team(team.as_deref())?;
    caller.require(team.as_deref(), Right::Own)?;
    if let Some(standing) = caller.control.records.get::<Registration>(Key::pipeline(name)).await? {
        caller.require(standing.team.as_deref(), Right::Own)?;
    }
    let entry = Registration {
        name: name.clone(),
        description: checked.pipeline.description.map(|text| plangate_model::text::shorten(&text, 1000)),
        team,
        definition: Digest::of(serde_json::to_vec(definition)?),
        created_at: now(),
        updated_at: now(),
        updated_by: caller.identity.name.clone(),
        triggers: checked.pipeline.triggers,
        provisioners: checked.provisioners.keys().cloned().collect(),
    };
    Ok((entry, checked.provisioners))
}

/// The same, and puts the definition in the bucket under its digest. That alone registers nothing.
pub async fn store(
    caller: &Caller,
    name: &PipelineName,
    definition: &Definition,
) -> Result<(Registration, BTreeMap<ProvisionerId, Terms>)> {
    let (entry, provisioners) = as_registered(caller, name, definition).await?;
    for upload in definition.uploads.values() {
        require(caller.control, &layout::source(&upload.digest)).await?;
    }
    caller.control.objects.put_document(&layout::definition(name, &entry.definition), definition).await?;
    Ok((entry, provisioners))
}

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
        for dropped in entry.provisioners.difference(&fresh.provisioners).cloned().collect::<Vec<_>>() {
            let unwatch = |record: &mut Provisioner| {
                record
                    .owner
                    .iter_mut()
                    .filter(|owner| owner.pipeline == fresh.name)
                    .for_each(|owner| owner.terms.drift = None);
                record.generation += u32::from(record.watch().is_none());
                Ok(())
            };
            control.records.change(Provisioner::new(dropped), unwatch).await?;
        }
        if entry.definition != digest || entry.team != fresh.team {
            *entry = Registration { created_at: entry.created_at, ..fresh.clone() };
        }
        claim(&caller, &entry, &provisioners, Claim::Take).await?;
        let write = entry.write()?;
        let audit =
            Stored::new(AuditEntry::new(now(), &caller.identity.name, "register", &entry.name, digest))
                .write()?
                .filter(|_| write.is_some());
        if control.records.commit(vec![write, audit], &mut attempts).await? {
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
        if control.records.commit(vec![entry.delete()], &mut attempts).await? {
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
            .page(control, Shelf::pipelines(), false, |entry: Registration| {
                caller.may(entry.team.as_deref(), Right::View).then(|| entry.into())
            })
            .await?,
    ))
}
