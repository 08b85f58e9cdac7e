//! Keeps a provisioner to its own state: not an empty one in the place of its last, and not another provisioner's.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plangate_base::{Digest, ProvisionerId, RunId};
use plangate_fleet::provisioner::{Provisioner, state_claim::StateClaim};
use plangate_spec::job::EarlierState;
use plangate_store::Stored;

use super::plans::open_revision;
use crate::{control::Control, provisioners::outputs::AT_ONCE};

impl Control {
    pub async fn earlier_states(
        &self,
        run: &RunId,
        provisioner: &Provisioner,
    ) -> Result<Vec<EarlierState>> {
        if let Some(home) = &provisioner.home {
            let own = EarlierState::Own {
                managed: home.managed,
                location: provisioner.state_location,
            };
            return Ok(Vec::from_iter(provisioner.holds_anything().then_some(own)));
        }
        let spec = self.spec(run).await?;
        // One may have been renamed or forgotten while the run waited.
        let mut left = self.provisioners(spec.left_behind.clone()).await?;
        left.retain(|record| record.was_left_by(&spec.pipeline));
        let reads: Vec<_> = left.iter().map(|record| self.left_state(record)).collect();
        stream::iter(reads).buffered(AT_ONCE).try_collect().await
    }

    async fn left_state(&self, record: &Provisioner) -> Result<EarlierState> {
        let number = record.latest.as_ref().map(|(number, _)| *number);
        let opened = match self.revision(&record.id, number).await? {
            Some(revision) => Some(open_revision(self, &revision).await?),
            None => None,
        };
        let (folder, resources) = opened
            .map(|opened| {
                (
                    opened.job_spec.inputs.folder,
                    opened.planned_changes.resources,
                )
            })
            .unzip();
        Ok(EarlierState::LeftBehind {
            provisioner: record.id.clone(),
            folder: folder.unwrap_or_default(),
            resources,
        })
    }

    /// Fails if another provisioner keeps its state at `location`.
    pub async fn check_state_claim(
        &self,
        id: &ProvisionerId,
        location: Digest,
    ) -> Result<Stored<StateClaim>> {
        let wanted = StateClaim {
            location,
            provisioner: id.clone(),
        };
        let claim = self.records.get_or(wanted).await?;
        if claim.provisioner != *id {
            claim.check_lapsed(&self.provisioner(&claim.provisioner).await?, id)?;
        }
        Ok(claim)
    }

    /// The same, and takes the location. Of two provisioners that try at once, one fails.
    pub async fn claim_state(&self, id: &ProvisionerId, location: Digest) -> Result<()> {
        let mut transaction = self.transaction();
        loop {
            let mut claim = self.check_state_claim(id, location).await?;
            let mut record = self.records.get_or(Provisioner::new(id.clone())).await?;
            claim.provisioner = id.clone();
            record.state_location = Some(location);
            transaction.save(&mut claim)?;
            transaction.save(&mut record)?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }
}
