//! What a pull request's commit does to the provisioners of one pipeline: which it changes, renames and removes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_api::review::Removed;
use plangate_base::{Digest, ProvisionerId};
use plangate_pipeline::{
    branch::Branch,
    definition::Definition,
    file,
    project::PipelineRepository,
    source_scan::{ScanResult, ScannedFile},
};
use plangate_spec::{Inputs, RunSpec};

use crate::{
    access::caller::Caller,
    fleet::{sync, triggered_pipelines::TriggeredPipeline},
    registry::{definitions::store_for_preview, pipelines::with_defaults},
};

pub struct Touched {
    /// All that follow the branch, each with whether it reads a changed file.
    pub provisioners: BTreeMap<ProvisionerId, bool>,
    /// Set if the commit has other root modules or other dependencies than the branch.
    pub definition: Option<Digest>,
    /// Those in force that no pipeline would have after the merge, under any name.
    pub removed: BTreeSet<ProvisionerId>,
}

/// A scan of the pull request's commit.
pub struct ScannedCommit<'a> {
    scanned: &'a ScanResult,
    /// By repository: its pipeline files, as their runs would be after the merge. One with an invalid file is left out.
    after_merge: BTreeMap<String, Vec<RunSpec>>,
}

impl<'a> ScannedCommit<'a> {
    pub fn new(
        scanned: &'a ScanResult,
        branch: &Branch<'_>,
        pipelines: &[TriggeredPipeline],
    ) -> Self {
        let in_force: BTreeMap<(&String, &String), &TriggeredPipeline> = (pipelines.iter())
            .filter_map(|triggered| {
                let origin = triggered.entry.origin.as_ref()?;
                Some(((&origin.repository, &origin.file), triggered))
            })
            .collect();
        let run_of = |name: &String, entry: &PipelineRepository, file: &ScannedFile| {
            let mut definition = sync::definition_of(name, entry, file).ok()?;
            if let Some(triggered) = in_force.get(&(name, file.file.path.as_ref()?)) {
                let before = &triggered.definition.source_scan;
                let pipeline = triggered.entry.name.as_str();
                (definition.source_scan).follow_moves(before, pipeline, &scanned.moves);
            }
            Some(file::check_definition(&definition).ok()?.sample)
        };
        let of_repository = |(name, entry): (&String, &PipelineRepository)| {
            let patterns = entry.patterns().ok()?;
            let is_its = |file: &&ScannedFile| {
                (file.file.path.as_ref()).is_some_and(|path| patterns.fit(path))
            };
            let runs = (scanned.files.iter().filter(is_its)).map(|file| run_of(name, entry, file));
            Some((name.clone(), runs.collect::<Option<_>>()?))
        };
        Self {
            scanned,
            after_merge: branch.entries().filter_map(of_repository).collect(),
        }
    }
}

impl Touched {
    /// `commit` comes with the pipeline's place among those that the scan was given. `changed` is `None` for all files.
    pub async fn of(
        caller: &Caller,
        branch: &Branch<'_>,
        triggered: &TriggeredPipeline,
        commit: Option<(&ScannedCommit<'_>, usize)>,
        changed: Option<&BTreeSet<String>>,
    ) -> Result<Self> {
        let (in_force, registered) = (&triggered.spec, &triggered.definition.source_scan);
        let (mut spec, mut digest, mut after) = (in_force.clone(), None, None);
        if let Some((
            ScannedCommit {
                scanned,
                after_merge,
            },
            index,
        )) = commit
            && (triggered.entry.origin.is_some() || triggered.discovers_in(branch))
            && let Some(Ok(mut source_scan)) = scanned
                .given
                .get(index)
                .map(|file| file.source_scan.clone())
        {
            let origin = triggered.entry.origin.as_ref();
            after = origin.and_then(|origin| after_merge.get(&origin.repository));
            source_scan.follow_moves(registered, in_force.pipeline.as_str(), &scanned.moves);
            if let Some(after) = after {
                let written = file::check_definition(&triggered.definition)?.pipeline;
                source_scan.fit_to_pipeline_in_force(&written, registered, in_force, after);
            }
            if source_scan != *registered {
                let definition = Definition {
                    source_scan,
                    ..triggered.definition.clone()
                };
                spec = with_defaults(caller, definition.clone())?;
                digest =
                    Some(store_for_preview(caller.control, &triggered.entry, definition).await?);
            }
        }
        let nothing = ScanResult::default();
        let scanned = commit.map_or(&nothing, |(commit, _)| commit.scanned);
        let reads_of = |id: &ProvisionerId, inputs: &Inputs| {
            let record = triggered.records.get(id);
            let live = branch.paths(inputs, record.and_then(|record| record.paths.as_ref()));
            scanned.reads_of(id, &live, record.and_then(|record| record.opened.as_ref()))
        };
        let mut provisioners = branch.touched(&spec, reads_of, changed);

        let mut removed = BTreeSet::from_iter(in_force.provisioners.keys().cloned());
        let staying = after.map_or(std::slice::from_ref(&spec), Vec::as_slice);
        for (id, settings) in staying.iter().flat_map(|spec| &spec.provisioners) {
            removed.remove(id);
            for old in settings.earlier_names() {
                if removed.remove(old) {
                    // Its new name may be all that changes.
                    provisioners
                        .get_mut(old)
                        .into_iter()
                        .for_each(|is_touched| *is_touched = true);
                }
            }
        }
        provisioners.retain(|id, _| !removed.contains(id));
        Ok(Self {
            provisioners,
            definition: digest,
            removed,
        })
    }

    pub fn affected(&self) -> BTreeSet<ProvisionerId> {
        let touched = self
            .provisioners
            .iter()
            .filter(|(_, is_touched)| **is_touched);
        touched.map(|(id, _)| id.clone()).collect()
    }

    /// Each that is removed, with what it leaves standing.
    pub fn describe_removed(&self, triggered: &TriggeredPipeline) -> Vec<Removed> {
        let records = self
            .removed
            .iter()
            .filter_map(|id| triggered.records.get(id));
        records
            .map(|record| Removed {
                provisioner: record.id.clone(),
                holds_anything: record.holds_anything(),
                resources: record.resources.clone(),
            })
            .collect()
    }
}
