//! Reads and changes many provisioners at once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use plangate_base::ProvisionerId;
use plangate_fleet::provisioner::Provisioner;
use plangate_store::{
    Stored,
    schema::{Collection, Key},
};

use super::outputs::AT_ONCE;
use crate::control::{Control, transaction::Transaction};

/// More are read with a query, which takes one call for each megabyte.
const MOST_READ_SINGLY: usize = 50;
/// Of the provisioners in one commit. Each may bring a few messages, and DynamoDB takes 100 items or 4 MB.
pub const BATCH: usize = 16;
const BATCHES_AT_ONCE: usize = 8;

pub type StoredProvisioners = BTreeMap<ProvisionerId, Stored<Provisioner>>;

impl Control {
    /// One that has no record is read as a new one. It is for the roles that may list provisioners.
    pub async fn stored_provisioners(
        &self,
        ids: BTreeSet<ProvisionerId>,
    ) -> Result<StoredProvisioners> {
        let mut found = StoredProvisioners::new();
        let mut singly: Vec<&ProvisionerId> = ids.iter().collect();
        if let [first, .., last] = singly[..]
            && ids.len() > MOST_READ_SINGLY
        {
            let range = self.records.range::<Provisioner>(
                Collection::provisioners(),
                Key::provisioner(first),
                Key::provisioner(last),
            );
            found.extend(
                range
                    .await?
                    .into_iter()
                    .map(|record| (record.id.clone(), record)),
            );
            singly.truncate(1);
        }
        let reads: Vec<_> = singly
            .into_iter()
            .map(|id| self.records.get_or(Provisioner::new(id.clone())))
            .collect();
        let read: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
        found.extend(read.into_iter().map(|record| (record.id.clone(), record)));
        let with_record = |id: ProvisionerId| {
            let record = found
                .remove(&id)
                .unwrap_or_else(|| Stored::new(Provisioner::new(id.clone())));
            (id, record)
        };
        Ok(ids.into_iter().map(with_record).collect())
    }

    /// Changes them some at a time, and writes only those that it makes a difference to.
    /// One that another writer has changed since it was read is read again first.
    pub async fn change_provisioners(
        &self,
        records: StoredProvisioners,
        change: &(dyn Fn(&mut Provisioner) + Sync),
    ) -> Result<BTreeMap<ProvisionerId, Provisioner>> {
        let (changing, same): (Vec<_>, Vec<_>) = records
            .into_values()
            .partition(|record| changed(record, change).is_some());
        let commits: Vec<_> = changing
            .chunks(BATCH)
            .map(|batch| self.change_batch(batch.to_vec(), change))
            .collect();
        let written: Vec<Vec<_>> = stream::iter(commits)
            .buffer_unordered(BATCHES_AT_ONCE)
            .try_collect()
            .await?;
        let all = written.into_iter().flatten().chain(same);
        Ok(all
            .map(|record| (record.id.clone(), record.into_inner()))
            .collect())
    }

    async fn change_batch(
        &self,
        mut batch: Vec<Stored<Provisioner>>,
        change: &(dyn Fn(&mut Provisioner) + Sync),
    ) -> Result<Vec<Stored<Provisioner>>> {
        let mut transaction = self.transaction();
        loop {
            for record in &mut batch {
                save_changed(&mut transaction, record, change)?;
            }
            if transaction.commit().await? {
                return Ok(batch);
            }
            let reads = batch
                .iter()
                .map(|record| self.records.get_or(Provisioner::new(record.id.clone())));
            batch = try_join_all(reads.collect::<Vec<_>>()).await?;
        }
    }
}

/// `None` if the change makes no difference to it.
pub fn changed(record: &Provisioner, change: &dyn Fn(&mut Provisioner)) -> Option<Provisioner> {
    let mut after = record.clone();
    change(&mut after);
    (after != *record).then_some(after)
}

/// One that has no record gets none, unless the change makes a difference.
pub fn save_changed(
    transaction: &mut Transaction<'_>,
    record: &mut Stored<Provisioner>,
    change: &dyn Fn(&mut Provisioner),
) -> Result<()> {
    if let Some(after) = changed(record, change) {
        **record = after;
        transaction.save(record)?;
    }
    Ok(())
}
