//! What a drift check came to.

use anyhow::Result;
use plangate_base::{Code, ProvisionerId, Span, StageKey};
use plangate_run::{
    drift::{DriftCheck, DriftStatus},
    intent::Intent,
    notice::Notice,
    outbox::{Message, Work},
    provisioner::Provisioner,
    queue::{Queue, Resource},
    run::Run,
};
use plangate_runner::now;
use plangate_store::Write;
use serde_json::json;

use super::{control::Control, outbox::writes};

pub const STARTER: &str = "plangate:drift";

/// Whether a run may be changing the provisioner at this moment. One that only waits for approval is not.
pub async fn is_changing(control: &Control, id: &ProvisionerId) -> Result<bool> {
    let queue = control.records.get_or(Queue::new(Resource::Provisioner(id.clone()))).await?;
    match queue.entries.first() {
        Some(holder) => Ok(control.load(&holder.stage).await?.stage.is_changing(id)),
        None => Ok(false),
    }
}

/// Puts the result on the run, and returns what else must be written with it.
pub async fn conclude(control: &Control, run: &mut Run, id: &ProvisionerId) -> Result<Vec<Option<Write>>> {
    let loaded = control.load(&StageKey { run: run.id.clone(), stage: id.into() }).await?;
    // In this order, an apply that ends between the two readings shows in the second.
    let changing = is_changing(control, id).await?;
    let mut provisioner = control.records.get_or(Provisioner::new(id.clone())).await?;
    let cancelled = run.error.as_ref().is_some_and(|error| error.code == Code::Cancelled);
    if cancelled || changing || loaded.spec.check != Some(provisioner.fingerprint()) {
        run.drift = Some(DriftStatus::Inconclusive);
        let again = Work::Check { provisioner: id.clone(), generation: None, due: now() };
        return writes(
            (run.starter == STARTER && !cancelled)
                .then(|| Message::new(run.id.as_str(), now() + Span::minutes(1), again)),
        );
    }
    let plan = loaded.stage.steps.iter().find_map(|step| step.planned.as_ref());
    let check = DriftCheck::new(
        Some(run.id.clone()),
        plan.map(|plan| &plan.facts),
        run.error.clone(),
        run.created_at,
    );
    run.drift = Some(check.status);
    let mut all = writes(record(control, &mut provisioner, check))?;
    all.push(provisioner.write()?);
    Ok(all)
}

/// Keeps the result, unless a later check has already come to one. Returns what follows from it.
pub fn record(control: &Control, provisioner: &mut Provisioner, check: DriftCheck) -> Vec<Message> {
    let name = match check.status {
        DriftStatus::Clean => "DriftClean",
        DriftStatus::Drifted => "DriftFound",
        _ => "DriftErrors",
    };
    control.measure(name, 1, json!({"provisioner": provisioner.id}));
    if provisioner.drift.as_ref().is_some_and(|known| known.at > check.at) {
        return Vec::new();
    }
    let mut next = Vec::new();
    if check.differs_from(provisioner.drift.as_ref()) {
        next.push(Work::Announce(Notice::drift(provisioner, &check)));
        let remedy = provisioner
            .watch()
            .and_then(|watch| watch.remedy)
            .filter(|_| check.status == DriftStatus::Drifted);
        let intent = remedy.map(|remedy| Intent::RemedyDrift { provisioner: provisioner.id.clone(), remedy });
        next.extend(intent.map(|intent| Work::Start { intent, by: STARTER.to_owned() }));
    }
    let cause = format!("{} {}", provisioner.id, check.at.0);
    provisioner.drift = Some(check);
    next.into_iter().map(|work| Message::new(&cause, now(), work)).collect()
}
