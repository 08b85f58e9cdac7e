//! Puts the environments that `init` has found in the order in which a change should meet them.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::ProvisionerId;

use super::draft::{Entry, Rollout};

/// The words by which an environment is known, from the first to the last.
const PROMOTION: [&[&str]; 3] = [
    &["dev", "development", "sandbox", "test", "qa"],
    &["stage", "staging", "uat", "preprod"],
    &["prod", "production"],
];

/// Its place in `PROMOTION`, from 1 on, with the name of its var file's environment or of the folder that says so.
fn known_environment(entry: &Entry) -> Option<(usize, &str)> {
    let names = || {
        entry
            .environment
            .as_deref()
            .into_iter()
            .chain(entry.folder.rsplit('/'))
    };
    (1..).zip(PROMOTION).find_map(|(rank, words)| {
        let has_a_word = |name: &&str| {
            name.to_lowercase()
                .split(['-', '_', '.'])
                .any(|word| words.contains(&word))
        };
        Some((rank, names().find(has_a_word)?))
    })
}

/// The word of a name such as `network-dev` that says which environment it is.
pub fn environment_in(name: &str) -> Option<&str> {
    let is_known = |word: &&str| PROMOTION.concat().contains(&word.to_lowercase().as_str());
    name.rsplit(['-', '_', '.', '/']).find(is_known)
}

/// Where an entry stands among the environments. It is 0 if its name does not say.
pub fn rank(entry: &Entry) -> usize {
    known_environment(entry).map_or(0, |(rank, _)| rank)
}

/// All that an entry of a known environment depends on, directly or not.
fn foundations<'a>(
    entries: &BTreeMap<&'a ProvisionerId, &'a Entry>,
) -> BTreeSet<&'a ProvisionerId> {
    let mut found = BTreeSet::new();
    let mut open: Vec<&Entry> = entries
        .values()
        .copied()
        .filter(|entry| rank(entry) > 0)
        .collect();
    while let Some(entry) = open.pop() {
        let new = entry.needs().filter(|id| found.insert(*id));
        open.extend(new.filter_map(|id| entries.get(id)));
    }
    found
}

/// `None` unless there are environments of two ranks. The error is a note on why they cannot be put in order.
///
/// An entry of no known environment may be production, so it comes last. If others depend on it, it has to come first.
pub fn of(entries: &[(ProvisionerId, Entry)]) -> Result<Option<Rollout>, String> {
    let entries: BTreeMap<&ProvisionerId, &Entry> =
        entries.iter().map(|(id, entry)| (id, entry)).collect();
    let ranks: BTreeSet<usize> = entries
        .values()
        .map(|entry| rank(entry))
        .filter(|rank| *rank > 0)
        .collect();
    if ranks.len() < 2 {
        return Ok(None);
    }
    let foundations = foundations(&entries);
    let mut places = BTreeMap::<&ProvisionerId, (usize, &str)>::new();
    for (id, entry) in &entries {
        let own = entry.environment.as_deref();
        let unknown = match foundations.contains(id) {
            true => (0, own.unwrap_or("shared")),
            false => (PROMOTION.len(), own.unwrap_or("other")),
        };
        places.insert(id, known_environment(entry).unwrap_or(unknown));
    }

    let mut phases = BTreeMap::<&str, usize>::new();
    for (id, (phase, environment)) in &places {
        let is_later =
            |needed: &&ProvisionerId| places.get(needed).is_some_and(|(other, _)| other > phase);
        if let Some(needed) = entries[id].needs().find(is_later) {
            return Err(format!(
                "there is no `rollout`, as {id} depends on {needed}, of a later environment"
            ));
        }
        if phases
            .insert(environment, *phase)
            .is_some_and(|other| other != *phase)
        {
            return Err(format!(
                "there is no `rollout`, as the environment {environment} would have to come both first and last"
            ));
        }
    }
    let names_in = |wanted: usize| {
        let own = phases.iter().filter(|(_, phase)| **phase == wanted);
        own.map(|(name, _)| (*name).to_owned()).collect::<Vec<_>>()
    };
    Ok(Some(Rollout {
        phases: (0..=PROMOTION.len())
            .map(names_in)
            .filter(|names| !names.is_empty())
            .collect(),
        environments: places
            .iter()
            .map(|(id, (_, name))| ((*id).clone(), (*name).to_owned()))
            .collect(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a folder, with the folders that it depends on.
    fn phases(all: &[(&str, &[&str])]) -> Result<Option<Vec<Vec<String>>>, String> {
        let id = |folder: &&str| folder.replace('/', "-").parse().unwrap();
        let entries = all.iter().map(|(folder, needs)| {
            let entry = Entry {
                folder: (*folder).to_owned(),
                depends_on: needs.iter().map(id).collect(),
                ..Entry::default()
            };
            (id(folder), entry)
        });
        Ok(of(&Vec::from_iter(entries))?.map(|rollout| rollout.phases))
    }

    #[test]
    fn what_has_no_environment_comes_last_unless_others_depend_on_it() {
        let found = phases(&[
            ("prod/app", &["dns"]),
            ("dev-eu/app", &[]),
            ("dns", &["org"]),
            ("org", &[]),
            ("billing", &["prod/app"]),
        ]);
        assert_eq!(
            found.unwrap().unwrap(),
            [vec!["shared"], vec!["dev-eu"], vec!["other", "prod"]]
        );
    }

    #[test]
    fn environments_that_have_no_order_get_no_rollout() {
        assert_eq!(
            phases(&[("prod/app", &[]), ("prod/db", &[]), ("dns", &[])]),
            Ok(None)
        );
        let note = phases(&[("dev/app", &["prod/dns"]), ("prod/dns", &[])]).unwrap_err();
        assert!(note.contains("dev-app depends on prod-dns"), "{note}");
    }
}
