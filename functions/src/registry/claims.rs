//! The identifiers that a pipeline owns or shares. All are checked before any is written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{Code, Failure, PipelineName, ProvisionerId};
use plangate_fleet::{provisioner::Provisioner, registry::registration::Registration};
use plangate_pipeline::{file, project::Right};
use plangate_spec::ProvisionerSettings;
use plangate_store::schema::Key;

use super::definitions::definition;
use crate::{access::caller::Caller, control::Control, provisioners::records::StoredProvisioners};

/// A pipeline's identifiers, with what it says of each.
pub type Identifiers = BTreeMap<ProvisionerId, ProvisionerSettings>;

/// What one pipeline is about to take, and to drop.
pub struct Claims<'a> {
    caller: &'a Caller,
    pipeline: &'a Registration,
    wanted: &'a Identifiers,
    /// The entries of the other pipelines that own any of them. `None` for one that is not registered.
    owners: BTreeMap<PipelineName, Option<Registration>>,
}

impl<'a> Claims<'a> {
    /// With the records of the `wanted` and the `dropped`.
    pub async fn read(
        caller: &'a Caller,
        pipeline: &'a Registration,
        wanted: &'a Identifiers,
        dropped: &BTreeSet<ProvisionerId>,
    ) -> Result<(Self, StoredProvisioners)> {
        let control = caller.control;
        let records = control
            .stored_provisioners(wanted.keys().chain(dropped).cloned().collect())
            .await?;
        let names = records
            .values()
            .filter_map(|record| Some(record.owner.as_ref()?.pipeline.clone()));
        let mut owners = BTreeMap::from([(pipeline.name.clone(), None)]);
        for name in BTreeSet::from_iter(names.filter(|name| *name != pipeline.name)) {
            let entry = control
                .records
                .get::<Registration>(Key::pipeline(&name))
                .await?;
            owners.insert(name, entry.as_deref().cloned());
        }
        Ok((
            Self {
                caller,
                pipeline,
                wanted,
                owners,
            },
            records,
        ))
    }

    /// The record as it will be. Fails if the pipeline may not use the identifier.
    pub fn after(&self, before: &Provisioner) -> Result<Provisioner, Failure> {
        let (id, caller) = (&before.id, self.caller);
        let mut after = before.clone();
        let Some(settings) = self.wanted.get(id) else {
            after.leave_behind(&self.pipeline.name);
            return Ok(after);
        };
        let registered = match &before.owner {
            Some(owner) => self.owners.get(&owner.pipeline).ok_or_else(|| {
                let message = format!(
                    "pipeline `{}` has just taken provisioner `{id}`",
                    owner.pipeline
                );
                Failure::new(Code::ProvisionerTaken, message, "choose another identifier")
            })?,
            None => &None,
        };
        after.assign_to(self.pipeline, settings, registered.as_ref())?;
        // A freed identifier keeps its state, which is still its old team's to give away.
        if after.home.is_some() && after.team() != before.team() {
            caller.require(before.team(), Right::Own)?;
            if let Some(team) = before.team().filter(|_| self.pipeline.origin.is_some()) {
                let message = format!("provisioner `{id}` has a state of team `{team}`");
                let hint = "someone in both teams hands it over, by registering a pipeline of the new team that names it";
                return Err(Failure::new(Code::ProvisionerTaken, message, hint));
            }
        }
        after.follow_lifetime(&caller.identity.name, caller.control.now());
        Ok(after)
    }

    /// One that another pipeline has taken since it was checked is left to that.
    pub async fn write(
        &self,
        records: StoredProvisioners,
    ) -> Result<BTreeMap<ProvisionerId, Provisioner>> {
        let assign = |record: &mut Provisioner| {
            if let Ok(after) = self.after(record) {
                *record = after;
            }
        };
        self.caller
            .control
            .change_provisioners(records, &assign)
            .await
    }
}

/// The records as they would be once the pipeline had taken them. It writes nothing.
pub async fn check(
    caller: &Caller,
    pipeline: &Registration,
    wanted: &Identifiers,
) -> Result<Vec<Provisioner>> {
    let (claims, records) = Claims::read(caller, pipeline, wanted, &BTreeSet::new()).await?;
    Ok(records
        .values()
        .map(|record| claims.after(record))
        .collect::<Result<_, _>>()?)
}

/// For a run, whose identifiers may hold variables and so be new.
pub async fn take(
    caller: &Caller,
    pipeline: &Registration,
    wanted: &Identifiers,
) -> Result<BTreeMap<ProvisionerId, Provisioner>> {
    let (claims, records) = Claims::read(caller, pipeline, wanted, &BTreeSet::new()).await?;
    records
        .values()
        .try_for_each(|record| claims.after(record).map(drop))?;
    let written = claims.write(records).await?;
    written
        .values()
        .try_for_each(|record| claims.after(record).map(drop))?;
    Ok(written)
}

/// Brings the provisioners in line with the pipeline's entry as it is now, or with its having none.
/// Returns those of the `dropped` that have a state.
pub async fn finish(
    control: &'static Control,
    name: &PipelineName,
    dropped: &BTreeSet<ProvisionerId>,
) -> Result<Vec<ProvisionerId>> {
    let written = match control
        .records
        .get::<Registration>(Key::pipeline(name))
        .await?
    {
        Some(entry) => {
            let caller = Caller::automatic(control, &entry.updated_by).await?;
            let wanted = file::check_definition(&definition(control, &entry).await?)?.provisioners;
            let (claims, records) = Claims::read(&caller, &entry, &wanted, dropped).await?;
            claims.write(records).await?
        }
        None => {
            let records = control.stored_provisioners(dropped.clone()).await?;
            control
                .change_provisioners(records, &|record| record.leave_behind(name))
                .await?
        }
    };
    Ok(dropped
        .iter()
        .filter(|id| written[*id].was_left_by(name))
        .cloned()
        .collect())
}
