//! What a failed apply has left behind.

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId, StepKey};
use plangate_plan::{
    changes::{PlannedChanges, Progress},
    resource_outcomes::resource_outcomes,
    state::Inventory,
};
use plangate_run::steps::{Step, apply::Applied};
use plangate_spec::{layout, protocol::Chunk, report::Artefact};

use crate::control::Control;

/// Trims the planned changes of a failed apply, and stores how far it came.
pub async fn account_for(
    control: &Control,
    key: &StepKey,
    step: &Step,
    planned_changes: &mut PlannedChanges,
) -> Result<Applied> {
    let Chunk {
        progress,
        operations,
        ..
    } = reports(control, key).await?;
    let mut applied = Applied::default();
    // If the log has none, that does not show that nothing was begun.
    if !operations.is_empty() {
        let resource_outcomes =
            resource_outcomes(planned_changes, &operations, !step.was_recovered());
        let digest = Digest::of(serde_json::to_vec(&resource_outcomes)?);
        control
            .objects
            .put_document(&layout::resource_outcomes(key, &digest), &resource_outcomes)
            .await?;
        applied.resource_outcomes = Some(digest);
    }
    applied.unrecorded = unrecorded(control, key, step, planned_changes, &progress).await?;
    Ok(applied)
}

/// Lists what it may have made if it was cut off before it could save.
async fn unrecorded(
    control: &Control,
    key: &StepKey,
    step: &Step,
    planned_changes: &mut PlannedChanges,
    progress: &[Progress],
) -> Result<Option<(u32, Digest)>> {
    let inventory: Inventory = match step.job().and_then(|job| job.artefact(Artefact::Inventory)) {
        Some(sealed) => control.open(&sealed).await?,
        None => Inventory::new(),
    };
    let unrecorded = planned_changes.reconcile(&inventory, progress);
    if !step.was_recovered() || unrecorded.is_empty() {
        return Ok(None);
    }
    let digest = Digest::of(serde_json::to_vec(&unrecorded)?);
    control
        .objects
        .put_document(&layout::unrecorded(key, &digest), &unrecorded)
        .await?;
    Ok(Some((unrecorded.len() as u32, digest)))
}

/// All that went up with the log, less its text.
async fn reports(control: &Control, key: &StepKey) -> Result<Chunk> {
    let (mut all, mut after) = (Chunk::default(), None);
    loop {
        let (names, more) = control.objects.list(&layout::log(key), after, 32).await?;
        let chunks = names
            .iter()
            .map(|name| control.objects.get_document::<Chunk>(name))
            .collect::<Vec<_>>();
        for chunk in futures::future::try_join_all(chunks).await? {
            all.progress.extend(chunk.progress);
            all.operations.extend(chunk.operations);
        }
        if !more {
            return Ok(all);
        }
        after = names.last().cloned();
    }
}

/// The snapshot of a state that the backend refused, unless the recovery says that it has been pushed.
pub async fn unsaved_state(
    control: &Control,
    key: &StepKey,
    id: &ProvisionerId,
    step: &Step,
) -> Result<Option<String>> {
    let may_be_unsaved =
        step.was_recovered() && step.report().is_none_or(|report| report.failure.is_some());
    let is_kept = may_be_unsaved
        && control
            .objects
            .exists(&layout::snapshot(id, key, "errored"))
            .await?;
    Ok(is_kept.then(|| layout::snapshot_name(key, "errored")))
}
