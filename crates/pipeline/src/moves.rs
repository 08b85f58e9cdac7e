//! Which discovered provisioners have only moved to another folder.

use std::collections::{BTreeMap, BTreeSet};

use crate::source_scan::{Found, SourceScan};

/// Of one provisioner. A folder may move again before the rename of its last move is approved.
const MOST_EARLIER_NAMES: usize = 5;

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn names_in_common(one: &str, other: &str) -> usize {
    let names: BTreeSet<&str> = one.split('/').collect();
    other.split('/').filter(|name| names.contains(name)).count()
}

/// The folders that have moved, each with its new place. `renames` are the files that git sees as moved.
///
/// Many folders have files with the same text, which git pairs as they come. So a move is taken only if most files of both
/// folders agree, and no other folder's path is more like either.
pub fn of_folders<'a>(
    renames: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<(&str, &str), usize>::new();
    for (old, new) in renames.map(|(old, new)| (folder_of(old), folder_of(new))) {
        *counts.entry((old, new)).or_default() += 1;
    }
    counts.retain(|(old, new), _| old != new);
    let is_clear = |((old, new), count): &(&(&str, &str), &usize)| {
        let alike = names_in_common(old, new);
        counts.iter().all(|((other_old, other_new), other_count)| {
            let is_rival = (old == other_old) != (new == other_new);
            let is_closer = names_in_common(old, other_new) > alike
                && other_new.split('/').count() == new.split('/').count()
                || names_in_common(other_old, new) > alike
                    && other_old.split('/').count() == old.split('/').count();
            !(is_rival && other_count >= count || is_closer)
        })
    };
    let clear = counts.iter().filter(is_clear);
    clear
        .map(|((old, new), _)| ((*old).to_owned(), (*new).to_owned()))
        .collect()
}

/// Whether `old` has moved to `new`. Their folders are from their entries' sources, and those of `moves` from the top.
fn has_moved(old: &Found, new: &Found, moves: &BTreeMap<String, String>) -> bool {
    let above = |path: &str, found: &Found| {
        let own = format!("/{}", found.folder);
        Some(
            format!("/{path}")
                .strip_suffix(own.trim_end_matches('/'))?
                .to_owned(),
        )
    };
    let fits = |(from, to): (&String, &String)| {
        above(from, old).is_some_and(|source| Some(source) == above(to, new))
    };
    old.environment == new.environment && moves.iter().any(fits)
}

impl SourceScan {
    /// Notes the earlier names of what it has found. `before` is the scan that is in force.
    pub fn follow_moves(
        &mut self,
        before: &SourceScan,
        pipeline: &str,
        moves: &BTreeMap<String, String>,
    ) {
        if moves.is_empty() && before.moved_from.is_empty() {
            return;
        }
        let by_id = |scan: &SourceScan| -> BTreeMap<_, Found> {
            let found = scan.found.iter();
            found
                .map(|one| (one.identifier(pipeline), one.clone()))
                .collect()
        };
        let (had, has) = (by_id(before), by_id(self));
        let gone = Vec::from_iter(had.iter().filter(|(id, _)| !has.contains_key(id)));
        let earlier_of = |id| before.moved_from.get(id).cloned().unwrap_or_default();
        for (id, found) in &has {
            let mut earlier = earlier_of(id);
            if !had.contains_key(id)
                && let Some((old, _)) = gone.iter().find(|(_, old)| has_moved(old, found, moves))
            {
                earlier = [vec![(*old).clone()], earlier_of(old)].concat();
            }
            earlier.retain(|old| !has.contains_key(old));
            earlier.truncate(MOST_EARLIER_NAMES);
            self.moved_from
                .extend((!earlier.is_empty()).then(|| (id.clone(), earlier)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(renames: &[(&str, &str)]) -> Vec<String> {
        let all = of_folders(renames.iter().copied());
        all.iter()
            .map(|(old, new)| format!("{old} {new}"))
            .collect()
    }

    #[test]
    fn a_folder_moves_with_most_of_its_files_and_never_to_another_environment() {
        let db = [
            ("db/a.tf", "data/a.tf"),
            ("db/b.tf", "data/b.tf"),
            ("db/versions.tf", "dns/versions.tf"),
        ];
        assert_eq!(moved(&db), ["db data"]);
        assert_eq!(moved(&db[1..]), [""; 0]);
        assert_eq!(moved(&[("db/a.tf", "db/b.tf")]), [""; 0]);
        let straight = [
            ("dev/app/x.hcl", "dev/api/x.hcl"),
            ("prod/app/x.hcl", "prod/api/x.hcl"),
        ];
        assert_eq!(moved(&straight), ["dev/app dev/api", "prod/app prod/api"]);
        let crossed = [
            ("dev/app/x.hcl", "prod/api/x.hcl"),
            ("prod/app/x.hcl", "dev/api/x.hcl"),
        ];
        assert_eq!(moved(&crossed), [""; 0]);
    }

    #[test]
    fn earlier_names_last_through_later_scans_and_later_moves() {
        let scan = |before: &SourceScan, folder: &str, moves: &[(&str, &str)]| {
            let found = |environment: &str| Found {
                folder: folder.to_owned(),
                environment: Some(environment.to_owned()),
                ..Found::default()
            };
            let mut scan = SourceScan {
                found: vec![found("dev"), found("prod")],
                ..SourceScan::default()
            };
            let moves = moves
                .iter()
                .map(|(old, new)| (format!("infra/{old}"), format!("infra/{new}")));
            scan.follow_moves(before, "p", &moves.collect());
            scan
        };
        let earlier = |scan: &SourceScan| serde_json::json!(scan.moved_from).to_string();
        let first = scan(&SourceScan::default(), "a", &[]);
        let second = scan(&scan(&first, "b", &[("a", "b")]), "b", &[]);
        assert_eq!(
            earlier(&second),
            r#"{"b-dev":["a-dev"],"b-prod":["a-prod"]}"#
        );
        let third = scan(&second, "c", &[("b", "c")]);
        assert_eq!(
            earlier(&third),
            r#"{"c-dev":["b-dev","a-dev"],"c-prod":["b-prod","a-prod"]}"#
        );
        assert_eq!(
            earlier(&scan(&second, "a", &[("b", "a")])),
            r#"{"a-dev":["b-dev"],"a-prod":["b-prod"]}"#
        );
        assert_eq!(earlier(&scan(&first, "b", &[("x/a", "y/b")])), "{}");
    }
}
