//! Records what is live for the provisioners that an earlier release has applied, once after an upgrade.
//!
//! It is a function of its own because it reads both states and revisions, which the dispatcher may not.

use std::{fs::File, io::BufReader, path::Path, time::Duration};

use anyhow::Result;
use plangate_fleet::{commands::rollback::Opened, contents::Contents, provisioner::Provisioner};
use plangate_plan::{
    changes::PlannedChanges,
    state::{Envelope, StateFile},
    versions::ModuleCall,
};
use plangate_scan::configuration::{MODULE_LISTING, module_calls};
use plangate_store::{Listing, schema::Collection};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    control::{Control, errors::may_pass, transaction::Transaction},
    runs::plans::open_revision,
};

/// After this it begins no further provisioner.
const TIME: Duration = Duration::from_secs(45);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub after: Option<String>,
}

/// Returns what the next call is to start after, if there is more to do.
pub async fn handle(control: &Control, Request { after }: Request) -> Result<Option<String>> {
    let listing = Listing {
        collection: Collection::provisioners(),
        after: after.as_deref(),
        limit: 100,
        newest_first: false,
    };
    let (records, next) = control.records.page::<Provisioner>(listing).await?;
    let end = Instant::now() + TIME;
    for record in records.iter().filter(|record| record.home.is_some()) {
        match fill_in(control, record).await {
            Err(error) if may_pass(&error) => return Err(error),
            // One that can never be read must not keep the others unread.
            Err(error) => tracing::error!("passing over {}: {error:#}", record.id),
            Ok(()) => {}
        }
        if Instant::now() > end {
            return Ok(Some(record.id.to_string()));
        }
    }
    Ok(next)
}

async fn fill_in(control: &Control, record: &Provisioner) -> Result<()> {
    let blank = Contents::new(record.id.clone());
    let known = control.records.get_or(blank.clone()).await?.into_inner();
    let mut contents = known.clone();
    let live = match control.revision(&record.id, record.live).await? {
        Some(revision) => Some(open_revision(control, &revision).await?),
        None => None,
    };
    if let Some(live) = live.as_ref().filter(|_| contents.engine.is_none()) {
        let changes = PlannedChanges {
            modules: Some(modules(control, live).await?),
            ..live.planned_changes.clone()
        };
        contents.take_revision(&live.job_spec.tools.release(), &changes);
    }
    if contents.objects.is_none() {
        let changes = live.as_ref().map(|live| &live.planned_changes);
        let bytes = control.stored_state(record).await?;
        match bytes.filter(|bytes| !Envelope::of(bytes).is_encrypted()) {
            Some(bytes) => {
                let state = StateFile::parse(&bytes)?;
                let mut secrets = state.sensitive();
                secrets.extend(
                    changes
                        .map(|changes| changes.secrets.clone())
                        .unwrap_or_default(),
                );
                let objects = state.objects(&secrets.declared_redactor());
                let key = control.keep_objects(&record.id, &objects, None).await?;
                contents.take_objects(&objects, key);
            }
            None if changes.is_some() => contents.take_unread_state(changes),
            None => {}
        }
    }
    // An apply that has ended meanwhile knows better.
    let keep = |stored: &mut Contents, _: &mut Transaction<'_>| {
        if *stored == known {
            *stored = contents.clone();
        }
        Ok(())
    };
    control.change(blank, keep).await.map(drop)
}

/// The revision's source is as `init` left it, with its list of modules.
async fn modules(control: &Control, live: &Opened) -> Result<Vec<ModuleCall>> {
    let source = control.keys.unlock(&live.revision.source).await?;
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("source");
    control
        .objects
        .download(&source.object, &source.digest, &file)
        .await?;
    let mut sealed = BufReader::new(File::open(&file)?);
    let mut archive = plangate_seal::open(&source.key, &source.object, &mut sealed)?;
    let listings = plangate_seal::archive::read_files(&mut archive, MODULE_LISTING)?;
    let own = Path::new(&live.job_spec.inputs.folder);
    // Terragrunt runs the engine in a folder beneath the unit's.
    let folders = listings
        .iter()
        .filter_map(|(path, listing)| Some((path.ancestors().nth(3)?, listing)));
    let is_its = |(folder, _): &(&Path, _)| {
        *folder == own || folder.starts_with(own.join(".terragrunt-cache"))
    };
    let Some((folder, listing)) = folders
        .filter(is_its)
        .min_by_key(|(folder, _)| folder.iter().count())
    else {
        return Ok(Vec::new());
    };
    let mut calls = module_calls(listing, folder)?;
    let redactor = live.planned_changes.secrets.declared_redactor();
    calls
        .iter_mut()
        .for_each(|call| call.source = redactor.redact(&call.source));
    Ok(calls)
}
