//! Keeps the list of a provisioner's objects, and finds its state without a run.

use anyhow::Result;
use plangate_base::{Digest, ProvisionerId};
use plangate_fleet::provisioner::{Provisioner, revision::Revision};
use plangate_plan::state::ManagedObject;
use plangate_spec::layout;
use plangate_store::{Listing, schema::Collection};

use crate::control::Control;

impl Control {
    /// Returns the key of their list, unless there are none. `known` is that of the list on record.
    pub async fn keep_objects(
        &self,
        id: &ProvisionerId,
        objects: &[ManagedObject],
        known: Option<&String>,
    ) -> Result<Option<String>> {
        if objects.is_empty() {
            return Ok(None);
        }
        let document = plangate_store::encode(&objects)?;
        let key = layout::objects(id, &Digest::of(&document));
        if known != Some(&key) {
            self.objects.put(&key, document.into_bytes()).await?;
        }
        Ok(Some(key))
    }

    /// For a backend of its own, it is as its last apply left it. `None` if only that backend has it.
    pub async fn stored_state(&self, record: &Provisioner) -> Result<Option<Vec<u8>>> {
        match (&record.home, record.managed_state()) {
            (None, _) => Ok(Some(Vec::new())),
            (_, Ok(key)) => self.objects.get(&key).await.map(Some),
            (_, Err(_)) => self.last_snapshot(record).await,
        }
    }

    /// An apply with no changes takes no snapshot.
    async fn last_snapshot(&self, record: &Provisioner) -> Result<Option<Vec<u8>>> {
        let listing = Listing {
            collection: Collection::revisions(&record.id),
            after: None,
            limit: 50,
            newest_first: true,
        };
        let (revisions, _) = self.records.page::<Revision>(listing).await?;
        let changed = revisions
            .iter()
            .find(|revision| revision.changed)
            .map(|revision| &revision.step);
        for step in [record.recorded.as_ref(), changed].into_iter().flatten() {
            let key = layout::snapshot(&record.id, step, "after");
            if self.objects.size(&key).await.is_some() {
                return Ok(Some(self.objects.get(&key).await?));
            }
        }
        Ok(None)
    }
}
