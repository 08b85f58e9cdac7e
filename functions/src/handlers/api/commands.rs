//! The routes that start a run. Each takes an `Idempotency-Key` header.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{
    AdoptRequest, ErrorBody, PushRequest, RemedyRequest, RestoreRequest, RollbackRequest, RunView,
    StartRun,
};
use plangate_base::{Code, Failure, ProvisionerId, RunId};
use plangate_pipeline::project::Right;
use plangate_run::intent::Intent;
use serde_json::Value;

use super::{App, error::Answer};
use crate::services::{register, start::Starter, views::view};

/// Starts a run of a registered pipeline, or a preview of any.
#[utoipa::path(post, path = "/runs",
    params(("Idempotency-Key" = Option<String>, Header, description = "For 30 days, the same caller and key give the same run.")),
    responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn start_run(
    starter: Starter,
    Json(StartRun {
        pipeline,
        variables,
        options,
        definition,
    }): Json<StartRun>,
) -> Answer<RunView> {
    let definition = match definition {
        Some(_) if !options.preview || options.destroy => {
            let message = "only a preview takes a definition of its own";
            return Err(Failure::new(
                Code::InvalidRequest,
                message,
                "register the pipeline, then start it",
            )
            .into());
        }
        Some(definition) => Some(
            register::store(&starter.caller, &pipeline, &definition)
                .await?
                .0
                .definition,
        ),
        None => None,
    };
    starter
        .start(
            Intent::Run {
                pipeline,
                options,
                cause: None,
                definition,
            },
            variables,
            None,
        )
        .await
}

/// Starts a new run of what an ended one was asked to do. It plans afresh, from the pipeline as it is now.
#[utoipa::path(post, path = "/runs/{run}/retry", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn retry(
    State(control): App,
    starter: Starter,
    Path(id): Path<RunId>,
) -> Answer<RunView> {
    let run = starter.caller.run(&id, Right::Start).await?;
    if !run.status().has_ended() {
        return Err(Failure::new(
            Code::Conflict,
            format!("run {id} has not ended"),
            "wait for it, or cancel it",
        )
        .into());
    }
    starter
        .start(
            run.intent.again(),
            control.spec(&id).await?.variables.clone(),
            Some(id),
        )
        .await
}

/// Plans an earlier revision against today's state, and applies it past the provisioner's gate.
#[utoipa::path(post, path = "/provisioners/{id}/rollback", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn rollback(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<RollbackRequest>,
) -> Answer<RunView> {
    starter
        .start(
            Intent::Rollback {
                provisioner,
                to: request.to,
            },
            BTreeMap::new(),
            None,
        )
        .await
}

/// Destroys all that the provisioner holds, past its gate.
#[utoipa::path(post, path = "/provisioners/{id}/destroy", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn destroy(starter: Starter, Path(provisioner): Path<ProvisionerId>) -> Answer<RunView> {
    starter
        .start(Intent::Destroy { provisioner }, BTreeMap::new(), None)
        .await
}

/// Records a revision for existing state, from a plan with no changes.
#[utoipa::path(post, path = "/provisioners/{id}/adopt", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn adopt(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<AdoptRequest>,
) -> Answer<RunView> {
    starter
        .start(
            Intent::Adopt {
                provisioner,
                pipeline: request.pipeline,
            },
            request.variables,
            None,
        )
        .await
}

/// Puts an uploaded file in the place of the managed state, past the provisioner's gate.
#[utoipa::path(post, path = "/provisioners/{id}/state/push", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn push_state(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<PushRequest>,
) -> Answer<RunView> {
    starter
        .start(
            Intent::PushState {
                provisioner,
                upload: request.upload,
                workspace: request.workspace,
            },
            BTreeMap::new(),
            None,
        )
        .await
}

/// Puts an earlier version in the place of the managed state, past the provisioner's gate.
#[utoipa::path(post, path = "/provisioners/{id}/state/restore", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn restore_state(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<RestoreRequest>,
) -> Answer<RunView> {
    starter
        .start(
            Intent::RestoreState {
                provisioner,
                version: request.version,
            },
            BTreeMap::new(),
            None,
        )
        .await
}

/// Plans the live revision with no lock, to see what has changed outside.
#[utoipa::path(post, path = "/provisioners/{id}/drift/check", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn check_drift(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
) -> Answer<RunView> {
    starter
        .start(Intent::CheckDrift { provisioner }, BTreeMap::new(), None)
        .await
}

/// Puts drift back or accepts it, past the provisioner's gate.
#[utoipa::path(post, path = "/provisioners/{id}/drift/remedy", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn remedy_drift(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(RemedyRequest { remedy }): Json<RemedyRequest>,
) -> Answer<RunView> {
    starter
        .start(
            Intent::RemedyDrift {
                provisioner,
                remedy,
            },
            BTreeMap::new(),
            None,
        )
        .await
}

impl Starter {
    async fn start(
        self,
        intent: Intent,
        variables: BTreeMap<String, Value>,
        retry_of: Option<RunId>,
    ) -> Answer<RunView> {
        let control = self.caller.control;
        Ok(Json(
            view(control, &self.begin(intent, variables, retry_of).await?.id).await?,
        ))
    }
}
