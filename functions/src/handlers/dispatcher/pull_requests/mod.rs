//! All that is done for a pull request. It works from how things are now, and one dispatcher at a time, so the order of
//! webhooks and of runs does not matter.

mod applies;
mod commands;
mod edits;
mod holds;
mod hosted;
mod previews;
mod report;
mod touched;

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_api::review::comment;
use plangate_base::{ProvisionerId, RunId};
use plangate_fleet::pull_request::{Followed, PullRequestState, remember};
use plangate_pipeline::git_host::{PullRequestKey, QueuedMerge};
use plangate_run::records::{
    intent::Cause,
    outbox::{Message, MessageKind},
    status::Status,
};
use plangate_spec::StageSpec;

use self::hosted::{HostedPullRequest, with_state};
use crate::{
    access::caller::Caller,
    connectors::git_host::{GitHost, up_to_date},
    control::Control,
    fleet::polls,
};

pub use self::commands::carry_out;

/// Does what the pull request calls for as it is now. `id` is the message's.
pub async fn reconcile(
    control: &'static Control,
    id: &str,
    key: &PullRequestKey,
) -> Result<Vec<Message>> {
    with_state(control, key, async |state| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let Some(hosted) = HostedPullRequest::at(&caller, &state.key).await? else {
            return Ok(Vec::new());
        };
        let request = &hosted.request;
        let has_moved = state.is_closed == request.open
            || request.open && !state.is_at(&request.head, &request.base);
        state.is_closed = !request.open;
        let has_held = !state.may_hold.is_empty();
        holds::settle(&hosted, state).await?;
        if hosted.request.open {
            previews::automatic(&hosted, state).await?;
        }
        let has_news = has_held
            || !state.may_hold.is_empty()
            || hosted.request.open
                && (!state.previews.is_empty() || state.edits.is_some() || state.comment.is_some());
        let report = Message::new(id, control.now(), MessageKind::Report(hosted.key.clone()));
        let mut messages = Vec::from_iter(has_news.then_some(report));
        messages.extend(holds::next_look(state, control.now()));
        if has_moved {
            messages.extend(polls::after_webhook(control, &hosted.key, &request.base).await?);
        }
        Ok(messages)
    })
    .await
}

/// A merge queue waits for the statuses of a commit of its own.
pub async fn preview_queued(
    control: &'static Control,
    queued: &QueuedMerge,
) -> Result<Vec<MessageKind>> {
    with_state(control, &queued.pull_request, async |state| {
        let caller = Caller::automatic(control, "plangate:preview").await?;
        let Some(hosted) = HostedPullRequest::at(&caller, &state.key).await? else {
            return Ok(Vec::new());
        };
        previews::of_queue(&hosted, state, &queued.commit).await?;
        Ok(vec![MessageKind::Report(hosted.key)])
    })
    .await
}

pub async fn report(control: &'static Control, key: &PullRequestKey) -> Result<()> {
    with_state(control, key, async |state| {
        report::post(control, state).await
    })
    .await
}

/// Has the comment and a commit's status follow a run, unless they follow a later one of its pipeline.
pub async fn follow(
    control: &'static Control,
    key: &PullRequestKey,
    id: &RunId,
) -> Result<Vec<MessageKind>> {
    let run = control.run(id).await?.into_inner();
    let intent = control.first_try(&run).await?.intent;
    with_state(control, key, async |state| {
        // Whoever started the run may have failed to note this.
        if run.intent.is_before_merge() {
            let spec = control.spec(id).await?;
            let stages = spec.stages().filter(|stage| stage.skipped.is_none());
            state
                .may_hold
                .extend(stages.flat_map(StageSpec::provisioners).cloned());
        }
        let PullRequestState {
            applies,
            merges,
            rollbacks,
            ..
        } = state;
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
                    Some(earlier) => Some(control.run(&earlier.run).await?.created_at),
                    None => None,
                };
                if known < Some(run.created_at) {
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
        let key = state.key.clone();
        Ok(vec![match is_idle && !state.may_hold.is_empty() {
            true => MessageKind::Preview(key),
            false => MessageKind::Report(key),
        }])
    })
    .await
}

pub async fn note_held_back(
    control: &'static Control,
    key: &PullRequestKey,
    provisioners: &BTreeSet<ProvisionerId>,
) -> Result<Vec<MessageKind>> {
    with_state(control, key, async |state| {
        state.note_held_back(provisioners);
        Ok(vec![MessageKind::Report(state.key.clone())])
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
