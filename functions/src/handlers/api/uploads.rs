//! Archives go to the bucket by signed links, since the API takes only a few megabytes.

use axum::{Json, extract::State};
use plangate_api::{ErrorBody, UploadKind, UploadRequest, UploadView};
use plangate_pipeline::project::Right;
use plangate_spec::{layout, toolchain::Toolchain};

use super::{App, error::ApiResult};
use crate::{
    access::caller::Caller, control::transaction::Transaction,
    registry::definitions::require_upload,
};

/// Gives a link to PUT an archive to.
#[utoipa::path(post, path = "/uploads", responses((status = 200, body = UploadView), (status = "default", body = ErrorBody)))]
pub async fn upload(
    State(control): App,
    caller: Caller,
    Json(request): Json<UploadRequest>,
) -> ApiResult<UploadView> {
    let project = caller.project();
    let who = &caller.identity;
    let key = match request.kind {
        UploadKind::Source => {
            project.require_somewhere(who, Right::Start)?;
            layout::source(&request.digest)
        }
        UploadKind::State => {
            project.require_somewhere(who, Right::Own)?;
            layout::pushed_state(&who.person.name, &request.digest)
        }
        UploadKind::Tool => caller
            .require_admin()
            .map(|()| layout::tool(&request.digest))?,
    };
    let put = if control.objects.exists(&key).await? {
        None
    } else {
        Some(control.objects.link_to_put(&key, &request.digest).await?)
    };
    Ok(Json(UploadView { put }))
}

/// What runners can fetch.
#[utoipa::path(get, path = "/toolchain", responses((status = 200, body = Toolchain), (status = "default", body = ErrorBody)))]
pub async fn get_toolchain(State(control): App, _caller: Caller) -> ApiResult<Toolchain> {
    Ok(Json(
        control
            .records
            .get_or(Toolchain::default())
            .await?
            .into_inner(),
    ))
}

/// Adds uploaded archives to the toolchain. For admins.
#[utoipa::path(post, path = "/toolchain", responses((status = 200, body = Toolchain), (status = "default", body = ErrorBody)))]
pub async fn push_toolchain(
    State(control): App,
    caller: Caller,
    Json(pushed): Json<Toolchain>,
) -> ApiResult<Toolchain> {
    caller.require_admin()?;
    pushed.check()?;
    for key in pushed.digests().map(layout::tool).collect::<Vec<_>>() {
        require_upload(control, &key).await?;
    }
    let merge = |toolchain: &mut Toolchain, transaction: &mut Transaction<'_>| {
        toolchain.merge(pushed.clone());
        transaction.audit(
            &caller.identity.name,
            "push_toolchain",
            "toolchain",
            plangate_api::audit::of_toolchain(&pushed),
        )
    };
    let (mut merged, ()) = control.change(Toolchain::default(), merge).await?;
    // A command that knows nothing of OPA refuses an answer that names it.
    merged.opa.take_if(|_| pushed.opa.is_none());
    Ok(Json(merged))
}
