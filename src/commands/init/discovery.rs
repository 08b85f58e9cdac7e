//! Finds the entries of `discover` that give just the provisioners which `init` would list, and those added later.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use plangate_base::{ProvisionerId, pattern::holds};
use plangate_pipeline::source_scan::{Found, plain_path};
use plangate_scan::discover;

use super::draft::{Draft, Entry, Search};

/// What the root modules of one search have in common: the pattern for their var files, their environment, and their keys.
type Likeness = (Option<String>, Option<String>, Vec<String>);

/// The pattern of which its environment's var file is a match.
fn pattern_of(entry: &Entry) -> Option<String> {
    let (before, after) = entry
        .var_files
        .last()?
        .rsplit_once(entry.environment.as_ref()?)?;
    Some(format!("{before}*{after}"))
}

/// What is left to say of an entry that is `found`. `None` if `discover` would make it another provisioner.
fn rest_of(entry: &Entry, found: &Found) -> Option<Entry> {
    let workspace = found.environment.as_ref().filter(|_| found.needs_workspace);
    let is_same = found.environment == entry.environment
        && workspace.map(|name| name.replace('.', "-")) == entry.workspace;
    let mut rest = Entry {
        is_unit: false,
        uses_aws: false,
        workspace: None,
        depends_on: BTreeSet::new(),
        remote_state: BTreeMap::new(),
        ..entry.clone()
    };
    let has_its_files = found.environment.is_none()
        || rest.var_files.pop() == found.var_file
            && std::mem::take(&mut rest.backend_files)
                == Vec::from_iter(found.backend_file.clone());
    (is_same && has_its_files).then_some(rest)
}

/// The widest patterns that fit all of `wanted` at or beneath `folder`, and no other of `roots`.
fn patterns(folder: &str, wanted: &BTreeSet<String>, roots: &[&str]) -> Vec<String> {
    let beneath: Vec<&str> = roots
        .iter()
        .copied()
        .filter(|root| holds(folder, root))
        .collect();
    let join = |name: &str| {
        format!("{folder}/{name}")
            .trim_start_matches('/')
            .to_owned()
    };
    if beneath != [folder] && beneath.iter().all(|root| wanted.contains(*root)) {
        return vec![join("**")];
    }
    let inner = beneath
        .iter()
        .filter(|root| **root != folder && wanted.contains(**root));
    let names = inner.filter_map(|root| {
        root[folder.len()..]
            .trim_start_matches('/')
            .split('/')
            .next()
    });
    let own = wanted
        .contains(folder)
        .then(|| if folder.is_empty() { "." } else { folder }.to_owned());
    let of_inner = BTreeSet::from_iter(names)
        .into_iter()
        .flat_map(|name| patterns(&join(name), wanted, &beneath));
    own.into_iter().chain(of_inner).collect()
}

impl Draft {
    /// That of a root module's `entries`, with their keys, if a search with `pattern` gives just them.
    fn likeness(
        &self,
        entries: &[&(ProvisionerId, Entry)],
        top: &Path,
        pattern: Option<String>,
    ) -> Result<Option<(Likeness, Entry)>> {
        let root = top.join(&entries[0].1.folder);
        let found = discover::environments_in(&root, pattern.as_deref().unwrap_or_default())?;
        let of_entry = |(id, entry): &&(ProvisionerId, Entry)| {
            let rest = found.iter().find_map(|found| rest_of(entry, found))?;
            let environment = self
                .rollout
                .as_ref()
                .map(|rollout| rollout.environments[id].clone());
            let environment = environment.filter(|name| Some(name) != entry.environment.as_ref());
            Some(((pattern.clone(), environment, rest.keys(None)), rest))
        };
        let all: Option<Vec<_>> = entries.iter().map(of_entry).collect();
        let all =
            all.filter(|all| all.len() == found.len() && all.iter().all(|one| one.0 == all[0].0));
        Ok(all.and_then(|mut all| all.pop()))
    }

    /// Puts searches in the place of the entries that they give. `roots` are all that `discover` could find under `top`.
    pub fn use_discover(&mut self, top: &Path, roots: &[String]) -> Result<()> {
        let mut by_folder = BTreeMap::<&str, Vec<&(ProvisionerId, Entry)>>::new();
        for named in &self.entries {
            by_folder.entry(&named.1.folder).or_default().push(named);
        }
        let used = BTreeSet::from_iter(
            self.entries
                .iter()
                .filter_map(|(_, entry)| pattern_of(entry)),
        );
        let usual = used
            .first()
            .filter(|_| used.len() == 1 && self.rollout.is_none());
        let mut alike = BTreeMap::<Likeness, (Entry, Vec<&(ProvisionerId, Entry)>)>::new();
        // Its owner has yet to edit one that is manual, which is easier by its name.
        by_folder.retain(|folder, entries| {
            !folder.contains('*') && entries.iter().all(|(_, entry)| !entry.is_manual)
        });
        for entries in by_folder.values() {
            let pattern = pattern_of(&entries[0].1).or(usual.cloned());
            if let Some((likeness, rest)) = self.likeness(entries, top, pattern)? {
                alike
                    .entry(likeness)
                    .or_insert((rest, Vec::new()))
                    .1
                    .extend(entries);
            }
        }
        let roots = Vec::from_iter(roots.iter().map(|root| plain_path(root)));
        let roots = Vec::from_iter(roots.iter().map(String::as_str));
        let (mut searches, mut found) = (Vec::new(), BTreeSet::new());
        for ((environments, environment, _), (mut with, entries)) in alike {
            let folders = entries.iter().map(|(_, entry)| plain_path(&entry.folder));
            let patterns = patterns("", &folders.collect(), &roots);
            // One provisioner is plainer by its name, unless its folder has room for more.
            if entries.len() == 1 && (self.entries.len() == 1 || !patterns[0].ends_with('*')) {
                continue;
            }
            with.folder = String::new();
            with.uses_aws = entries.iter().any(|(_, entry)| entry.uses_aws);
            found.extend(entries.iter().map(|(id, _)| id.clone()));
            searches.push(Search {
                roots: patterns,
                environments,
                environment,
                with,
                has_order: entries
                    .iter()
                    .any(|(_, entry)| entry.needs().next().is_some()),
            });
        }
        self.searches = searches;
        self.entries.retain(|(id, _)| !found.contains(id));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_as_wide_as_they_can_be_and_fit_no_other_root() {
        let roots = [
            "",
            "dns",
            "live/dev/app",
            "live/dev/db",
            "live/prod/app",
            "live/prod/app/extra",
        ];
        let of = |wanted: &[&str]| {
            patterns(
                "",
                &wanted.iter().map(|one| (*one).to_owned()).collect(),
                &roots,
            )
        };
        assert_eq!(of(&roots), ["**"]);
        assert_eq!(of(&roots[..4]), [".", "dns", "live/dev/**"]);
        assert_eq!(of(&["live/prod/app"]), ["live/prod/app"]);
    }
}
