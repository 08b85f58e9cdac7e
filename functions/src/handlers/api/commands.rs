//! The routes that start a run. Each takes the headers `Idempotency-Key` and `Plangate-Confirm`.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{
    AdoptRequest, DestroyRequest, ErrorBody, PushAllRequest, PushRequest, RemedyRequest,
    RenameRequest, RestoreRequest, RollbackRequest, RunView, StartRun, SurgeryRequest,
    VariablesRequest,
};
use plangate_base::{Code, Failure, PipelineName, ProvisionerId, RunId};
use plangate_pipeline::{definition::Definition, project::Right};
use plangate_run::records::intent::Intent;
use serde_json::Value;

use super::{App, error::ApiResult};
use crate::{
    registry::{
        definitions::{require_upload, store_for_preview},
        register,
    },
    runs::{start::Starter, views::view},
};

/// Starts a run of a registered pipeline, or a preview of any.
#[utoipa::path(post, path = "/runs",
    params(("Idempotency-Key" = Option<String>, Header, description = "For 30 days, the same caller and key give the same run."),
        ("Plangate-Confirm" = Option<String>, Header, description = "With `destroy`, a destroy waits for an approval even if it has no gate.")),
    responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn start_run(
    starter: Starter,
    Json(StartRun {
        pipeline,
        variables,
        options,
        definition,
        working_tree,
    }): Json<StartRun>,
) -> ApiResult<RunView> {
    let control = starter.caller.control;
    if let Some(tree) = &working_tree {
        if tree.remotes.len() > 20 || tree.remotes.iter().any(|url| url.len() > 500) {
            return Err(Failure::new(
                Code::InvalidRequest,
                "a checkout has at most 20 remotes, of 500 characters each",
                "remove some",
            )
            .into());
        }
        if let Some(digest) = &tree.checkout {
            require_upload(control, &plangate_spec::layout::source(digest)).await?;
        }
    }
    let definition = match definition.or(working_tree.as_ref().map(|_| Definition::default())) {
        Some(_) if !options.preview || options.destroy => {
            let message = "only a preview takes a definition of its own";
            return Err(Failure::new(
                Code::InvalidRequest,
                message,
                "register the pipeline, then start it",
            )
            .into());
        }
        Some(sources)
            if working_tree
                .as_ref()
                .is_some_and(|tree| tree.registered_file) =>
        {
            let entry = register::registration(control, &pipeline).await?;
            starter
                .caller
                .require(entry.team.as_deref(), Right::Start)?;
            Some(store_for_preview(control, &entry, sources).await?)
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
            Intent::run(pipeline, options, None, None).of_definition(definition, working_tree),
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
) -> ApiResult<RunView> {
    let run = starter.caller.run(&id, Right::Start).await?;
    if !run.status().has_ended() {
        return Err(Failure::new(
            Code::Conflict,
            format!("run {id} has not ended"),
            "wait for it, or cancel it",
        )
        .into());
    }
    if run.intent.is_before_merge() {
        let message =
            format!("run {id} applied a pull request, whose reviews may have changed since");
        return Err(Failure::new(
            Code::Conflict,
            message,
            "comment `plangate apply` there again",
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
) -> ApiResult<RunView> {
    starter
        .start(
            Intent::Rollback {
                provisioner,
                to: request.to,
                pull_request: None,
            },
            BTreeMap::new(),
            None,
        )
        .await
}

/// Undoes all that an ended run has applied, the last first, each provisioner past its own gate.
#[utoipa::path(post, path = "/runs/{run}/rollback", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn rollback_run(starter: Starter, Path(run): Path<RunId>) -> ApiResult<RunView> {
    starter
        .start(Intent::RollbackRun { run }, BTreeMap::new(), None)
        .await
}

/// Destroys all that the provisioner holds, past its gate.
#[utoipa::path(post, path = "/provisioners/{id}/destroy", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn destroy(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
) -> ApiResult<RunView> {
    starter
        .start(Intent::Destroy { provisioner }, BTreeMap::new(), None)
        .await
}

/// Destroys several provisioners of one pipeline, each after those that read it and past its own gate.
#[utoipa::path(post, path = "/destroy", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn destroy_several(
    starter: Starter,
    Json(request): Json<DestroyRequest>,
) -> ApiResult<RunView> {
    let provisioners = request.provisioners.into_iter().collect();
    starter
        .start(
            Intent::DestroySeveral { provisioners },
            BTreeMap::new(),
            None,
        )
        .await
}

/// Gives an uploaded state to each of several provisioners of one pipeline that has none yet, with one approval for twenty.
#[utoipa::path(post, path = "/states/push", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn push_first_states(
    starter: Starter,
    Json(request): Json<PushAllRequest>,
) -> ApiResult<RunView> {
    let uploads = request.uploads;
    starter
        .start(Intent::PushFirstStates { uploads }, BTreeMap::new(), None)
        .await
}

/// Records a revision for existing state, from a plan with no changes.
#[utoipa::path(post, path = "/provisioners/{id}/adopt", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn adopt(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<AdoptRequest>,
) -> ApiResult<RunView> {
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
) -> ApiResult<RunView> {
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
) -> ApiResult<RunView> {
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
) -> ApiResult<RunView> {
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
) -> ApiResult<RunView> {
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

/// Adopts each of the pipeline's provisioners that has no live revision.
#[utoipa::path(post, path = "/pipelines/{name}/adopt", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn adopt_all(
    starter: Starter,
    Path(pipeline): Path<PipelineName>,
    Json(request): Json<VariablesRequest>,
) -> ApiResult<RunView> {
    starter
        .start(Intent::AdoptAll { pipeline }, request.variables, None)
        .await
}

/// Imports, removes or moves objects in a state, past the provisioner's gate, or reads the state from its own backend.
#[utoipa::path(post, path = "/provisioners/{id}/state/surgery", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn operate(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(request): Json<SurgeryRequest>,
) -> ApiResult<RunView> {
    starter
        .start(
            Intent::Surgery {
                provisioner,
                surgery: request.surgery,
            },
            request.variables,
            None,
        )
        .await
}

/// Gives its state, revisions and outputs to another identifier, past the gates of both.
#[utoipa::path(post, path = "/provisioners/{id}/rename", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn rename(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
    Json(RenameRequest { to }): Json<RenameRequest>,
) -> ApiResult<RunView> {
    starter
        .start(Intent::Rename { provisioner, to }, BTreeMap::new(), None)
        .await
}

/// Lets go of its state, revisions and outputs, past its gate. Nothing is destroyed.
#[utoipa::path(post, path = "/provisioners/{id}/forget", responses((status = 200, body = RunView), (status = "default", body = ErrorBody)))]
pub async fn forget(
    starter: Starter,
    Path(provisioner): Path<ProvisionerId>,
) -> ApiResult<RunView> {
    starter
        .start(Intent::Forget { provisioner }, BTreeMap::new(), None)
        .await
}

impl Starter {
    async fn start(
        self,
        intent: Intent,
        variables: BTreeMap<String, Value>,
        retry_of: Option<RunId>,
    ) -> ApiResult<RunView> {
        let control = self.caller.control;
        Ok(Json(
            view(control, &self.begin(intent, variables, retry_of).await?.id).await?,
        ))
    }
}
