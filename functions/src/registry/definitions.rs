//! Pipelines' definitions, which the bucket has under their digests.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Code, Digest, Failure, ProvisionerId};
use plangate_fleet::registry::registration::Registration;
use plangate_pipeline::definition::Definition;
use plangate_spec::layout;

use crate::{control::Control, provisioners::outputs::AT_ONCE};

pub async fn definition(control: &Control, entry: &Registration) -> Result<Definition> {
    let key = layout::definition(&entry.name, &entry.definition);
    if let Some(document) = control.definitions.get(&key) {
        return plangate_store::decode(&document);
    }
    let document: Arc<[u8]> = control.objects.get(&key).await?.into();
    control
        .definitions
        .keep(key, document.clone(), document.len());
    plangate_store::decode(&document)
}

/// Of each entry, in the same order.
pub async fn definitions(control: &Control, entries: &[Registration]) -> Result<Vec<Definition>> {
    let reads: Vec<_> = entries
        .iter()
        .map(|entry| definition(control, entry))
        .collect();
    stream::iter(reads).buffered(AT_ONCE).try_collect().await
}

/// Stores the registered file over other sources, for a preview by someone who need not own it.
///
/// Whoever made `survey` chose what it says, so it gets no outputs of other pipelines that the registered one does not.
pub async fn store_for_preview(
    control: &Control,
    entry: &Registration,
    sources: Definition,
) -> Result<Digest> {
    let registered = definition(control, entry).await?;
    let mut source_scan = sources.source_scan;
    // A working tree's scan knows nothing of a rename that still waits.
    for (id, earlier) in &registered.source_scan.moved_from {
        source_scan
            .moved_from
            .entry(id.clone())
            .or_insert(earlier.clone());
    }
    let found: Vec<ProvisionerId> = source_scan
        .found
        .iter()
        .map(|found| found.identifier(entry.name.as_str()))
        .collect();
    for (id, links) in &mut source_scan.links {
        let had = registered
            .source_scan
            .links
            .get(id)
            .cloned()
            .unwrap_or_default();
        links.retain(|other| {
            entry.provisioners.contains(other)
                || found.contains(other)
                || had.all().any(|linked| linked == other)
        });
    }
    let new = found
        .into_iter()
        .filter(|id| !entry.provisioners.contains(id))
        .collect();
    for record in control.provisioners(new).await? {
        if record
            .owner
            .as_ref()
            .is_some_and(|owner| owner.pipeline != entry.name)
        {
            let message = format!(
                "a new root module would be the provisioner `{}`, which is another pipeline's",
                record.id
            );
            return Err(Failure::new(
                Code::ProvisionerTaken,
                message,
                "give the folder another name",
            )
            .into());
        }
    }
    for upload in sources.uploads.values() {
        require_upload(control, &layout::source(&upload.digest)).await?;
    }
    let uploads = registered
        .uploads
        .clone()
        .into_iter()
        .chain(sources.uploads)
        .collect();
    let definition = Definition {
        uploads,
        source_scan,
        ..registered
    };
    let digest = Digest::of(serde_json::to_vec(&definition)?);
    control
        .objects
        .put_document(&layout::definition(&entry.name, &digest), &definition)
        .await?;
    Ok(digest)
}

pub async fn require_upload(control: &Control, key: &str) -> Result<()> {
    if control.objects.exists(key).await? {
        return Ok(());
    }
    Err(Failure::new(
        Code::InvalidRequest,
        format!("{key} has not been uploaded"),
        "POST /uploads gives a link to send it to",
    )
    .into())
}
