//! The sweeper: sees that every run ends, whichever process has died.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{StageId, StageKey};
use plangate_run::{
    machine::event::{Event, RunEvent, StageEvent},
    records::{
        drift::DriftStatus, intent::Intent, migrations::Migrations, run::Run, status::Status,
    },
    steps::{Step, deploy::Deployment},
};
use plangate_spec::RunSpec;
use plangate_store::schema::{Collection, Tick};

use super::deploy;
use crate::{
    access::issuer,
    connectors::tickets::{self, Awaited},
    control::{Control, stage_spec, transaction::Transaction},
};

/// Of one run's stages, in one tick.
const MOST_SWEPT: usize = 500;
const AT_ONCE: usize = 8;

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
    let swept: Vec<_> = sweeps.buffer_unordered(AT_ONCE).collect().await;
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
    if revive_executions(control, &run, running).await? {
        return Ok(Vec::new());
    }
    if run.has_shared_wave() {
        run = control
            .handle(Event::Run(run.id, RunEvent::StagesMoved))
            .await?
            .run;
    }
    let spec = control.spec(&run.id).await?;
    // One tick has no time for all the stages of the largest runs, so each begins at another.
    let active: Vec<&StageId> = run.active().collect();
    let first = match active.len() > MOST_SWEPT {
        true => (control.ports.random)() as usize % active.len(),
        false => 0,
    };
    let chosen = active
        .iter()
        .cycle()
        .skip(first)
        .take(active.len().min(MOST_SWEPT));
    let sweeps: Vec<_> = chosen
        .map(|id| {
            sweep_stage(
                control,
                &spec,
                StageKey {
                    run: run.id.clone(),
                    stage: (*id).clone(),
                },
            )
        })
        .collect();
    let awaited: Vec<_> = stream::iter(sweeps).buffered(AT_ONCE).try_collect().await?;
    Ok(awaited.into_iter().flatten().collect())
}

/// Sees that each part under way has an execution. Returns whether one had ended, and has been taken over.
async fn revive_executions(
    control: &Control,
    run: &Run,
    running: &BTreeSet<String>,
) -> Result<bool> {
    let mut is_taken_over = false;
    for part in run.parts_under_way() {
        let execution = run.execution_name(part);
        if running.contains(&execution) {
            continue;
        }
        match control.execution_status(run, part).await?.as_deref() {
            Some("RUNNING" | "PENDING_REDRIVE") => {}
            // Whoever was to start it has died.
            None => control.start_execution(run, part).await?,
            Some(status) => {
                let ended = RunEvent::ExecutionEnded {
                    execution,
                    status: status.to_owned(),
                };
                control.handle(Event::Run(run.id.clone(), ended)).await?;
                is_taken_over = true;
            }
        }
    }
    Ok(is_taken_over)
}

/// Returns the ticket that the stage waits on.
async fn sweep_stage(control: &Control, spec: &RunSpec, key: StageKey) -> Result<Option<Awaited>> {
    let (_, stage) = control.tell(&key, StageEvent::Tick).await?;
    if let Some(Deployment::Executing { arn }) = stage.current().and_then(Step::deployment) {
        deploy::poll(control, &key, arn).await?;
    }
    control.supersede(&stage).await?;
    Ok(Awaited::by(&stage, stage_spec(spec, &key)?, control.now()))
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
