//! Ends a run whose stages have all ended.

use anyhow::Result;
use plangate_model::{RunId, run::Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{control::Control, now};

#[derive(Deserialize)]
pub struct Finish {
    run: RunId,
}

#[derive(Serialize)]
pub struct Finished {
    status: Status,
}

/// The event goes first, so that a crash can repeat it but not lose it.
pub async fn handle(control: &Control, event: Finish) -> Result<Finished> {
    let run = control.run(&event.run).await?.into_inner();
    // The execution left a stage unfinished. It fails on this answer, and the sweeper takes the run over.
    let Some(status) = run.verdict() else { return Ok(Finished { status: run.status() }) };
    if run.ended_at.is_none() {
        let detail = json!({"run": run.id, "pipeline": run.pipeline, "status": status, "error": run.error});
        if status == Status::RollbackFailed {
            control.emit("Rollback Failed", detail.clone()).await?;
        }
        control.emit("Run Ended", detail).await?;
        control.records.change(run, |run| Ok(*run.ended_at.get_or_insert_with(now))).await?;
    }
    Ok(Finished { status })
}
