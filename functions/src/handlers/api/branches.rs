//! The branches that pipelines follow.

use anyhow::Result;
use axum::{
    Json,
    extract::{Path, State},
};
use plangate_api::{BranchView, ErrorBody, Page, ScanRequested};
use plangate_base::{Code, Failure};
use plangate_fleet::{branch::BranchState, registry::registration::Registration};
use plangate_pipeline::project::Right;
use plangate_run::records::{outbox::Message, scan::ScanReason};
use plangate_store::schema::Collection;

use super::{App, error::ApiResult};
use crate::{access::caller::Caller, control::random_hex};

/// Each with those of its pipelines over which the caller has `right`, if there are any.
async fn branches(caller: &Caller, right: Right) -> Result<Vec<BranchState>> {
    let records = &caller.control.records;
    let (mut branches, mut entries) = tokio::try_join!(
        records.all::<BranchState>(Collection::branches()),
        records.all::<Registration>(Collection::pipelines())
    )?;
    entries.retain(|entry| caller.may(entry.team.as_deref(), right));
    for branch in &mut branches {
        let own = entries
            .iter()
            .filter(|entry| branch.pipelines.contains(&entry.name));
        branch.pipelines = own.map(|entry| entry.name.clone()).collect();
    }
    branches.retain(|branch| !branch.pipelines.is_empty());
    Ok(branches)
}

/// The branches that pipelines follow, with how their last scans went.
#[utoipa::path(get, path = "/branches", responses((status = 200, body = Page<BranchView>), (status = "default", body = ErrorBody)))]
pub async fn list_branches(caller: Caller) -> ApiResult<Page<BranchView>> {
    let view = |state: BranchState| {
        let branch = state.branch(caller.project());
        BranchView {
            entries: branch.entries().map(|(name, _)| name.clone()).collect(),
            id: state.name,
            repository: state.repository.path,
            branch: state.branch,
            pipelines: Vec::from_iter(state.pipelines),
            commit: state.head,
            scanned_at: state.scanned_at,
            error: state.scan_error,
        }
    };
    let items = branches(&caller, Right::View)
        .await?
        .into_iter()
        .map(view)
        .collect();
    Ok(Json(Page { items, next: None }))
}

/// Asks for it to be scanned now. If it has moved, that is taken for a push by the caller.
#[utoipa::path(post, path = "/branches/{id}/sync", responses((status = 200, body = ScanRequested), (status = "default", body = ErrorBody)))]
pub async fn sync_branch(
    State(control): App,
    caller: Caller,
    Path(id): Path<String>,
) -> ApiResult<ScanRequested> {
    let missing = || {
        Failure::new(
            Code::NotFound,
            "no pipeline that you may start follows that branch",
            "GET /branches lists them",
        )
    };
    let all = branches(&caller, Right::Start).await?;
    let branch = all
        .iter()
        .find(|branch| branch.name == id)
        .ok_or_else(missing)?;
    let (at, by) = (control.now(), &caller.identity.name);
    let message = Message::new(
        &random_hex(),
        at,
        branch.scan(ScanReason::Sync { by: by.clone() }),
    );
    control
        .write(|transaction| {
            transaction.send([message.clone()]);
            transaction.audit(by, "sync", &branch.repository.path, &branch.branch)
        })
        .await?;
    Ok(Json(ScanRequested { at }))
}
