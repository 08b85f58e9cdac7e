//! The sweeper: sees that every run ends, whichever process has died.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use aws_sdk_sfn::types::ExecutionStatus;
use futures::{StreamExt, stream};
use plangate_base::{Code, Failure, StageKey};
use plangate_run::{deploy::Deployment, run::Run, status::Status};
use plangate_runner::now;
use plangate_store::schema::{Collection, Tick};

use super::deploy;
use crate::{connectors, services::control::Control};

pub async fn handle(control: &Control) -> Result<()> {
    let (noted, outbox, runs) =
        tokio::join!(control.records.replace(Tick { at: now() }), watch_outbox(control), sweep_runs(control));
    noted.and(outbox).and(runs)
}

/// The metric is there on every tick, so its absence raises the alarm as well.
async fn watch_outbox(control: &Control) -> Result<()> {
    let oldest = control.due(1).await?.pop();
    control.measure(
        "AgendaDelay",
        oldest.as_ref().map_or(0, |queued| queued.at.until(now()).as_secs()),
        serde_json::json!({}),
    );
    if oldest.is_some() {
        control.call_dispatcher().await;
    }
    Ok(())
}

async fn sweep_runs(control: &Control) -> Result<()> {
    let mut runs: Vec<Run> = Vec::new();
    for status in Status::ACTIVE {
        runs.extend(control.records.all(Collection::runs_with(status)).await?);
    }
    if runs.is_empty() {
        return Ok(());
    }
    let running = &control.running_executions().await?;
    let sweeps = stream::iter(runs).map(|run| async move {
        let id = run.id.clone();
        sweep(control, run, running).await.map_err(|error| tracing::error!("sweeping run {id}: {error:#}"))
    });
    let failed = sweeps.buffer_unordered(8).filter(|swept| std::future::ready(swept.is_err())).count().await;
    ensure!(failed == 0, "{failed} runs could not be swept");
    Ok(())
}

async fn sweep(control: &Control, run: Run, running: &BTreeSet<String>) -> Result<()> {
    if !running.contains(&run.execution_name()) {
        match control.execution_status(&run).await? {
            Some(ExecutionStatus::Running | ExecutionStatus::PendingRedrive) => {}
            // Whoever recorded the run died before starting its execution.
            None => control.start_execution(&run).await?,
            Some(status) => return take_over(control, run, &status).await,
        }
    }
    for stage in run.active() {
        let (spec, stage) = control
            .update(&StageKey { run: run.id.clone(), stage: stage.clone() }, |_, context| {
                context.spec.clone()
            })
            .await?;
        connectors::tickets::poll(control, &stage, &spec).await?;
        if let Some(Deployment::Executing { arn }) = stage.deployment() {
            deploy::poll(control, &stage.key, arn).await?;
        }
        control.supersede(&stage).await?;
    }
    Ok(())
}

/// A new execution goes on where one had no room for more events. Otherwise it winds the run down by the usual rules:
/// it stops the runner, records what it did, and unlocks.
async fn take_over(control: &Control, run: Run, status: &ExecutionStatus) -> Result<()> {
    let reason = match status {
        ExecutionStatus::Aborted => Failure::new(
            Code::Cancelled,
            "the run's execution was stopped in Step Functions",
            "start a new run",
        ),
        other => Failure::new(
            Code::ExecutionLost,
            format!("the run's execution ended as {other} before the run did"),
            "start a new run",
        ),
    };
    let ended = run.execution;
    let was_full = *status == ExecutionStatus::Failed && control.has_full_history(&run).await?;
    let hand_over = |run: &mut Run| Ok(was_full && run.carry_on(ended) || run.take_over(ended, &reason));
    let (run, taken) = control.records.change(run, hand_over).await?;
    if taken { control.start_execution(&run).await } else { Ok(()) }
}
