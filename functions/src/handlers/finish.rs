//! Ends a run whose stages have all ended.

use anyhow::Result;
use plangate_base::RunId;
use plangate_run::{
    event::{Event, RunEvent},
    intent::Intent,
    status::Status,
};
use serde::{Deserialize, Serialize};

use crate::services::{control::Control, drift};

#[derive(Deserialize)]
pub struct Finish {
    run: RunId,
}

#[derive(Serialize)]
pub struct Finished {
    status: Status,
}

/// If the execution left a stage unfinished, it fails on this answer, and the sweeper takes the run over.
pub async fn handle(control: &Control, event: Finish) -> Result<Finished> {
    let run = control.run(&event.run).await?;
    let drift = match &run.intent {
        Intent::CheckDrift { provisioner } if run.verdict().is_some() && run.ended_at.is_none() => {
            Some(drift::conclude(control, &run, provisioner).await?)
        }
        _ => None,
    };
    // So that the fleet's health is right as soon as the run has ended. The dispatcher makes up for a failure.
    if let Err(error) = control.note_health(&run).await {
        tracing::warn!(
            "leaving the health of run {}'s provisioners to the dispatcher: {error:#}",
            run.id
        );
    }
    let run = control
        .handle(Event::Run(event.run, RunEvent::Finished { drift }))
        .await?
        .run;
    Ok(Finished {
        status: run.status(),
    })
}
