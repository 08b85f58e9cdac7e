//! Ends a pull request's holds: when it is merged, when it is closed and has been undone, or when someone asks.

use std::cmp::Reverse;

use anyhow::Result;
use plangate_base::{ProvisionerId, Span, Time, text::list};
use plangate_fleet::{
    provisioner::Provisioner,
    pull_request::{PullRequestState, remember},
};
use plangate_pipeline::{project::Right, triggers::OnPullRequest};
use plangate_run::records::{
    intent::Intent,
    outbox::{Message, MessageKind},
    status::Status,
};

use super::hosted::HostedPullRequest;
use crate::{
    access::caller::Caller,
    control::{errors::refusal, transaction::Transaction},
    fleet::triggered_pipelines::triggered_pipelines,
    handlers::dispatcher::start,
};

const BY: &str = "plangate:closed";

/// While a pull request may hold anything it is looked at each hour, to try again a rollback that could not start.
pub fn next_look(state: &PullRequestState, now: Time) -> Option<Message> {
    let next_check = || {
        Message::in_next_slot(
            Span::minutes(60),
            Span::seconds(0),
            now,
            MessageKind::Preview(state.key.clone()),
        )
    };
    (!state.may_hold.is_empty()).then(next_check)
}

/// What it holds, with the last to be applied first.
async fn held(
    hosted: &HostedPullRequest<'_>,
    state: &PullRequestState,
) -> Result<Vec<Provisioner>> {
    let mut records = hosted
        .caller
        .control
        .provisioners(Vec::from_iter(state.may_hold.clone()))
        .await?;
    records.retain(|record| record.hold_of(&hosted.key).is_some());
    records.sort_by_key(|record| Reverse(record.held_by.as_ref().map(|hold| hold.at)));
    Ok(records)
}

/// `end` ends the hold. Its pipeline is then reconciled.
async fn let_go(
    hosted: &HostedPullRequest<'_>,
    id: &ProvisionerId,
    end: impl Fn(&mut Provisioner, &mut Transaction<'_>) -> Result<()>,
) -> Result<()> {
    let change = |record: &mut Provisioner, transaction: &mut Transaction<'_>| match record
        .hold_of(&hosted.key)
    {
        Some(_) => end(record, transaction),
        None => Ok(()),
    };
    hosted
        .caller
        .control
        .change(Provisioner::new(id.clone()), change)
        .await
        .map(drop)
}

/// Has the applies give way for whose commit `why` gives a reason. One that has begun to apply finishes its stage.
/// Returns whether any is still under way.
async fn stop_applies(
    hosted: &HostedPullRequest<'_>,
    state: &PullRequestState,
    why: impl Fn(&str) -> Option<&'static str>,
) -> Result<bool> {
    let control = hosted.caller.control;
    let mut is_under_way = false;
    for followed in state.applies.values() {
        let Some(run) = control.under_way(&followed.run).await? else {
            continue;
        };
        is_under_way = true;
        if let Some(why) = why(&followed.commit) {
            control.give_way(&run.id, why).await?;
        }
    }
    Ok(is_under_way)
}

/// The provisioners' own records say what it holds, whatever its state has lost.
async fn find_holds(hosted: &HostedPullRequest<'_>, state: &mut PullRequestState) -> Result<()> {
    for triggered in triggered_pipelines(hosted.caller, &hosted.branch(), |entry| {
        entry.triggers.pull_request == Some(OnPullRequest::Apply)
    })
    .await?
    {
        let held = triggered
            .records
            .into_values()
            .filter(|record| record.hold_of(&hosted.key).is_some());
        state.may_hold.extend(held.map(|record| record.id.clone()));
    }
    Ok(())
}

/// Stops the applies that are out of date, and ends or undoes the holds of one that is no longer open.
pub async fn settle(hosted: &HostedPullRequest<'_>, state: &mut PullRequestState) -> Result<()> {
    if !hosted.request.open {
        find_holds(hosted, state).await?;
    }
    if state.may_hold.is_empty() {
        return Ok(());
    }
    let request = &hosted.request;
    let why = |commit: &str| match request.open {
        true => (commit != request.head).then_some("the pull request's newer commit"),
        false => Some("the end of the pull request"),
    };
    state.rollback_refused = None;
    if stop_applies(hosted, state, why).await? {
        return Ok(());
    }
    let held = held(hosted, state).await?;
    if held.is_empty() {
        state.may_hold.clear();
    }
    if request.open {
        state.rollbacks.clear();
        return Ok(());
    }

    for record in &held {
        let base = record.held_by.as_ref().map(|hold| &hold.base);
        // Merged into another branch, its changes are no more in the followed one than if it were closed.
        if request.merged && base == Some(&request.base) {
            let_go(hosted, &record.id, |record, _| {
                record.held_by = None;
                Ok(())
            })
            .await?;
        } else if record.has_unmerged_changes() {
            return roll_back(hosted, state, &record.id).await;
        } else {
            let_go(hosted, &record.id, |record, _| {
                record.forget_pull_request();
                Ok(())
            })
            .await?;
        }
    }
    state.may_hold.clear();
    Ok(())
}

/// One at a time. After one that has not succeeded, it is for a person to go on.
async fn roll_back(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    id: &ProvisionerId,
) -> Result<()> {
    let control = hosted.caller.control;
    if let Some(last) = state.rollbacks.last() {
        let last = control.run(last).await?;
        let is_of_it =
            matches!(&last.intent, Intent::Rollback { provisioner, .. } if provisioner == id);
        if !last.status().has_ended() || is_of_it && last.status() != Status::Succeeded {
            return Ok(());
        }
        // It may have ended since the provisioner was read.
        if is_of_it && !control.provisioner(id).await?.has_unmerged_changes() {
            return Ok(());
        }
    }
    let intent = Intent::Rollback {
        provisioner: id.clone(),
        to: None,
        pull_request: Some(Box::new(hosted.key.clone())),
    };
    let once = format!("{} {} {id}", state.nonce, state.touched_at.0);
    match refusal(start(control, &once, intent, BY).await)? {
        Ok(run) => remember(&mut state.rollbacks, run.id),
        Err(failure) => state.rollback_refused = Some(failure.bounded()),
    }
    Ok(())
}

/// For `plangate unlock`, which takes the same right as `plangate release`. Returns the answer.
pub async fn unlock(
    hosted: &HostedPullRequest<'_>,
    state: &mut PullRequestState,
    commenter: &Caller,
) -> Result<String> {
    find_holds(hosted, state).await?;
    let held = held(hosted, state).await?;
    for record in &held {
        commenter.require(record.team(), Right::Own)?;
    }
    for followed in state.applies.values() {
        if let Some(run) = hosted.caller.control.under_way(&followed.run).await? {
            commenter.over(&run, Right::Start)?;
        }
    }
    let mut lines = Vec::new();
    if stop_applies(hosted, state, |_| Some("`plangate unlock`")).await? {
        lines.push("Its apply is stopped where it waits. What that is changing at this moment will be held again.".to_owned());
    }
    for record in &held {
        let_go(hosted, &record.id, |record, transaction| {
            record.let_pull_request_stand(hosted.caller.control.now());
            transaction.audit(&commenter.identity.name, "release", &record.id, &hosted.key)
        })
        .await?;
    }
    lines.push(match held.is_empty() {
        true => "This pull request holds nothing.".to_owned(),
        false => format!(
            "Released: {}. What was applied stays in place until the next run, and closing this no longer rolls it back.",
            list(held.iter().take(50).map(|record| &record.id))
        ),
    });
    Ok(lines.join("\n"))
}
