//! The pipelines that follow a branch, and what a runner is asked about it.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::ProvisionerId;
use plangate_fleet::registry::registration::Registration;
use plangate_pipeline::{branch::Branch, definition::Definition};
use plangate_spec::{RunSpec, source_scan::PipelineFile};
use plangate_store::schema::Collection;

use crate::{
    access::caller::Caller,
    control::errors::refusal,
    provisioners::records::StoredProvisioners,
    registry::{
        definitions::definitions, pipelines::with_defaults, register, source_scans::ScanTarget,
    },
};

/// A pipeline that reads a branch.
pub struct TriggeredPipeline {
    pub entry: Registration,
    pub definition: Definition,
    pub spec: RunSpec,
    pub records: StoredProvisioners,
}

impl TriggeredPipeline {
    pub fn file(&self) -> PipelineFile {
        PipelineFile {
            path: self.entry.origin.as_ref().map(|origin| origin.file.clone()),
            text: self.definition.text.clone(),
        }
    }

    /// Whether a scan of the branch finds all that its `discover` could.
    pub fn discovers_in(&self, branch: &Branch<'_>) -> bool {
        let found = self
            .definition
            .source_scan
            .found
            .iter()
            .map(|found| found.identifier(self.entry.name.as_str()));
        let sources: BTreeMap<&ProvisionerId, _> = self
            .spec
            .plans()
            .map(|(id, inputs)| (id, &inputs.source))
            .collect();
        let fed: Vec<bool> = found
            .map(|id| sources.get(&id).is_none_or(|source| branch.feeds(source)))
            .collect();
        !fed.is_empty() && !fed.contains(&false) && self.definition.uploads.is_empty()
    }
}

/// A pipeline's plans are posted with the connector's token, so its team must be granted that connector.
pub async fn triggered_pipelines(
    caller: &Caller,
    branch: &Branch<'_>,
    is_wanted: fn(&Registration) -> bool,
) -> Result<Vec<TriggeredPipeline>> {
    let control = caller.control;
    // The index of those with triggers can lag a pipeline that has just been read from git.
    let mut entries = BTreeMap::new();
    for listed in control
        .records
        .all::<Registration>(Collection::triggered())
        .await?
    {
        entries.insert(listed.name.clone(), listed);
    }
    for (name, _) in branch.entries().collect::<Vec<_>>() {
        entries.retain(|_, entry| {
            entry
                .origin
                .as_ref()
                .is_none_or(|origin| origin.repository != *name)
        });
        entries.extend(
            register::registered(control, name)
                .await?
                .into_values()
                .map(|entry| (entry.name.clone(), entry)),
        );
    }
    let is_granted = |entry: &Registration| {
        let connector = &branch.repository.connector;
        !branch.repository.has_host()
            || branch
                .project
                .granted_connector(entry.team.as_deref(), connector)
                .is_ok()
    };
    let entries: Vec<Registration> = (entries.into_values())
        .filter(|entry| is_wanted(entry) && is_granted(entry))
        .collect();
    let definitions = definitions(control, &entries).await?;
    let mut found = Vec::new();
    for (entry, definition) in entries.into_iter().zip(definitions) {
        let spec = match refusal(with_defaults(caller, definition.clone()))? {
            Ok(spec) => spec,
            Err(failure) => {
                tracing::warn!("pipeline {} cannot be triggered: {failure}", entry.name);
                continue;
            }
        };
        if spec
            .plans()
            .any(|(_, inputs)| inputs.sources().any(|source| branch.feeds(source)))
        {
            found.push(TriggeredPipeline {
                entry,
                definition,
                spec,
                records: BTreeMap::new(),
            });
        }
    }
    let ids = found
        .iter()
        .flat_map(|triggered| triggered.spec.provisioners.keys().cloned());
    let records = control.stored_provisioners(ids.collect()).await?;
    for triggered in &mut found {
        let ids = triggered.spec.provisioners.keys();
        triggered.records = ids.map(|id| (id.clone(), records[id].clone())).collect();
    }
    Ok(found)
}

/// How to reach the branch, with the patterns of its pipeline files. `None` if nothing follows it.
pub fn target(
    branch: &Branch<'_>,
    triggered_pipelines: &[TriggeredPipeline],
) -> Option<ScanTarget> {
    let of_entries = branch
        .entries()
        .map(|(_, entry)| (entry.git.as_str(), entry.connector.as_deref()));
    let inputs = || {
        triggered_pipelines
            .iter()
            .flat_map(|triggered| triggered.spec.plans())
            .map(|(_, inputs)| inputs)
    };
    let sources = inputs()
        .flat_map(|inputs| inputs.sources())
        .filter(|source| branch.feeds(source));
    let (url, connector) = of_entries
        .chain(sources.filter_map(|source| source.address()))
        .next()?;
    Some(ScanTarget {
        url: url.to_owned(),
        connector: connector.map(str::to_owned),
        branch: branch.name.to_owned(),
        is_default_branch: branch.repository.default_branch == branch.name,
        patterns: branch
            .entries()
            .flat_map(|(_, entry)| entry.pipelines.0.clone())
            .collect(),
        with_terragrunt: inputs().any(|inputs| inputs.uses_terragrunt()),
        ..ScanTarget::default()
    })
}
