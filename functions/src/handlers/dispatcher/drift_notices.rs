//! Gathers the provisioners that drift for one cause, so that people get one notice of it.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId, Span};
use plangate_fleet::drift_cause::DriftCause;
use plangate_run::records::{
    drift::DriftNews,
    intent::Intent,
    outbox::{Message, MessageKind},
    run::Run,
    status::Status,
};
use plangate_spec::drift::SPREAD;
use plangate_store::schema::Collection;

use crate::control::{Control, transaction::Transaction};

/// Of the messages that are due next.
const LOOKED_AHEAD: i32 = 500;

pub async fn file(control: &Control, news: &DriftNews) -> Result<Vec<MessageKind>> {
    let now = control.now();
    let mut has_left = false;
    if let Some(key) = news.left.filter(|_| news.left != news.joined) {
        let leave = |cause: &mut DriftCause, transaction: &mut Transaction<'_>| {
            let call = cause.leave(news, now);
            transaction.send(call.clone());
            Ok(call.is_some())
        };
        (_, has_left) = control.change(DriftCause::new(key, now), leave).await?;
    }
    let Some(key) = news.joined else {
        // With no cause on record, there are no others to wait for.
        return Ok(Vec::from_iter(
            (!has_left).then(|| MessageKind::Announce(news.notice.clone())),
        ));
    };
    let last = control.provisioner(&news.provisioner).await?.drift;
    let still_has_it = last.is_some_and(|check| check.findings.cause == Some(key));
    let join = |cause: &mut DriftCause, transaction: &mut Transaction<'_>| {
        transaction.send([cause.join(news, still_has_it, now)]);
        Ok(())
    };
    control.change(DriftCause::new(key, now), join).await?;
    Ok(Vec::new())
}

pub async fn announce(control: &Control, key: Digest) -> Result<()> {
    let blank = DriftCause::new(key, control.now());
    let known = control.records.get_or(blank.clone()).await?;
    let must_wait = known.may_wait(control.now()) && are_checks_to_come(control, &known).await?;
    let announce = |cause: &mut DriftCause, transaction: &mut Transaction<'_>| {
        transaction.send(cause.announce(must_wait, control.now()));
        Ok(())
    };
    control.change(blank, announce).await.map(drop)
}

/// Whether a check is under way or due soon, of one of the team's provisioners that has had none since the cause was found.
async fn are_checks_to_come(control: &Control, cause: &DriftCause) -> Result<bool> {
    let mut ids: BTreeSet<ProvisionerId> = BTreeSet::new();
    let soon = Message::position(control.now() + Span::seconds(SPREAD));
    for message in control
        .records
        .before::<Message>(Collection::outbox(), soon, LOOKED_AHEAD)
        .await?
    {
        if let MessageKind::Check { provisioner, .. } = &message.kind {
            ids.insert(provisioner.clone());
        }
    }
    for status in [Status::Queued, Status::Running] {
        for run in control
            .records
            .all::<Run>(Collection::runs_with(status))
            .await?
        {
            if let Intent::CheckDrift { provisioner } = run.intent {
                ids.insert(provisioner);
            }
        }
    }
    let records = control.stored_provisioners(ids).await?;
    Ok(records.values().any(|record| {
        let is_unchecked = record
            .drift
            .as_ref()
            .is_none_or(|last| last.at < cause.found_at && last.findings.cause != Some(cause.key));
        is_unchecked && record.live.is_some() && record.team() == cause.team()
    }))
}
