//! A workspace that the user's own backend lacks. Creating one is a write, so it has a job of its own, which
//! runs `init` and starts no provider.

use anyhow::Result;
use plangate_model::{Code, Failure, Workspace};

use crate::{engine::Engine, job::Job, prepare};

/// After an `init` that failed: says so if this was why.
pub async fn require(engine: &Engine, workspace: &Workspace) -> Result<()> {
    if workspace.is_default()
        || engine.workspaces().await?.is_none_or(|names| names.contains(workspace.as_str()))
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::WorkspaceMissing,
        format!("the configuration's backend has no workspace `{workspace}`"),
        "a run that is not a preview creates it",
    )
    .into())
}

pub async fn create(job: &mut Job) -> Result<()> {
    let (prepared, _keys) = prepare::fetch(job).await?;
    let workspace = &prepared.order.inputs.workspace;
    if prepared.engine.workspaces().await?.is_none_or(|names| !names.contains(workspace.as_str())) {
        prepared.engine.new_workspace(workspace).await?;
        job.log.line(&format!("Created the workspace {workspace}"));
    }
    Ok(())
}
