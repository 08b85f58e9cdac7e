//! What a change of a stage adds to the audit trail: its new decisions, and the applies that have ended.

use plangate_base::{Time, text::list};
use plangate_spec::{Action, StageSpec, ticket::Verdict};

use super::{Change, Write};
use crate::{
    machine::stage::Stage,
    records::{
        audit::{AuditEntry, of_decision},
        decision::Decision,
        outbox::{Message, MessageKind},
        run::Run,
    },
    steps::Step,
};

pub(super) fn record(
    stage: &Stage,
    before: &Stage,
    run: &Run,
    spec: &StageSpec,
    now: Time,
    change: &mut Change,
) {
    let mut entries = Vec::new();
    for (step, old) in stage.steps.iter().zip(&before.steps) {
        entries.extend(of_decisions(stage, step, old, now));
        if step.ended_at().is_some() && old.ended_at().is_none() {
            entries.extend(of_apply(stage, step, run, spec, now));
        }
    }
    // No role may delete and write to the trail in one commit, so a message then carries the entry.
    let deletes = change.writes.iter().any(|write| match write {
        Write::Queue(queue) => queue.entries.is_empty(),
        other => matches!(other, Write::LeftSlot(_)),
    });
    for entry in entries {
        match deletes {
            true => change.send([Message::new("audit", now, MessageKind::Audit(entry))]),
            false => change.writes.push(Write::Audit(entry)),
        }
    }
}

fn of_decisions(stage: &Stage, step: &Step, old: &Step, now: Time) -> Vec<AuditEntry> {
    let Some(approval) = step.approval() else {
        return Vec::new();
    };
    let plans = approval.plans.keys().filter_map(|plan| stage.step(plan));
    let provisioners: Vec<_> = plans.filter_map(|plan| plan.provisioner.clone()).collect();
    let entry = |decision: &Decision| {
        let action = match decision.verdict {
            Verdict::Approve => "approve",
            Verdict::Reject => "reject",
        };
        let comment = decision.comment.as_deref();
        let detail = of_decision(&stage.key.stage, &step.id, approval.digest(), comment);
        AuditEntry {
            provisioners: provisioners.clone(),
            ..AuditEntry::new(now, &decision.by, action, &stage.key.run, detail)
        }
    };
    let known = old.approval().map_or(0, |old| old.decisions.len());
    approval.decisions.iter().skip(known).map(entry).collect()
}

/// It is in the name of whoever started the run.
fn of_apply(
    stage: &Stage,
    step: &Step,
    run: &Run,
    spec: &StageSpec,
    now: Time,
) -> Option<AuditEntry> {
    let written = &spec.step(&step.id)?.action;
    let (id, plan) = written.applies()?;
    let action = match written {
        Action::Apply { .. } => "apply",
        Action::Adopt { .. } => "adopt",
        _ => "change_state",
    };
    let outcome = match step.error() {
        None => "succeeded",
        Some(_) if step.may_have_applied() => "failed part of the way",
        Some(_) => "failed before it began",
    };
    let mut parts = vec![format!("{outcome} in run {}", run.id)];
    if let Some(planned) = stage.step(plan).and_then(Step::planned) {
        parts.push(format!("planned: {}", planned.facts.counts()));
        parts.extend(
            planned
                .facts
                .commit
                .iter()
                .map(|commit| format!("commit {commit:.8}")),
        );
    }
    let revision = step.applied().and_then(|applied| applied.revision);
    parts.extend(revision.map(|number| format!("revision {number}")));
    parts.extend(step.undoes.then(|| "a rollback".to_owned()));
    let approvers = stage.approvers_of(plan);
    parts.extend((!approvers.is_empty()).then(|| format!("approved by {}", list(approvers))));
    parts.extend(step.error().map(|error| error.first_line().to_owned()));
    Some(AuditEntry::new(
        now,
        &run.starter,
        action,
        id,
        parts.join("; "),
    ))
}
