//! The register of pipelines.

use std::collections::BTreeSet;

use axum::{
    Json,
    extract::{Path, Query, State},
};
use plangate_api::{ErrorBody, Field, Page, PipelineView, StageOutline, StartForm};
use plangate_base::{Code, Failure, PipelineName};
use plangate_fleet::registry::registration::{PipelineVersion, Registration};
use plangate_pipeline::{definition::Definition, file, project::Right};
use plangate_spec::{RunSpec, layout};
use plangate_store::schema::{Collection, Key};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiResult, paging::Paging};
use crate::{
    access::caller::Caller,
    registry::{
        definitions::definition,
        pipelines::with_defaults,
        register::{put, registration, store},
    },
};

/// Registers a pipeline, or replaces its definition. Runs that have started are not affected.
#[utoipa::path(put, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn register(
    caller: Caller,
    Path(name): Path<PipelineName>,
    Json(definition): Json<Definition>,
) -> ApiResult<PipelineView> {
    let (fresh, provisioners) = store(
        &caller,
        &name,
        &Definition {
            origin: None,
            ..definition
        },
    )
    .await?;
    let (entry, left_behind) = put(&caller, fresh, &provisioners).await?;
    Ok(Json(PipelineView {
        left_behind,
        ..entry.into()
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Version {
    /// The number of an earlier version.
    version: Option<u32>,
}

/// The definition that is registered.
#[utoipa::path(get, path = "/pipelines/{name}", params(Version), responses((status = 200, body = Definition), (status = "default", body = ErrorBody)))]
pub async fn get_pipeline(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
    Query(which): Query<Version>,
) -> ApiResult<Definition> {
    let version = match which.version {
        None => registration(control, &name).await?.as_version(0),
        Some(number) => {
            let missing = || {
                Failure::new(
                    Code::NotFound,
                    format!("pipeline `{name}` has no version {number}"),
                    format!("`plangate pipeline {name}` lists them"),
                )
            };
            control
                .records
                .get::<PipelineVersion>(Key::version(&name, number))
                .await?
                .ok_or_else(missing)?
                .into_inner()
        }
    };
    caller.require(version.team.as_deref(), Right::View)?;
    Ok(Json(
        control
            .objects
            .get_document(&layout::definition(&name, &version.digest))
            .await?,
    ))
}

/// The definitions that a pipeline has had, newest first.
#[utoipa::path(get, path = "/pipelines/{name}/versions", params(Paging), responses((status = 200, body = Page<PipelineVersion>), (status = "default", body = ErrorBody)))]
pub async fn list_pipeline_versions(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<PipelineVersion>> {
    let entry = registration(control, &name).await?;
    caller.require(entry.team.as_deref(), Right::View)?;
    let visible = |version: PipelineVersion| {
        caller
            .may(version.team.as_deref(), Right::View)
            .then_some(version)
    };
    let mut page = paging
        .page(control, Collection::versions(&name), true, visible)
        .await?;
    // Format 1 kept no history.
    if page.items.is_empty() && paging.cursor.is_none() {
        page.items.push(entry.as_version(1));
    }
    Ok(Json(page))
}

/// Removes a pipeline and frees its identifiers. State, outputs and runs are kept.
#[utoipa::path(delete, path = "/pipelines/{name}", responses((status = 200, body = PipelineView), (status = "default", body = ErrorBody)))]
pub async fn unregister(caller: Caller, Path(name): Path<PipelineName>) -> ApiResult<PipelineView> {
    let (entry, left_behind) = crate::registry::register::unregister(&caller, &name, None).await?;
    Ok(Json(PipelineView {
        left_behind,
        ..entry.into()
    }))
}

/// The registered pipelines, by name.
#[utoipa::path(get, path = "/pipelines", params(Paging), responses((status = 200, body = Page<PipelineView>), (status = "default", body = ErrorBody)))]
pub async fn list_pipelines(
    State(control): App,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> ApiResult<Page<PipelineView>> {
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

/// The variables that a run of it takes, and its stages.
#[utoipa::path(get, path = "/pipelines/{name}/form", responses((status = 200, body = StartForm), (status = "default", body = ErrorBody)))]
pub async fn get_start_form(
    State(control): App,
    caller: Caller,
    Path(name): Path<PipelineName>,
) -> ApiResult<StartForm> {
    let entry = registration(control, &name).await?;
    caller.require(entry.team.as_deref(), Right::View)?;
    let definition = definition(control, &entry).await?;
    let variables = Field::all(&file::declared_variables(&definition.text)?);
    let spec = with_defaults(&caller, definition).ok();
    let stages = spec
        .iter()
        .flat_map(RunSpec::stages)
        .map(|stage| StageOutline {
            id: stage.id.clone(),
            provisioners: Vec::from_iter(BTreeSet::from_iter(stage.provisioners().cloned())),
        });
    Ok(Json(StartForm {
        variables,
        stages: stages.collect(),
        may_start: caller.may(entry.team.as_deref(), Right::Start),
    }))
}
