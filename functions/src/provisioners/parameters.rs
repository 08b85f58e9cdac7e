//! Makes a provisioner's SSM parameters match its outputs, as far as Parameter Store and the stack's settings allow.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use plangate_aws::cause;
use plangate_fleet::provisioner::{Provisioner, parameters::Parameters};
use plangate_run::records::publication::{Parameter, Publication};
use plangate_spec::layout;

use crate::control::{Control, transaction::Transaction};

/// Writes only what differs, since Parameter Store takes three writes a second. Returns the names that are there.
pub async fn mirror(
    control: &Control,
    provisioner: &Provisioner,
    publication: &Publication<'_>,
) -> Result<BTreeSet<String>> {
    let is_on = control.settings.has_parameters(&provisioner.id);
    let wanted = if is_on {
        publication.parameters()
    } else {
        BTreeMap::new()
    };
    let mut known = provisioner.parameters.clone();
    if known.none && wanted.is_empty() {
        return Ok(BTreeSet::new());
    }
    if known.none {
        known = remember(control, provisioner, |known| known.none = false).await?;
    }
    let path = layout::parameters(publication.stack, publication.provisioner);
    let mut present = control.ports.parameters.under(&path).await?;

    // A parameter cannot change its type, and its history would keep what was once plain.
    let is_stale = |name: &String, old: &mut Parameter| {
        wanted.get(name).is_none_or(|new| new.secure != old.secure)
    };
    let stale: Vec<String> = present
        .extract_if(.., is_stale)
        .map(|(name, _)| name)
        .collect();
    for names in stale.chunks(10) {
        // Before, in case this function dies, and after, in case the call was slow.
        remember(control, provisioner, |known| {
            known.note_deletion(names, control.now())
        })
        .await?;
        control.ports.parameters.delete(names).await?;
        known = remember(control, provisioner, |known| {
            known.note_deletion(names, control.now())
        })
        .await?;
    }
    if wanted.is_empty() {
        remember(control, provisioner, |known| known.none = true).await?;
    }

    let mut changed = Vec::from_iter(
        wanted
            .into_iter()
            .filter(|(name, new)| present.get(name) != Some(new)),
    );
    changed.sort_by_key(|(name, _)| known.free_at(name));
    let mut has_room = true;
    for (name, parameter) in changed {
        if !present.contains_key(&name) {
            if !has_room {
                continue;
            }
            tokio::time::sleep(
                known
                    .free_at(&name)
                    .map_or(Duration::ZERO, |free| control.now().until(free)),
            )
            .await;
        }
        match control.ports.parameters.put(&name, &parameter).await {
            Ok(()) => _ = present.insert(name, parameter),
            Err(error) if cause(&error) == Some("ParameterLimitExceeded") => has_room = false,
            Err(error) => return Err(error),
        }
    }
    Ok(present.into_keys().collect())
}

async fn remember(
    control: &Control,
    provisioner: &Provisioner,
    change: impl Fn(&mut Parameters),
) -> Result<Parameters> {
    let change = |record: &mut Provisioner, _: &mut Transaction<'_>| {
        change(&mut record.parameters);
        Ok(())
    };
    Ok(control
        .change(provisioner.clone(), change)
        .await?
        .0
        .parameters)
}
