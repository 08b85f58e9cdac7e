//! What a failed apply has left behind.

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId, StepKey};
use plangate_plan::changes::{Inventory, PlannedChanges, Progress};
use plangate_run::steps::Step;
use plangate_spec::{layout, protocol::Chunk, report::Artefact};

use crate::services::control::Control;

/// Trims the planned changes of a failed apply, and lists what it may have made if it was cut off before it could save.
pub async fn unrecorded(
    control: &Control,
    key: &StepKey,
    step: &Step,
    planned_changes: &mut PlannedChanges,
) -> Result<Option<(u32, Digest)>> {
    let inventory: Inventory = match step.job().and_then(|job| job.artefact(Artefact::Inventory)) {
        Some(sealed) => control.open(&sealed).await?,
        None => Inventory::new(),
    };
    let unrecorded = planned_changes.reconcile(&inventory, &progress(control, key).await?);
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

async fn progress(control: &Control, key: &StepKey) -> Result<Vec<Progress>> {
    let (mut progress, mut after) = (Vec::new(), None);
    loop {
        let (names, more) = control.objects.list(&layout::log(key), after, 32).await?;
        let chunks = names
            .iter()
            .map(|name| control.objects.get_document::<Chunk>(name))
            .collect::<Vec<_>>();
        progress.extend(
            futures::future::try_join_all(chunks)
                .await?
                .into_iter()
                .flat_map(|chunk| chunk.progress),
        );
        if !more {
            return Ok(progress);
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
