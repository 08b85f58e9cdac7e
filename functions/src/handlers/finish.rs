//! Ends a run whose stages have all ended.

use anyhow::Result;
use plangate_base::RunId;
use plangate_run::{intent::Intent, run::Run, status::Status};
use plangate_runner::now;
use plangate_store::{Attempts, Stored};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::services::{control::Control, drift, outbox};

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
    let run = control.run(&event.run).await?;
    // The execution left a stage unfinished. It fails on this answer, and the sweeper takes the run over.
    let Some(status) = run.verdict() else { return Ok(Finished { status: run.status() }) };
    if run.ended_at.is_none() {
        let detail = json!({"run": run.id, "pipeline": run.pipeline, "status": status, "error": run.error});
        if status == Status::RollbackFailed {
            control.emit("Rollback Failed", detail.clone()).await?;
        }
        control.emit("Run Ended", detail).await?;
        end(control, run).await?;
        control.call_dispatcher().await;
    }
    Ok(Finished { status })
}

async fn end(control: &Control, mut run: Stored<Run>) -> Result<()> {
    let mut attempts = Attempts::default();
    while run.ended_at.is_none() {
        let mut writes = match run.intent.clone() {
            Intent::CheckDrift { provisioner } => drift::conclude(control, &mut run, &provisioner).await?,
            _ => Vec::new(),
        };
        run.ended_at = Some(now());
        writes.extend(outbox::writes(run.news(now()))?);
        writes.push(run.write()?);
        if !control.records.commit(writes, &mut attempts).await? {
            run = control.run(&run.id).await?;
        }
    }
    Ok(())
}
