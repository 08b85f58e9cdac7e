//! What a drift check came to.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, ProvisionerId, Span, StageKey, arn};
use plangate_fleet::provisioner::Provisioner;
use plangate_plan::drift::{Call, DriftFindings};
use plangate_run::{
    records::{
        drift::{DriftCheck, DriftStatus},
        job::Job,
        queue::{Queue, Resource},
        run::Run,
    },
    steps::Step,
};
use plangate_store::schema::Key;
use serde_json::json;

use crate::control::{Control, transaction::Transaction};

const NAMED_RIVALS: usize = 5;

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
    let found = plan.and_then(|plan| Some((&plan.facts, plan.facts.drift_findings.clone()?)));
    let check = match (found, run.error.clone()) {
        (Some((facts, mut findings)), _) => {
            name_rivals(control, id, &mut findings).await?;
            DriftCheck::of_plan(run.id.clone(), facts, findings, run.created_at)
        }
        (None, Some(error)) if plan.is_none() => {
            DriftCheck::of_error(Some(run.id.clone()), error, run.created_at)
        }
        // Its plan was made before an upgrade.
        (None, _) => return Ok(DriftStatus::Inconclusive),
    };
    let status = check.status;
    record(control, id, check).await.map(|()| status)
}

/// For the calls that sessions of plangate's own have made. One run has often made many, and is read once.
async fn name_rivals(
    control: &Control,
    id: &ProvisionerId,
    findings: &mut DriftFindings,
) -> Result<()> {
    let runs = BTreeSet::from_iter(findings.calls().filter_map(|call| call.run.clone()));
    for run in runs {
        // It may be a run of another deployment.
        if control.records.get::<Run>(Key::run(&run)).await?.is_none() {
            continue;
        }
        let stages = control
            .stages
            .all(&run, &*control.spec(&run).await?)
            .await?;
        let steps = Vec::from_iter(stages.iter().flat_map(|stage| &stage.steps));
        let attributions = (findings.differences.iter_mut()).flat_map(|one| &mut one.changed_by);
        let calls = attributions.flat_map(|attribution| &mut attribution.calls);
        for call in calls.filter(|call| call.run.as_ref() == Some(&run)) {
            call.provisioners = rivals(id, call, &steps);
        }
    }
    Ok(())
}

/// The other provisioners that were being applied when the call was made. `steps` are those of its run.
fn rivals(id: &ProvisionerId, call: &Call, steps: &[&Step]) -> Vec<ProvisionerId> {
    let made_it = |step: &&Step| {
        let has_role = |job: &Job| {
            let role = job.permissions().role;
            job.purpose.is_of_apply()
                && role.is_some_and(|role| arn::matches(&role, &call.principal))
        };
        // CloudTrail gives whole seconds.
        let had_begun = step
            .started_at()
            .is_some_and(|start| start < call.at + Span::seconds(1));
        had_begun
            && step.ended_at().is_none_or(|end| call.at <= end)
            && step.job().is_some_and(has_role)
    };
    let others = steps
        .iter()
        .copied()
        .filter(made_it)
        .filter_map(|step| step.provisioner.clone());
    let others: BTreeSet<ProvisionerId> = others.filter(|other| other != id).collect();
    others.into_iter().take(NAMED_RIVALS).collect()
}

pub async fn record(control: &Control, id: &ProvisionerId, check: DriftCheck) -> Result<()> {
    let name = match check.status {
        DriftStatus::Clean => "DriftClean",
        DriftStatus::Drifted | DriftStatus::Failing => "DriftFound",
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
