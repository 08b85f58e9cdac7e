//! What each provisioner has live, kept small, so that the whole fleet can be searched with no state read.

pub mod search;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, ProvisionerId, text::shorten};
use plangate_plan::{
    address::is_data_source,
    changes::PlannedChanges,
    state::ManagedObject,
    versions::{self, ModuleCall},
};
use plangate_spec::engine::Release;
use serde::{Deserialize, Serialize};

/// Of an id's digest, in hex. One search in forty of a large fleet reads one list in vain.
const MARK_DIGITS: usize = 6;
/// These bound its size. With more ids than this, its list is read for every search by id.
const MOST_MARKS: usize = 20_000;
const MOST_MODULES: usize = 150;
const MOST_TYPES: usize = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub provisioner: ProvisionerId,
    /// That of the live revision, as are its providers, modules and deprecations.
    pub engine: Option<(String, String)>,
    /// By names such as `hashicorp/aws`.
    pub providers: BTreeMap<String, String>,
    /// The first call of each source in each version.
    pub modules: Vec<ModuleCall>,
    pub deprecations: Vec<String>,
    /// How many objects of each type its state has.
    pub types: BTreeMap<String, u32>,
    /// The key of their list in the bucket. `None` if it has none, or they are not known.
    pub objects: Option<String>,
    /// The start of the digest of each of their ids and ARNs, one after another. `None` if there are too many.
    id_marks: Option<String>,
    /// Only a run can read its state, and none has since this record was begun.
    pub are_ids_unknown: bool,
}

fn mark(name: &Digest) -> String {
    name.hex()[..MARK_DIGITS].to_owned()
}

impl Contents {
    pub fn new(provisioner: ProvisionerId) -> Self {
        Self {
            provisioner,
            engine: None,
            providers: BTreeMap::new(),
            modules: Vec::new(),
            deprecations: Vec::new(),
            types: BTreeMap::new(),
            objects: None,
            id_marks: None,
            are_ids_unknown: false,
        }
    }

    pub fn renamed(self, to: &ProvisionerId) -> Self {
        Self {
            provisioner: to.clone(),
            ..self
        }
    }

    /// For a revision that has gone live.
    pub fn take_revision(&mut self, engine: &Release, changes: &PlannedChanges) {
        self.engine = Some((engine.name.to_string(), engine.version.clone()));
        let locked = versions::of_lock_file(&changes.lock_file)
            .into_iter()
            .take(MOST_MODULES);
        self.providers = locked
            .map(|(name, version)| {
                (
                    shorten(name.trim_start_matches(versions::PROVIDER), 100),
                    shorten(&version, 40),
                )
            })
            .collect();
        let mut seen = BTreeSet::new();
        let calls = changes.modules.iter().flatten();
        let distinct = calls.filter(|call| seen.insert((&call.source, &call.version)));
        let shortened = |call: &ModuleCall| ModuleCall {
            address: shorten(&call.address, 100),
            source: shorten(&call.source, 300),
            version: call.version.as_ref().map(|version| shorten(version, 100)),
        };
        self.modules = distinct.take(MOST_MODULES).map(shortened).collect();
        self.deprecations = changes.deprecations.clone();
    }

    /// `key` is where their list is.
    pub fn take_objects(&mut self, objects: &[ManagedObject], key: Option<String>) {
        self.count_types(objects.iter().map(|object| object.r#type.as_str()));
        let marks = BTreeSet::from_iter(objects.iter().flat_map(|object| &object.names).map(mark));
        self.id_marks = (marks.len() <= MOST_MARKS).then(|| String::from_iter(marks));
        self.objects = key;
        self.are_ids_unknown = false;
    }

    /// For a state that cannot be read here. Its revision tells the types, and counts each resource once.
    pub fn take_unread_state(&mut self, changes: Option<&PlannedChanges>) {
        if let Some(changes) = changes {
            let managed = changes
                .resources
                .iter()
                .filter(|address| !is_data_source(address));
            self.count_types(managed.filter_map(|address| address.rsplit('.').nth(1)));
        }
        (self.objects, self.id_marks, self.are_ids_unknown) = (None, None, true);
    }

    fn count_types<'a>(&mut self, all: impl Iterator<Item = &'a str>) {
        let mut counts: BTreeMap<&str, u32> = BTreeMap::new();
        all.for_each(|kind| *counts.entry(kind).or_default() += 1);
        let counts = counts.into_iter().take(MOST_TYPES);
        self.types = counts
            .map(|(kind, count)| (shorten(kind, 100), count))
            .collect();
    }

    /// Whether one of its objects may have this id or ARN.
    fn may_have(&self, id: &str) -> bool {
        let wanted = mark(&Digest::of(id));
        let has_it = |marks: &String| {
            marks
                .as_bytes()
                .chunks(MARK_DIGITS)
                .any(|one| one == wanted.as_bytes())
        };
        self.are_ids_unknown || self.objects.is_some() && self.id_marks.as_ref().is_none_or(has_it)
    }
}

#[cfg(test)]
mod tests {
    use plangate_spec::engine::EngineName;

    use super::*;

    #[test]
    fn however_much_is_live_it_fits_an_item_and_every_id_can_be_found() {
        let long = |number: usize| format!("{number}{}", "x".repeat(1000));
        let changes =
            PlannedChanges {
                lock_file: String::from_iter((0..1000).map(|number| {
                    format!("provider \"h/{0}\" {{\nversion = \"{0}\"\n", long(number))
                })),
                modules: Some(Vec::from_iter(
                    (0..1000).map(|number| ModuleCall::new(long(0), &long(number), Some(long(0)))),
                )),
                deprecations: vec!["\u{1}".repeat(400); 20],
                ..PlannedChanges::default()
            };
        let object = |number: usize| ManagedObject {
            address: String::new(),
            r#type: long(number % 1000),
            names: vec![Digest::of(number.to_string())],
        };
        let mut contents = Contents::new("p".parse().unwrap());
        let engine = Release {
            name: EngineName::OpenTofu,
            version: "1".to_owned(),
        };
        contents.take_revision(&engine, &changes);
        for (count, passes_others_over) in [(MOST_MARKS, true), (2 * MOST_MARKS, false)] {
            contents.take_objects(
                &Vec::from_iter((0..count).map(object)),
                Some("list".to_owned()),
            );
            assert!(serde_json::json!(contents).to_string().len() < 390_000);
            assert!(contents.may_have(&(count - 1).to_string()));
            assert_eq!(!contents.may_have("other"), passes_others_over);
        }
    }
}
