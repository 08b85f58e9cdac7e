//! Ends a pull request's holds: when it is merged, when it is closed and has been undone, or when someone asks.

use std::cmp::Reverse;

use anyhow::Result;
use plangate_base::{Code, Failure, ProvisionerId, Span, Time, text::list};
use plangate_fleet::{
    provisioner::Provisioner,
    pull_request::{Thread, remember},
};
use plangate_pipeline::{git_host::Push, project::Right};
use plangate_run::records::{
    intent::Intent,
    outbox::{Message, Work},
    status::Status,
};
use plangate_store::schema::Key;

use super::look::Look;
use crate::{access::caller::Caller, control::errors::refusal, handlers::dispatcher::start};

const BY: &str = "plangate:closed";

/// While a pull request may hold anything its host is asked each hour, since a webhook can be lost.
pub fn next_look(thread: &mut Thread, now: Time) -> Option<Message> {
    if thread.may_hold.is_empty() || thread.next_look.is_some_and(|due| due > now) {
        return None;
    }
    let due = *thread.next_look.insert(now + Span::minutes(60));
    Some(Message::new("look", due, Work::Preview(thread.key.clone())))
}

/// What it holds, with the last to be applied first.
async fn held(look: &Look<'_>, thread: &Thread) -> Result<Vec<Provisioner>> {
    let mut records = look
        .caller
        .control
        .provisioners(Vec::from_iter(thread.may_hold.clone()))
        .await?;
    records.retain(|record| record.hold_of(&look.key).is_some());
    records.sort_by_key(|record| Reverse(record.held_by.as_ref().map(|hold| hold.at)));
    Ok(records)
}

async fn let_go(look: &Look<'_>, id: &ProvisionerId, end: fn(&mut Provisioner)) -> Result<()> {
    let change = |record: &mut Provisioner| {
        if record.hold_of(&look.key).is_some() {
            end(record);
        }
    };
    look.caller
        .control
        .update(Key::provisioner(id), change)
        .await
        .map(drop)
}

/// Stops the applies for whose commit `why` gives a reason. One that has changed something goes on until it ends or waits.
/// Returns whether any is still under way.
async fn stop_applies(
    look: &Look<'_>,
    thread: &Thread,
    why: impl Fn(&str) -> Option<&'static str>,
) -> Result<bool> {
    let control = look.caller.control;
    let mut is_under_way = false;
    for followed in thread.applies.values() {
        let Some(run) = control.under_way(&followed.run).await? else {
            continue;
        };
        is_under_way = true;
        match why(&followed.commit) {
            Some(why) if run.has_applied(None) => control.give_way(&run, why).await?,
            Some(why) => {
                let reason = Failure::new(
                    Code::Cancelled,
                    format!("superseded by {why}"),
                    "the pull request's comment says what stands",
                );
                control.cancel(&run.id, &reason).await?;
            }
            None => {}
        }
    }
    Ok(is_under_way)
}

/// Returns the push that looks again at whatever the holds kept waiting, once they have ended.
pub async fn settle(look: &Look<'_>, thread: &mut Thread) -> Result<Option<Work>> {
    if thread.may_hold.is_empty() {
        return Ok(None);
    }
    let request = &look.request;
    let why = |commit: &str| match request.open {
        true => (commit != request.head).then_some("the pull request's newer commit"),
        false => Some("the end of the pull request"),
    };
    thread.rollback_refused = None;
    if stop_applies(look, thread, why).await? {
        return Ok(None);
    }
    let held = held(look, thread).await?;
    if held.is_empty() {
        thread.may_hold.clear();
    }
    if request.open {
        thread.rollbacks.clear();
        return Ok(None);
    }
    let mut branch = None;
    for record in &held {
        let base = record.held_by.as_ref().map(|hold| &hold.base);
        // Merged into another branch, its changes are no more in the followed one than if it were closed.
        if request.merged && base == Some(&request.base) {
            let_go(look, &record.id, |record| record.held_by = None).await?;
        } else if record.has_unmerged_changes() {
            return roll_back(look, thread, &record.id).await.map(|()| None);
        } else {
            let_go(look, &record.id, Provisioner::forget_pull_request).await?;
        }
        branch = base.cloned();
    }
    thread.may_hold.clear();
    Ok(branch.map(|branch| {
        Work::Push(Push {
            repository: look.key.repository.clone(),
            branch,
            commit: request.head.clone(),
            by: look.git_host.account(&request.author),
            paths: None,
        })
    }))
}

/// One at a time. After one that has not succeeded, it is for a person to go on.
async fn roll_back(look: &Look<'_>, thread: &mut Thread, id: &ProvisionerId) -> Result<()> {
    let control = look.caller.control;
    if let Some(last) = thread.rollbacks.last() {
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
        pull_request: Some(Box::new(look.key.clone())),
    };
    let once = format!("{} {} {id}", thread.nonce, thread.touched_at.0);
    match refusal(start(control, &once, intent, BY).await)? {
        Ok(run) => remember(&mut thread.rollbacks, run.id),
        Err(failure) => thread.rollback_refused = Some(failure.bounded()),
    }
    Ok(())
}

/// For `plangate unlock`, which takes the same right as `plangate release`. Returns the answer.
pub async fn unlock(look: &Look<'_>, thread: &mut Thread, commenter: &Caller) -> Result<String> {
    let held = held(look, thread).await?;
    for record in &held {
        commenter.require(record.team(), Right::Own)?;
    }
    for followed in thread.applies.values() {
        if let Some(run) = look.caller.control.under_way(&followed.run).await? {
            commenter.over(&run, Right::Start)?;
        }
    }
    let mut lines = Vec::new();
    if stop_applies(look, thread, |_| Some("`plangate unlock`")).await? {
        lines.push("Its apply is stopped where it waits. What that is changing at this moment will be held again.".to_owned());
    }
    for record in &held {
        commenter.audit("release", &record.id, &look.key).await?;
        let_go(look, &record.id, |record| record.held_by = None).await?;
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
