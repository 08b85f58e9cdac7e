//! Reads a revision, and finds the run that gave it its values.

use anyhow::Result;
use plangate_base::{ProvisionerId, RunId};
use plangate_fleet::provisioner::revision::Revision;
use plangate_store::{Stored, schema::Key};

use crate::control::Control;

impl Control {
    pub async fn revision(
        &self,
        id: &ProvisionerId,
        number: Option<u32>,
    ) -> Result<Option<Revision>> {
        let Some(number) = number else {
            return Ok(None);
        };
        let found = self.records.get(Key::revision(id, number)).await?;
        Ok(found.map(Stored::into_inner))
    }

    /// The run of a pipeline whose variables the revision has. A rollback or a remedy has those of an earlier one.
    pub async fn origin_of(
        &self,
        id: &ProvisionerId,
        mut number: Option<u32>,
    ) -> Result<Option<RunId>> {
        while let Some(revision) = self.revision(id, number).await? {
            let run = self.run(revision.run()).await?;
            if revision.restores.is_none() && run.intent.reads_the_pipeline() {
                return Ok(Some(run.id.clone()));
            }
            number = revision.restores.or(revision.previous);
        }
        Ok(None)
    }
}
