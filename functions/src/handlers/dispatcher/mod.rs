//! Delivers the outbox's messages. Whoever writes some calls this function for just those, so that dispatchers do not race
//! for them. The tick calls it for any that are left.

mod checks;
mod connectors;
mod drift_notices;
mod expiries;
mod notices;
mod pull_requests;
mod statuses;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    time::Duration,
};

use anyhow::Result;
use futures::future::join_all;
use plangate_api::Diagnosis;
use plangate_fleet::registry::registration::Registration;
use plangate_run::records::{
    intent::Intent,
    outbox::{Message, MessageKind, side_by_side},
    run::Run,
};
use plangate_store::{
    Stored,
    schema::{Collection, Key},
};
use serde::Deserialize;
use tokio::time::Instant;

use crate::{
    access::caller::Caller,
    control::Control,
    fleet::{polls, reconcile, scan_requests, scans},
    registry::{claims, register},
    runs::{
        group_decisions,
        start::{start_executions, start_once},
    },
};

const AT_ONCE: usize = 16;
/// After this it takes no more messages, so that the last ones have the rest of the function's time.
const TAKING_TIME: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
pub struct Request {
    /// The keys of the messages to deliver. Without it, all that are due.
    messages: Option<BTreeSet<String>>,
    /// Asks only for the connectors to be tried.
    #[serde(default)]
    doctor: bool,
}

pub async fn handle(control: &'static Control, request: Request) -> Result<Vec<Diagnosis>> {
    if request.doctor {
        return connectors::examine(control).await;
    }
    let mut dispatcher = Dispatcher {
        control,
        last_start: Instant::now() + TAKING_TIME,
        errors: BTreeMap::new(),
    };
    match request.messages {
        Some(keys) => dispatcher.deliver_named(keys).await,
        None => dispatcher.deliver_all().await?,
    }
    match dispatcher.errors.pop_first() {
        Some((_, error)) => Err(error),
        None => Ok(Vec::new()),
    }
}

/// One invocation's deliveries.
struct Dispatcher {
    control: &'static Control,
    last_start: Instant,
    /// By their keys, of the messages that could not be taken or closed. They are left for a later dispatcher.
    errors: BTreeMap<String, anyhow::Error>,
}

impl Dispatcher {
    /// With all that follows from them.
    async fn deliver_named(&mut self, mut keys: BTreeSet<String>) {
        let control = self.control;
        let find_and_deliver =
            async |key: String| match control.records.get(Key::message(&key)).await? {
                Some(message) => deliver(control, message).await,
                None => Ok(None),
            };
        while !keys.is_empty() && Instant::now() < self.last_start {
            let oldest = std::iter::from_fn(|| keys.pop_first()).take(AT_ONCE);
            let tries = oldest.map(|key| (key.clone(), find_and_deliver(key)));
            let called = self.finish_all(tries.collect()).await;
            keys.extend(called);
            keys.extend(control.take_new_and_due());
        }
    }

    async fn deliver_all(&mut self) -> Result<()> {
        let control = self.control;
        while Instant::now() < self.last_start && self.errors.len() < AT_ONCE {
            let mut due = control.due(AT_ONCE.try_into()?).await?;
            due.retain(|message| !self.errors.contains_key(&message.sort_key()));
            if due.is_empty() {
                break;
            }
            due.truncate(side_by_side(due.iter().map(Deref::deref)));
            let tries =
                (due.into_iter()).map(|message| (message.sort_key(), deliver(control, message)));
            let called = self.finish_all(tries.collect()).await;
            // The next listing has them.
            control.take_new_and_due();
            self.deliver_named(called).await;
        }
        Ok(())
    }

    /// Lets each try end, whatever comes of the others. Returns the keys of the messages that have waited for these.
    async fn finish_all(
        &mut self,
        tries: Vec<(String, impl Future<Output = Result<Option<String>>>)>,
    ) -> BTreeSet<String> {
        let (keys, tries): (Vec<_>, Vec<_>) = tries.into_iter().unzip();
        let mut called = BTreeSet::new();
        for (key, outcome) in keys.into_iter().zip(join_all(tries).await) {
            match outcome {
                Ok(next) => called.extend(next),
                Err(error) => {
                    tracing::warn!(key, "leaving a message: {error:#}");
                    self.errors.insert(key, error);
                }
            }
        }
        called
    }
}

/// Tries a message, unless another dispatcher has it or its group. Returns the key of the next of that group.
async fn deliver(control: &'static Control, due: Stored<Message>) -> Result<Option<String>> {
    let has_tries_left = due.has_tries_left();
    let Some(message) = control.take_message(due).await? else {
        return Ok(None);
    };
    let outcome = if has_tries_left {
        perform(control, &message).await
    } else {
        control.note_abandoned(&message, message.error.as_deref().unwrap_or_default());
        Ok(Vec::new())
    };
    control.close_try(&message, outcome).await
}

