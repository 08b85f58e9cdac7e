//! A pull request is previewed under the pipeline in force. This lets that plan the root modules of the pull request's commit.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::ProvisionerId;
use plangate_spec::{Inputs, RunSpec};

use crate::{source_scan::SourceScan, syntax::Pipeline};

impl SourceScan {
    /// For the scan of that commit. Of its own pipeline files, whose runs are `after`, only names and folders are taken.
    pub fn fit_to_pipeline_in_force(
        &mut self,
        written: &Pipeline,
        registered: &SourceScan,
        in_force: &RunSpec,
        after: &[RunSpec],
    ) {
        let name = in_force.pipeline.as_str();
        let found = BTreeSet::from_iter(self.found.iter().map(|found| found.identifier(name)));
        let plans: BTreeMap<&ProvisionerId, &Inputs> = in_force.plans().collect();
        let has_keys = |id: &ProvisionerId| written.provisioners.contains_key(id.as_str());
        // The keys that the file has for a discovered provisioner are invalid without it.
        for gone in &registered.found {
            let id = gone.identifier(name);
            self.found
                .extend((has_keys(&id) && !found.contains(&id)).then(|| gone.clone()));
        }
        for (spec, (id, inputs)) in after
            .iter()
            .flat_map(|spec| spec.plans().map(move |plan| (spec, plan)))
        {
            let earlier = spec
                .provisioners
                .get(id)
                .into_iter()
                .flat_map(|own| own.earlier_names());
            let mut names = [id].into_iter().chain(earlier);
            let Some((old, before)) = names.find_map(|name| plans.get_key_value(name)) else {
                continue;
            };
            if found.contains(id) && *old != id {
                match has_keys(old) {
                    true => self.keep_old_name(id, old, name),
                    false => _ = self.moved_from.insert(id.clone(), vec![(*old).clone()]),
                }
            }
            if has_keys(old) && before.folder != inputs.folder && before.source == inputs.source {
                self.relocated.insert((*old).clone(), inputs.folder.clone());
            }
        }
    }

    /// The file's keys are for the `old` name, so that is what it is planned under.
    fn keep_old_name(&mut self, new: &ProvisionerId, old: &ProvisionerId, pipeline: &str) {
        self.found
            .retain(|found| found.identifier(pipeline) != *new);
        self.moved_from.remove(new);
        self.links
            .values_mut()
            .for_each(|links| links.rename(new, old));
        if let Some(links) = self.links.remove(new) {
            self.links.insert(old.clone(), links);
        }
        if let Some(engine) = self.engines.remove(new) {
            self.engines.insert(old.clone(), engine);
        }
        if self.units.remove(new) {
            self.units.insert(old.clone());
        }
    }
}
