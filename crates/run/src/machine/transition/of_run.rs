//! The events of a run as a whole.

use plangate_base::{Code, Span, StageKey, Time};
use plangate_spec::RunSpec;
use serde_json::json;

use super::{Change, Effect, Records, Reply, Write};
use crate::{
    machine::event::{Event, RunEvent, StageEvent},
    records::{
        audit::AuditEntry,
        drift::{DriftStatus, SCHEDULE},
        intent::Intent,
        outbox::{Message, MessageKind},
        run::Run,
        status::Status,
    },
};

pub(super) fn change(records: &Records, spec: &RunSpec, event: &RunEvent, now: Time) -> Change {
    let mut run = records.run.clone();
    run.note(&records.reports);
    // A run that has yet to undo something is not over.
    run.give_turns(spec);
    let mut change = Change::default();
    match event {
        RunEvent::StagesMoved => {}
        RunEvent::Cancelled(reason) | RunEvent::CancelledByHand(reason, _) => {
            change.reply = Reply::taken_if(run.cancel(reason));
            if let RunEvent::CancelledByHand(_, entry) = event
                && run.ended_at.is_none()
            {
                change.writes.push(Write::Audit(AuditEntry::clone(entry)));
                run.cancelled_at.get_or_insert(now);
                change.reply = Reply::Taken;
            }
            // A stage that moves at this moment is either in the reports that are read after this write, or sees the stop.
            change
                .first
                .push(Event::Run(run.id.clone(), RunEvent::Stopping));
        }
        RunEvent::Superseded(by) => {
            run.supersede(by);
            change
                .first
                .push(Event::Run(run.id.clone(), RunEvent::Stopping));
        }
        RunEvent::Stopping => {
            let keys = run.active().map(|stage| StageKey {
                run: run.id.clone(),
                stage: stage.clone(),
            });
            change
                .afterwards
                .extend(keys.map(|key| Event::of_stage(&key, StageEvent::Tick)));
        }
        RunEvent::ExecutionEnded { execution, status } => {
            if let Some(part) = run.take_over(execution, status) {
                change
                    .effects
                    .push(Effect::StartExecution(Box::new(run.clone()), part));
            }
        }
        RunEvent::Finished { drift } => {
            if let Some(status) = run.verdict().filter(|_| run.ended_at.is_none()) {
                run.ended_at = Some(now);
                run.drift = *drift;
                change.send(last_messages(&run, status, now));
            }
        }
    }
    change.write_run(run, &records.run, spec, now);
    change
}

fn last_messages(run: &Run, status: Status, now: Time) -> Vec<Message> {
    let detail =
        json!({"run": run.id, "pipeline": run.pipeline, "status": status, "error": run.error});
    let kinds = (status == Status::RollbackFailed)
        .then_some("Rollback Failed")
        .into_iter()
        .chain(["Run Ended"]);
    let event = |kind: &str| MessageKind::Event {
        run: Some(run.id.clone()),
        kind: kind.to_owned(),
        detail: detail.clone(),
    };
    let mut messages: Vec<Message> = kinds
        .map(|kind| Message::new("ended", now, event(kind)))
        .collect();

    let is_cancelled = run
        .error
        .as_ref()
        .is_some_and(|error| error.code == Code::Cancelled);
    if let Intent::CheckDrift { provisioner } = &run.intent
        && run.drift == Some(DriftStatus::Inconclusive)
        && run.starter == SCHEDULE
        && !is_cancelled
    {
        let again = MessageKind::Check {
            provisioner: provisioner.clone(),
            generation: None,
            due: now,
        };
        messages.push(Message::new(run.id.as_str(), now + Span::minutes(1), again));
    }
    messages
}