/// Returns the messages that follow from it.
async fn perform(control: &'static Control, message: &Message) -> Result<Vec<Message>> {
    let work = match &message.kind {
        MessageKind::Status {
            run,
            status,
            previous,
            sequence,
        } => statuses::announce(control, run, *status, *previous, *sequence).await?,
        MessageKind::Event { kind, detail, .. } => control
            .emit(kind, detail.clone())
            .await
            .map(|()| Vec::new())?,
        MessageKind::Outputs { .. } => control
            .deliver_outputs(&message.kind, 5)
            .await
            .map(|_| Vec::new())?,
        MessageKind::Announce(notice) => {
            let follows = statuses::follow_approval(control, notice).await?;
            notices::announce(control, notice)
                .await?
                .into_iter()
                .chain(follows)
                .collect()
        }
        MessageKind::Audit(entry) => {
            control
                .write(|transaction| transaction.overwrite(entry))
                .await?;
            Vec::new()
        }
        MessageKind::Send { channel, notice } => {
            notices::send(control, &message.id, channel, notice)
                .await
                .map(|()| Vec::new())?
        }
        MessageKind::Check {
            provisioner,
            generation,
            due,
        } => {
            return checks::start(control, message, provisioner, *generation, *due).await;
        }
        MessageKind::DriftNews(news) => drift_notices::file(control, news).await?,
        MessageKind::AnnounceDrift(cause) => drift_notices::announce(control, *cause)
            .await
            .map(|()| Vec::new())?,
        MessageKind::WarnOfExpiry { provisioner, at } => {
            return expiries::warn(control, message, provisioner, *at).await;
        }
        MessageKind::Expire {
            provisioner,
            at,
            told,
        } => {
            return expiries::destroy(control, message, provisioner, *at, *told).await;
        }
        MessageKind::Start { intent, by } => start(control, &message.id, intent.clone(), by)
            .await
            .map(|_| Vec::new())?,
        MessageKind::Preview(key) => {
            return pull_requests::reconcile(control, &message.id, key).await;
        }
        MessageKind::PreviewQueued(queued) => {
            pull_requests::preview_queued(control, queued).await?
        }
        MessageKind::Command(command) => {
            return pull_requests::carry_out(control, &message.id, command).await;
        }
        MessageKind::Reply { pull_request, text } => {
            pull_requests::reply(control, pull_request, text)
                .await
                .map(|()| Vec::new())?
        }
        MessageKind::Follow { pull_request, run } => {
            pull_requests::follow(control, pull_request, run).await?
        }
        MessageKind::Report(key) => pull_requests::report(control, key)
            .await
            .map(|()| Vec::new())?,
        MessageKind::HeldBack {
            pull_request,
            provisioners,
        } => pull_requests::note_held_back(control, pull_request, provisioners).await?,
        MessageKind::Push(push) | MessageKind::PushLater { push, .. } => {
            return scans::scan(control, &message.id, &push.clone().into()).await;
        }
        MessageKind::Scan(scan) => return scans::scan(control, &message.id, scan).await,
        MessageKind::Sync { repository, by } => {
            scan_requests::of_repository(control, repository, by).await?
        }
        MessageKind::FollowBranches(Some(pipeline)) => {
            scan_requests::of_pipelines(control, Some(pipeline)).await?
        }
        MessageKind::FollowBranches(None) => [
            scan_requests::of_pipelines(control, None).await?,
            reconcile::of_held_back(control).await?,
        ]
        .concat(),
        MessageKind::Resume(provisioner) => {
            control.resume(provisioner).await.map(|()| Vec::new())?
        }
        MessageKind::Assign { pipeline, dropped } => claims::finish(control, pipeline, dropped)
            .await
            .map(|_| Vec::new())?,
        MessageKind::DecideGroup(group) => group_decisions::record(control, group)
            .await
            .map(|()| Vec::new())?,
        MessageKind::Unregister {
            pipeline,
            updated_at,
        } => register::remove(control, pipeline, *updated_at)
            .await
            .map(|_| Vec::new())?,
        MessageKind::Poll(name) => return polls::poll(control, &message.id, name).await,
        MessageKind::Reconcile(pipeline) => {
            return reconcile::reconcile(control, &message.id, pipeline).await;
        }
        MessageKind::IndexProvisioners { after } => {
            Vec::from_iter(control.index_provisioners(after.as_deref()).await?)
        }
        MessageKind::Backfill { after } => backfill(control, after.clone()).await?,
        MessageKind::IndexRun(run) => control
            .index_run(&*control.run(run).await?)
            .await
            .map(|()| Vec::new())?,
        MessageKind::IndexRuns { before } => {
            Vec::from_iter(control.index_runs(before.as_deref()).await?)
        }
        MessageKind::Continue(run) => {
            start_executions(control, &*control.run(run).await?).await?;
            Vec::new()
        }
    };
    Ok(work
        .into_iter()
        .map(|work| Message::new(&message.id, control.now(), work))
        .collect())
}

/// Does some, and returns the work for the rest.
async fn backfill(control: &Control, after: Option<String>) -> Result<Vec<MessageKind>> {
    let next: Option<String> = control
        .ask("backfill", &super::backfill::Request { after })
        .await?;
    if next.is_some() {
        return Ok(vec![MessageKind::Backfill { after: next }]);
    }
    let pipelines: Vec<Registration> = control.records.all(Collection::pipelines()).await?;
    let assign = |entry: Registration| MessageKind::Assign {
        pipeline: entry.name,
        dropped: BTreeSet::new(),
    };
    control
        .send(&Vec::from_iter(pipelines.into_iter().map(|entry| {
            Message::new("backfill", control.now(), assign(entry))
        })))
        .await?;
    Ok(Vec::new())
}

/// The same `key` gives the same run.
async fn start(control: &'static Control, key: &str, intent: Intent, by: &str) -> Result<Run> {
    start_once(&Caller::automatic(control, by).await?, key, intent).await
}
