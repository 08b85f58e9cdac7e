//! All that is done for a pull request. It works from how things are now, and one dispatcher at a time, so the order of
//! webhooks and of runs does not matter.

mod applies;
mod commands;
mod edits;
mod holds;
mod look;
mod previews;
mod report;

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_api::review::comment;
use plangate_base::{ProvisionerId, RunId};
use plangate_fleet::pull_request::{Followed, Thread, remember};
use plangate_pipeline::git_host::{PullRequestKey, QueuedMerge};
use plangate_run::records::{
    intent::Cause,
    outbox::{Message, Work},
    status::Status,
};
use plangate_spec::StageSpec;

use self::look::{Look, with_thread};
use super::statuses::first_try;
use crate::{
    access::caller::Caller,
    connectors::git_host::{GitHost, up_to_date},
    control::Control,
    fleet::polls,
};

pub use self::commands::carry_out;

/// Does what the pull request calls for as it is now. `id` is the message's.
pub async fn attend(
    control: &'static Control,
    id: &str,
    key: &PullRequestKey,
) -> Result<Vec<Message>> {
    with_thread(control, key, async |thread| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let Some(look) = Look::at(&caller, &thread.key).await? else {
            return Ok(Vec::new());
        };
        let request = &look.request;
        let has_moved = thread.is_closed == request.open
            || request.open && !thread.is_at(&request.head, &request.base);
        thread.is_closed = !request.open;
        let has_held = !thread.may_hold.is_empty();
        holds::settle(&look, thread).await?;
        if look.request.open {
            previews::automatic(&look, thread).await?;
        }
        let has_news = has_held
            || !thread.may_hold.is_empty()
            || look.request.open
                && (!thread.previews.is_empty()
                    || thread.edits.is_some()
                    || thread.comment.is_some());
        let report = Message::new(id, control.now(), Work::Report(look.key.clone()));
        let mut messages = Vec::from_iter(has_news.then_some(report));
        messages.extend(holds::next_look(thread, control.now()));
        if has_moved {
            messages.extend(polls::after_webhook(control, &look.key, &request.base).await?);
        }
        Ok(messages)
    })
    .await
}

/// A merge queue waits for the statuses of a commit of its own.
pub async fn preview_queued(control: &'static Control, queued: &QueuedMerge) -> Result<Vec<Work>> {
    with_thread(control, &queued.pull_request, async |thread| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let Some(look) = Look::at(&caller, &thread.key).await? else {
            return Ok(Vec::new());
        };
        previews::of_queue(&look, thread, &queued.commit).await?;
        Ok(vec![Work::Report(look.key)])
    })
    .await
}

pub async fn report(control: &'static Control, key: &PullRequestKey) -> Result<()> {
    with_thread(control, key, async |thread| {
        report::post(control, thread).await
    })
    .await
}

/// Has the comment and a commit's status follow a run, unless they follow a later one of its pipeline.
pub async fn follow(
    control: &'static Control,
    key: &PullRequestKey,
    id: &RunId,
) -> Result<Vec<Work>> {
    let run = control.run(id).await?.into_inner();
    let intent = first_try(control, &run).await?.intent;
    with_thread(control, key, async |thread| {
        // Whoever started the run may have failed to note this.
        if run.intent.is_before_merge() {
            let spec = control.spec(id).await?;
            let stages = spec.stages().filter(|stage| stage.skipped.is_none());
            thread
                .may_hold
                .extend(stages.flat_map(StageSpec::provisioners).cloned());
        }
        let Thread {
            applies,
            merges,
            rollbacks,
            ..
        } = thread;
        let followed = match intent.cause() {
            Some(Cause::BeforeMerge { commit, .. }) => Some((applies, commit)),
            Some(Cause::Push { commit, merged, .. }) => {
                let merge = merged.as_ref().and_then(|merged| merged.commit.as_ref());
                Some((merges, merge.unwrap_or(commit)))
            }
            _ => None,
        };
        match followed {
            Some((followed, commit)) => {
                let known = match followed.get(&run.pipeline) {
                    Some(earlier) => control.parts(&earlier.run).await?,
                    None => Vec::new(),
                };
                if known.iter().all(|part| part.created_at < run.created_at) {
                    let new = Followed {
                        run: id.clone(),
                        commit: commit.clone(),
                        posted: None,
                    };
                    followed.insert(run.pipeline.clone(), new);
                }
            }
            None if rollbacks.iter().all(|earlier| earlier < id) => remember(rollbacks, id.clone()),
            None => {}
        }
        // The pull request may have been closed while the run was at work.
        let is_idle = run.status().has_ended() || run.status() == Status::AwaitingApproval;
        let key = thread.key.clone();
        Ok(vec![match is_idle && !thread.may_hold.is_empty() {
            true => Work::Preview(key),
            false => Work::Report(key),
        }])
    })
    .await
}

pub async fn note_held_back(
    control: &'static Control,
    key: &PullRequestKey,
    provisioners: &BTreeSet<ProvisionerId>,
) -> Result<Vec<Work>> {
    with_thread(control, key, async |thread| {
        thread.note_held_back(provisioners);
        Ok(vec![Work::Report(thread.key.clone())])
    })
    .await
}

pub async fn reply(control: &'static Control, key: &PullRequestKey, text: &str) -> Result<()> {
    let repository = up_to_date(control, &key.repository).await?;
    let git_host = GitHost::open(control, &*control.configured().await?, &repository).await?;
    git_host
        .comment(key.number, None, &comment::reply(text))
        .await
        .map(drop)
}
