//! Does the agenda's chores. Whoever writes one calls for a courier, and the tick does so for any that are left.

mod checks;
mod notices;
mod pull_requests;
mod pushes;
mod statuses;

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Digest, Failure, Span};
use plangate_run::{
    intent::Intent,
    outbox::{Later, Message, Work},
    run::Run,
};
use plangate_runner::now;
use plangate_store::{Attempts, Stored, schema::Record};
use serde_json::json;

use crate::services::{caller::Caller, control::Control, outbox::writes, start::Starter};

/// The function's timeout. A courier that has died leaves its chores for this long.
const LIFE: Span = Span::minutes(5);

pub async fn handle(control: &'static Control) -> Result<()> {
    let last_start = Instant::now() + Duration::from_secs(120);
    while Instant::now() < last_start {
        let messages = control.due(16).await?;
        let taken: Vec<bool> = stream::iter(messages)
            .map(|queued| attend(control, queued))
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
async fn attend(control: &'static Control, queued: Stored<Message>) -> Result<bool> {
    let taken = Message { at: now() + LIFE, tries: queued.tries + 1, ..Message::clone(&queued) };
    let key = taken.key();
    if !control
        .records
        .commit(vec![queued.delete(), Stored::new(taken).write()?], &mut Attempts::default())
        .await?
    {
        return Ok(false);
    }
    let Some(queued) = control.records.get::<Message>(key).await? else { return Ok(false) };
    let next = match perform(control, &queued).await {
        Ok(next) => next,
        Err(error) => {
            let again = queued.again(error.downcast_ref().map(|Later(pause)| *pause), now());
            let again = again.filter(|_| !error.is::<Failure>() || matches!(queued.work, Work::Check { .. }));
            tracing::warn!(queued = queued.id, tries = queued.tries, "{error:#}");
            if again.is_none() {
                control.measure(
                    "ChoresAbandoned",
                    1,
                    json!({"work": queued.work, "error": format!("{error:#}")}),
                );
            }
            Vec::from_iter(again)
        }
    };
    // A transaction holds 100 items. The chore goes with the last of what follows from it.
    let mut all = writes(next)?;
    all.push(queued.delete());
    while !all.is_empty() {
        let (batch, mut attempts) =
            (all.drain(..all.len().min(100)).collect::<Vec<_>>(), Attempts::default());
        while !control.records.commit(batch.clone(), &mut attempts).await?
            && control.records.get::<Message>(queued.key()).await?.is_some()
        {}
    }
    Ok(true)
}

/// Returns the chores that follow from it.
async fn perform(control: &'static Control, queued: &Message) -> Result<Vec<Message>> {
    let work = match &queued.work {
        Work::Status { run, status, previous, sequence } => {
            statuses::announce(control, run, *status, *previous, *sequence).await?
        }
        Work::Announce(notice) => notices::announce(control, notice).await?,
        Work::Send { channel, notice } => {
            notices::send(control, &queued.id, channel, notice).await.map(|()| Vec::new())?
        }
        Work::Check { provisioner, generation, due } => {
            return checks::start(control, queued, provisioner, *generation, *due).await;
        }
        Work::Start { intent, by } => {
            start(control, &queued.id, intent.clone(), by).await.map(|_| Vec::new())?
        }
        Work::Preview(key) => pull_requests::preview(control, key).await?,
        Work::Report(key) => pull_requests::report(control, key).await.map(|()| Vec::new())?,
        Work::Push(push) => pushes::receive(control, push).await?,
    };
    Ok(work.into_iter().map(|work| Message::new(&queued.id, now(), work)).collect())
}

/// The same `key` gives the same run.
async fn start(control: &'static Control, key: &str, intent: Intent, by: &str) -> Result<Run> {
    let starter = Starter {
        caller: Caller::automatic(control, by).await?,
        key: Some(Digest::of(format!("courier\n{key}"))),
    };
    starter.begin(intent, Default::default(), None).await
}
