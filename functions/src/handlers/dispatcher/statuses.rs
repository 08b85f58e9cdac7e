//! What follows when a run's status changes.

use anyhow::Result;
use plangate_base::RunId;
use plangate_pipeline::project::Topic;
use plangate_run::{
    machine::announce::of_milestone,
    records::{
        intent::{Cause, Intent},
        notice::Notice,
        outbox::MessageKind,
        run::Run,
        status::Status,
    },
};
use serde_json::json;

use crate::{
    control::Control,
    fleet::{readers, reconcile},
};

pub async fn announce(
    control: &'static Control,
    id: &RunId,
    status: Status,
    previous: Option<Status>,
    sequence: u32,
) -> Result<Vec<MessageKind>> {
    let run = control.run(id).await?.into_inner();
    let mut next = Vec::from_iter(Notice::failure(&run, status).map(MessageKind::Announce));
    next.extend(follow(control, &run).await?);
    let indexed = match status {
        _ if sequence == 1 => control.list_run(id).await,
        Status::Queued | Status::Running => Ok(()),
        _ => control.note_health(&run).await,
    };
    // The announcement does not wait for it.
    next.extend(indexed.is_err().then(|| MessageKind::IndexRun(id.clone())));
    match (&run.intent, run.intent.cause()) {
        (_, Some(Cause::PullRequest { pull_request, .. })) if status.has_ended() => {
            next.push(MessageKind::Report(pull_request.clone()))
        }
        (Intent::RemedyDrift { provisioner, .. }, _) if status == Status::Succeeded => {
            next.push(MessageKind::Check {
                provisioner: provisioner.clone(),
                generation: None,
                due: control.now(),
            });
        }
        _ => {}
    }
    if status.has_ended() && !run.intent.only_looks() {
        next.extend(readers::note_changed_outputs(control, &run).await?);
        next.extend(reconcile::after_run(control, &run.pipeline).await?);
    }
    let detail = json!({
        "run": id, "pipeline": run.pipeline, "team": run.team, "command": json!(run.intent)["command"], "starter": run.starter,
        "status": status, "previous": previous, "sequence": sequence, "error": run.error.as_ref().filter(|_| status.has_ended()),
    });
    if !run.intent.only_looks() {
        let (spec, configured) = tokio::try_join!(control.spec(id), control.configured())?;
        next.extend(of_milestone(
            &run,
            &spec,
            &configured.project,
            status,
            sequence,
            &detail,
        ));
    }
    next.extend(
        control
            .emit_or_owe(Some(id), "Run Status Changed", detail)
            .await,
    );
    if status == Status::RollbackFailed {
        control.measure("RollbacksFailed", 1, json!({"run": id}));
    }
    Ok(next)
}

/// For a run that applies or undoes a pull request.
async fn follow(control: &Control, run: &Run) -> Result<Option<MessageKind>> {
    if run.intent.only_looks() {
        return Ok(None);
    }
    let pull_request = control.first_try(run).await?.intent.pull_request();
    Ok(pull_request.map(|pull_request| MessageKind::Follow {
        pull_request,
        run: run.id.clone(),
    }))
}

/// A second stage can come to wait with no change in its run's status.
pub async fn follow_approval(control: &Control, notice: &Notice) -> Result<Option<MessageKind>> {
    let Some(run) = notice
        .run
        .as_ref()
        .filter(|_| notice.topic == Topic::Approval)
    else {
        return Ok(None);
    };
    let run = control.run(run).await?;
    if run.has_shared_wave() {
        follow(control, &run).await
    } else {
        Ok(None)
    }
}
