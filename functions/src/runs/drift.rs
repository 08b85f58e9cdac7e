//! What a drift check came to.

use anyhow::Result;
use plangate_base::{Code, ProvisionerId, StageKey};
use plangate_fleet::provisioner::Provisioner;
use plangate_run::{
    records::{
        drift::{DriftCheck, DriftStatus},
        queue::{Queue, Resource},
        run::Run,
    },
    steps::Step,
};
use serde_json::json;

use crate::control::{Control, transaction::Transaction};

/// Whether a run may be changing the provisioner at this moment. One that only waits for approval is not.
pub async fn is_changing(control: &Control, id: &ProvisionerId) -> Result<bool> {
    let queue = control
        .records
        .get_or(Queue::new(Resource::Provisioner(id.clone())))
        .await?;
    match queue.entries.first() {
        Some(holder) => Ok(control.load(&holder.stage).await?.stage.is_changing(id)),
        None => Ok(false),
    }
}

/// What the check of a run that has been through its stage came to. A result is put on the provisioner's record.
pub async fn conclude(control: &Control, run: &Run, id: &ProvisionerId) -> Result<DriftStatus> {
    let loaded = control
        .load(&StageKey {
            run: run.id.clone(),
            stage: id.into(),
        })
        .await?;
    // In this order, an apply that ends between the two readings shows in the second.
    let is_changing = is_changing(control, id).await?;
    let has_changed = loaded.spec.check != Some(control.provisioner(id).await?.fingerprint());
    if is_changing
        || has_changed
        || run
            .error
            .as_ref()
            .is_some_and(|error| error.code == Code::Cancelled)
    {
        return Ok(DriftStatus::Inconclusive);
    }
    let plan = loaded.stage.steps.iter().find_map(Step::planned);
    let check = DriftCheck::new(
        Some(run.id.clone()),
        plan.map(|plan| &plan.facts),
        run.error.clone(),
        run.created_at,
    );
    let status = check.status;
    record(control, id, check).await.map(|()| status)
}

pub async fn record(control: &Control, id: &ProvisionerId, check: DriftCheck) -> Result<()> {
    let name = match check.status {
        DriftStatus::Clean => "DriftClean",
        DriftStatus::Drifted => "DriftFound",
        _ => "DriftErrors",
    };
    control.measure(name, 1, json!({"provisioner": id}));
    let note = |provisioner: &mut Provisioner, transaction: &mut Transaction<'_>| {
        transaction.send(provisioner.record_check(check.clone(), control.now()));
        Ok(())
    };
    control
        .change(Provisioner::new(id.clone()), note)
        .await
        .map(drop)
}
