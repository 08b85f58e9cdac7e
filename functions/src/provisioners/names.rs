//! Follows a provisioner through its renames, for those that still read it by an old name.

use anyhow::Result;
use plangate_base::ProvisionerId;
use plangate_fleet::provisioner::{Provisioner, identifiers::MOST_FORMER_NAMES};
use plangate_spec::RunSpec;

use crate::control::Control;

/// One provisioner, as a run sees it.
pub struct Named {
    /// What the run's steps call it.
    pub id: ProvisionerId,
    /// The one that has its state and its outputs now.
    pub record: Provisioner,
}

impl Control {
    pub async fn named(&self, id: &ProvisionerId, spec: &RunSpec) -> Result<Named> {
        let mut record = self.provisioner(id).await?;
        for _ in 0..MOST_FORMER_NAMES {
            let Some(new) = record.renamed_to.clone() else {
                break;
            };
            record = self.provisioner(&new).await?;
        }
        let successor = spec.renames.iter().find(|(_, old)| **old == record.id);
        let id = successor.map_or(&record.id, |(new, _)| new).clone();
        if let Some(old) = spec
            .renames
            .get(&record.id)
            .filter(|_| record.home.is_none())
        {
            record = self.provisioner(old).await?;
        }
        Ok(Named { id, record })
    }
}
