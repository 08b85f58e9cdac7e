//! Ends a run whose stages have all ended.

use anyhow::Result;
use plangate_base::RunId;
use plangate_run::{
    machine::event::{Event, RunEvent, TaskResult},
    records::{
        directive::{Directive, MachineState, Task},
        intent::Intent,
        status::Status,
    },
};
use serde::{Deserialize, Serialize};

use crate::{control::Control, runs::drift};

#[derive(Deserialize)]
pub struct Finish {
    run: RunId,
    /// Not from a drift check's short way.
    #[serde(default)]
    execution: String,
    /// From a drift check's execution, which has this function end its one stage too if that is all there is left to do.
    task: Option<Task>,
}

#[derive(Serialize)]
pub struct Finished {
    status: Status,
    /// What that stage calls for instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    directive: Option<Directive>,
}

/// If the execution left a stage unfinished, it fails on this answer, and the sweeper takes the run over.
pub async fn handle(control: &Control, event: Finish) -> Result<Finished> {
    if let Some(task) = event.task {
        let directive = control.ask_what_is_next(task.clone()).await?;
        if directive.state != MachineState::Unlock {
            return Ok(Finished {
                status: Status::Running,
                directive: Some(directive),
            });
        }
        let unlock = Task {
            turn: directive.turn,
            ..task
        };
        control.conclude(&unlock, TaskResult::Locks).await?;
    }
    let run = control.run(&event.run).await?;
    let drift = match &run.intent {
        Intent::CheckDrift { provisioner } if run.verdict().is_some() && run.ended_at.is_none() => {
            Some(drift::conclude(control, &run, provisioner).await?)
        }
        _ => None,
    };
    // So that the fleet's health is right as soon as the run has ended. The dispatcher makes up for a failure.
    if run.verdict().is_some()
        && let Err(error) = control.note_health(&run).await
    {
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
        status: run.status_of(&event.execution),
        directive: None,
    })
}
