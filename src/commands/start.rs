//! The commands that start or follow a run.

use std::path::Path;

use anyhow::Result;
use plangate_model::{
    PipelineName, RunId,
    api::{RunView, StartRun},
};
use serde::Serialize;

use super::{Session, pipelines};
use crate::{
    arguments::{Run, Start},
    follow::{AtApproval, Follower},
    terminal::{self, Exit, progress},
};

pub async fn run(session: &Session, options: Run) -> Result<Exit> {
    let file = Path::new(&options.pipeline);
    let pipeline = match options.pipeline.parse::<PipelineName>() {
        Ok(name) if !file.is_file() => name,
        _ => pipelines::send(&session.client, file).await?.name,
    };
    let variables = options.variables.into_iter().map(|(name, value)| (name, value.into())).collect();
    start(session, "/runs", &StartRun { pipeline, variables }, &options.start).await
}

pub async fn start(session: &Session, path: &str, request: &impl Serialize, options: &Start) -> Result<Exit> {
    let run = session.client.start(path, request, options.idempotency_key.as_deref()).await?;
    if options.detach {
        return session.terminal.print(&run, |run| run.line.id.to_string());
    }
    progress(format!("Started run {} of {}", run.line.id, run.line.pipeline));
    let at_approval = if terminal::is_interactive() { AtApproval::Ask } else { AtApproval::Return };
    conclude(session, &Follower::new(&session.client, at_approval, true).follow(run).await?)
}

pub async fn wait(session: &Session, run: &RunId, until_done: bool) -> Result<Exit> {
    let follower =
        Follower::new(&session.client, if until_done { AtApproval::Wait } else { AtApproval::Return }, false);
    conclude(session, &follower.follow(session.client.run(run).await?).await?)
}

/// Says how the run stands, and what to do about it.
pub fn conclude(session: &Session, run: &RunView) -> Result<Exit> {
    let (id, exit) = (&run.line.id, Exit::from(run.line.status));
    run.line.error.iter().for_each(terminal::explain);
    for approval in run.approvals.iter().filter(|approval| approval.waiting) {
        let which =
            approval.digest.map_or(format!("--step {}/{}", approval.stage, approval.step), |digest| {
                format!("--digest {digest}")
            });
        progress(format!(
            "{}\n  plangate approve {id} {which}\n  plangate reject {id}",
            terminal::plain(&approval.message)
        ));
    }
    session.terminal.print(run, |run| format!("Run {id}: {}", run.line.status))?;
    Ok(exit)
}
