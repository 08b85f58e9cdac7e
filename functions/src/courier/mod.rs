//! Does the agenda's chores. Whoever writes one calls for a courier, and the tick does so for any that are left.

mod checks;
mod notices;
mod pull_requests;
mod pushes;
mod statuses;

use std::time::{Duration, Instant};

use anyhow::Result;
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use futures::{StreamExt, TryStreamExt, stream};
use plangate_model::{
    Digest, Failure, Span,
    agenda::{Chore, Later, Work},
    intent::Intent,
    run::Run,
};
use plangate_store::{
    Attempts, Stored, Write,
    schema::{Record, Shelf},
};
use serde_json::json;

use crate::{
    api::{Caller, Starter},
    control::Control,
    now,
    settings::function,
};

/// The function's timeout. A courier that has died leaves its chores for this long.
const LIFE: Span = Span::minutes(5);

pub fn writes(chores: impl IntoIterator<Item = Chore>) -> Result<Vec<Option<Write>>> {
    chores.into_iter().map(|chore| Stored::new(chore).write()).collect()
}

impl Control {
    /// The oldest chores that are due.
    pub async fn due(&self, limit: i32) -> Result<Vec<Stored<Chore>>> {
        self.records.before(Shelf::agenda(), format!("{}~", Chore::position(now())), limit).await
    }

    pub async fn call_courier(&self) {
        // It looks for more chores before it ends. Lambda would take a chain of calls to itself for a loop, and cut it.
        if self.handler == "courier" {
            return;
        }
        let call = self.lambda.invoke().function_name(function(&self.settings.stack, "courier"));
        if let Err(error) = call.invocation_type(InvocationType::Event).payload(Blob::new("{}")).send().await
        {
            tracing::warn!("leaving chores for the next tick: {:#}", anyhow::Error::from(error));
        }
    }
}

pub async fn handle(control: &'static Control) -> Result<()> {
    let last_start = Instant::now() + Duration::from_secs(120);
    while Instant::now() < last_start {
        let chores = control.due(16).await?;
        let taken: Vec<bool> = stream::iter(chores)
            .map(|chore| attend(control, chore))
            .buffer_unordered(16)
            .try_collect()
            .await?;
        if !taken.contains(&true) {
            break;
        }
    }
    Ok(())
}

/// Returns false if another courier has taken it.
async fn attend(control: &'static Control, chore: Stored<Chore>) -> Result<bool> {
    let taken = Chore { at: now() + LIFE, tries: chore.tries + 1, ..Chore::clone(&chore) };
    let key = taken.key();
    if !control
        .records
        .commit(vec![chore.delete(), Stored::new(taken).write()?], &mut Attempts::default())
        .await?
    {
        return Ok(false);
    }
    let Some(chore) = control.records.get::<Chore>(key).await? else { return Ok(false) };
    let next = match perform(control, &chore).await {
        Ok(next) => next,
        Err(error) => {
            let again = chore.again(error.downcast_ref().map(|Later(pause)| *pause), now());
            let again = again.filter(|_| !error.is::<Failure>() || matches!(chore.work, Work::Check { .. }));
            tracing::warn!(chore = chore.id, tries = chore.tries, "{error:#}");
            if again.is_none() {
                control.measure(
                    "ChoresAbandoned",
                    1,
                    json!({"work": chore.work, "error": format!("{error:#}")}),
                );
            }
            Vec::from_iter(again)
        }
    };
    // A transaction holds 100 items. The chore goes with the last of what follows from it.
    let mut all = writes(next)?;
    all.push(chore.delete());
    while !all.is_empty() {
        let (batch, mut attempts) =
            (all.drain(..all.len().min(100)).collect::<Vec<_>>(), Attempts::default());
        while !control.records.commit(batch.clone(), &mut attempts).await?
            && control.records.get::<Chore>(chore.key()).await?.is_some()
        {}
    }
    Ok(true)
}

/// Returns the chores that follow from it.
async fn perform(control: &'static Control, chore: &Chore) -> Result<Vec<Chore>> {
    let work = match &chore.work {
        Work::Status { run, status, previous, sequence } => {
            statuses::announce(control, run, *status, *previous, *sequence).await?
        }
        Work::Announce(notice) => notices::announce(control, notice).await?,
        Work::Send { channel, notice } => {
            notices::send(control, &chore.id, channel, notice).await.map(|()| Vec::new())?
        }
        Work::Check { provisioner, generation, due } => {
            return checks::start(control, chore, provisioner, *generation, *due).await;
        }
        Work::Start { intent, by } => {
            start(control, &chore.id, intent.clone(), by).await.map(|_| Vec::new())?
        }
        Work::Preview(key) => pull_requests::preview(control, key).await?,
        Work::Report(key) => pull_requests::report(control, key).await.map(|()| Vec::new())?,
        Work::Push(push) => pushes::receive(control, push).await?,
    };
    Ok(work.into_iter().map(|work| Chore::new(&chore.id, now(), work)).collect())
}

/// The same `key` gives the same run.
async fn start(control: &'static Control, key: &str, intent: Intent, by: &str) -> Result<Run> {
    let starter = Starter {
        caller: Caller::automatic(control, by).await?,
        key: Some(Digest::of(format!("courier\n{key}"))),
    };
    starter.begin(intent, Default::default(), None).await
}
