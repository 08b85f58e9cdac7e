//! The sweeper: sees that every run ends, whichever process has died.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use plangate_base::StageKey;
use plangate_run::{
    machine::event::{Event, RunEvent, StageEvent},
    records::{
        drift::DriftStatus, intent::Intent, migrations::Migrations, run::Run, status::Status,
    },
    steps::{Step, deploy::Deployment},
};
use plangate_store::schema::{Collection, Tick};

use super::deploy;
use crate::{
    access::issuer,
    connectors::tickets::{self, Awaited},
    control::{Control, stage_spec, transaction::Transaction},
};

pub async fn handle(control: &Control) -> Result<()> {
    let (noted, outbox, runs, published) = tokio::join!(
        note_turn(control),
        watch_outbox(control),
        sweep_runs(control),
        issuer::publish(control)
    );
    noted.and(outbox).and(runs).and(published)
}

/// Records that the tick has run, and begins whatever migrations an upgrade has brought.
async fn note_turn(control: &Control) -> Result<()> {
    let first = Tick {
        at: control.now(),
        migrations: Migrations::default(),
    };
    let note = |tick: &mut Tick, transaction: &mut Transaction<'_>| {
        tick.at = control.now();
        transaction.send(tick.migrations.begin_the_rest(control.now()));
        Ok(())
    };
    control.change(first, note).await.map(drop)
}

/// The metric is there on every tick, so its absence raises the alarm as well.
async fn watch_outbox(control: &Control) -> Result<()> {
    let oldest = control.due(1).await?.pop();
    control.measure(
        "OutboxDelay",
        oldest
            .as_ref()
            .map_or(0, |message| message.at.until(control.now()).as_secs()),
        serde_json::json!({}),
    );
    if oldest.is_some() {
        control.call_dispatcher_for_all().await;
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
        sweep(control, run, running)
            .await
            .map_err(|error| tracing::error!("sweeping run {id}: {error:#}"))
    });
    let swept: Vec<_> = sweeps.buffer_unordered(8).collect().await;
    let failed = swept.iter().filter(|swept| swept.is_err()).count();
    // Last, so that no outside server keeps a run from being swept.
    tickets::poll_all(control, swept.into_iter().flatten().flatten().collect()).await;
    ensure!(failed == 0, "{failed} runs could not be swept");
    Ok(())
}

/// Returns the tickets that the run waits on.
async fn sweep(
    control: &Control,
    mut run: Run,
    running: &BTreeSet<String>,
) -> Result<Vec<Awaited>> {
    if let Some(stages) = run.winding_down(control.now()) {
        run = wind_down(control, &run, &stages).await?;
        if run.ended_at.is_some() {
            return Ok(Vec::new());
        }
    }
    if !running.contains(&run.execution_name()) {
        match control.execution_status(&run).await?.as_deref() {
            Some("RUNNING" | "PENDING_REDRIVE") => {}
            // Whoever recorded the run died before starting its execution.
            None => control.start_execution(&run).await?,
            Some(status) => {
                let ended = RunEvent::ExecutionEnded {
                    execution: run.execution,
                    status: status.to_owned(),
                };
                return control
                    .handle(Event::Run(run.id, ended))
                    .await
                    .map(|_| Vec::new());
            }
        }
    }
    if run.has_shared_wave() {
        run = control
            .handle(Event::Run(run.id, RunEvent::StagesMoved))
            .await?
            .run;
    }
    let spec = control.spec(&run.id).await?;
    let mut awaited = Vec::new();
    for id in run.active() {
        let key = StageKey {
            run: run.id.clone(),
            stage: id.clone(),
        };
        let (_, stage) = control.tell(&key, StageEvent::Tick).await?;
        awaited.extend(Awaited::by(&stage, stage_spec(&spec, &key)?, control.now()));
        if let Some(Deployment::Executing { arn }) = stage.current().and_then(Step::deployment) {
            deploy::poll(control, &key, arn).await?;
        }
        control.supersede(&stage).await?;
    }
    Ok(awaited)
}

/// Ends as much of a cancelled run as can safely be ended.
async fn wind_down(control: &Control, run: &Run, stages: &[StageKey]) -> Result<Run> {
    for key in stages {
        control.tell(key, StageEvent::WindDown).await?;
    }
    let is_check = matches!(run.intent, Intent::CheckDrift { .. });
    let finished = RunEvent::Finished {
        drift: is_check.then_some(DriftStatus::Inconclusive),
    };
    let event = Event::Run(run.id.clone(), finished);
    Ok(control.handle(event).await?.run)
}
