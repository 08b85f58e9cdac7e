//! A workspace that the user's own backend lacks. Creating one is a write, so it has a job of its own, which
//! runs `init` and starts no provider.

use anyhow::Result;

use super::prepare;
use crate::session::job::Job;

pub async fn create(job: &mut Job) -> Result<()> {
    let (prepared, _keys) = prepare::fetch(job).await?;
    prepared.fetch_programs(job).await?;
    let workspace = &prepared.job_spec.inputs.workspace;
    if prepared
        .engine
        .workspaces()
        .await?
        .is_none_or(|names| !names.contains(workspace.as_str()))
    {
        prepared.engine.new_workspace(workspace).await?;
        job.log.line(&format!("Created the workspace {workspace}"));
    }
    Ok(())
}
