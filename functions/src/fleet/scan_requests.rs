//! Which branches to scan, for a repository or for a pipeline.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::PipelineName;
use plangate_fleet::{
    branch::{BranchState, POLL},
    registry::registration::Registration,
};
use plangate_pipeline::project::find;
use plangate_run::records::{
    outbox::MessageKind,
    scan::{Scan, ScanReason},
};
use plangate_spec::Source;
use plangate_store::schema::{Collection, Key};

use crate::{
    access::caller::Caller,
    control::{Control, errors::refusal},
    registry::{definitions::definitions, pipelines::with_defaults},
};

/// The scan for `sync`, of an entry of `repositories`.
pub async fn of_repository(control: &Control, name: &str, by: &str) -> Result<Vec<MessageKind>> {
    let configured = control.configured().await?;
    let entry = find("repository", name, &configured.project.repositories)?;
    let followed = configured
        .project
        .branch_of(&entry.origin(name, "").source());
    let scans = followed.map(|(repository, branch)| Scan {
        name: None,
        repository,
        branch,
        reason: ScanReason::Sync { by: by.to_owned() },
    });
    Ok(Vec::from_iter(scans.map(MessageKind::Scan)))
}

/// The scans of the branches that a pipeline reads or has read. With `None`, of those that any has come to follow.
pub async fn of_pipelines(
    control: &'static Control,
    only: Option<&PipelineName>,
) -> Result<Vec<MessageKind>> {
    let caller = Caller::automatic(control, POLL).await?;
    let mut entries: Vec<Registration> = match only {
        Some(name) => Vec::from_iter(
            control
                .records
                .get::<Registration>(Key::pipeline(name))
                .await?
                .as_deref()
                .cloned(),
        ),
        None => control.records.all(Collection::pipelines()).await?,
    };
    entries.retain(Registration::follows_branches);
    let known: Vec<BranchState> = control.records.all(Collection::branches()).await?;
    let mut scans = BTreeMap::new();
    for (entry, definition) in entries.iter().zip(definitions(control, &entries).await?) {
        let Ok(spec) = refusal(with_defaults(&caller, definition))? else {
            continue;
        };
        let followed: Vec<&BranchState> = known
            .iter()
            .filter(|state| state.pipelines.contains(&entry.name))
            .collect();
        let is_new = |source: &&Source| {
            !followed
                .iter()
                .any(|state| state.branch(caller.project()).feeds(source))
        };
        let sources = spec
            .plans()
            .flat_map(|(_, inputs)| inputs.sources())
            .filter(is_new);
        for (repository, branch) in sources.filter_map(|source| caller.project().branch_of(source))
        {
            let key = (
                repository.connector.clone(),
                repository.path.clone(),
                branch.clone(),
            );
            scans.insert(
                key,
                MessageKind::Scan(Scan {
                    name: None,
                    repository,
                    branch,
                    reason: ScanReason::Refresh,
                }),
            );
        }
    }
    let own = known
        .iter()
        .filter(|state| only.is_some_and(|name| state.pipelines.contains(name)));
    Ok(scans
        .into_values()
        .chain(own.map(|state| state.scan(ScanReason::Refresh)))
        .collect())
}
