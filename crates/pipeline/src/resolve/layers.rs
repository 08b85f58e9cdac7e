//! A provisioner's keys, which are shorthand for the inputs of plan steps.

use std::collections::BTreeMap;

use plangate_base::ProvisionerId;

use super::{extends, scope::Scope};
use crate::{
    project::Selector,
    source_scan::Found,
    syntax::{self, Pipeline, Provisioner},
    yaml::Place,
};

/// A provisioner's own keys, then those of what it extends. The first to have a key wins.
#[derive(Clone)]
pub struct Layers<'a> {
    pub(super) all: Vec<(Place, &'a Provisioner)>,
    /// Its identifier, if that is the same in every run.
    pub(super) id: Option<ProvisionerId>,
    /// What `discover` found, with the source that it looked in.
    pub(super) found: Option<(&'a Found, Place, &'a syntax::Source)>,
}

impl<'a> Layers<'a> {
    /// The keys under `provisioners` go over those of the entry that has `found` it.
    pub fn of(
        name: &str,
        found: Option<&'a Found>,
        pipeline: &'a Pipeline,
        scope: &Scope<'_>,
    ) -> Self {
        let is_named = found.is_none() || pipeline.provisioners.contains_key(name);
        let mut all = Self::extended(Vec::new(), is_named.then_some(name), pipeline, scope);
        let found = found.map(|found| {
            let (place, entry) = (
                Place::default().at("discover").at(found.entry),
                &pipeline.discover[found.entry],
            );
            if entry.with.source.is_some() {
                scope.fault(
                    &place.at("with").at("source"),
                    "`with` cannot change the `source`",
                    "remove it",
                );
            }
            all.extend(Self::extended(
                vec![(place.at("with"), &entry.with)],
                entry.with.extends.as_deref(),
                pipeline,
                scope,
            ));
            (found, place.at("source"), &entry.source)
        });
        Self {
            all,
            id: name.parse().ok(),
            found,
        }
    }

    /// `layers`, then the provisioner `next` and all that it extends.
    fn extended(
        mut layers: Vec<(Place, &'a Provisioner)>,
        next: Option<&str>,
        pipeline: &'a Pipeline,
        scope: &Scope<'_>,
    ) -> Vec<(Place, &'a Provisioner)> {
        let from = layers
            .last()
            .map(|(place, _)| place.at("extends"))
            .unwrap_or_default();
        let chain = next
            .map(|name| extends::chain(name, from, scope))
            .unwrap_or_default();
        layers.extend(
            chain
                .iter()
                .map(|name| (extends::place_of(name), &pipeline.provisioners[name])),
        );
        layers
    }

    pub fn place(&self) -> &Place {
        &self.all[0].0
    }

    pub(super) fn source(&self) -> Option<(Place, &'a syntax::Source)> {
        let found = self.found.clone().map(|(_, place, source)| (place, source));
        found.or(self.get("source", |keys| &keys.source))
    }

    pub fn states_links(&self) -> bool {
        self.all
            .iter()
            .any(|(_, keys)| keys.depends_on.is_some() || keys.remote_state.is_some())
    }

    /// These layers under a step's `with`.
    pub fn with(&self, place: Place, keys: &'a Provisioner, scope: &Scope<'_>) -> Self {
        for (key, given) in [
            ("extends", keys.extends.is_some()),
            ("renamed_from", keys.renamed_from.is_some()),
            ("environment", keys.environment.is_some()),
            ("shared_with", keys.shared_with.is_some()),
            ("approval", keys.approval.is_some()),
            ("drift", keys.drift.is_some()),
            ("expires_after", keys.expires_after.is_some()),
            ("recheck_after", keys.recheck_after.is_some()),
        ] {
            if given {
                scope.fault(
                    &place.at(key),
                    format!("a step cannot change `{key}`"),
                    "set it on the provisioner",
                );
            }
        }
        let mut layers = self.clone();
        layers.all.insert(0, (place, keys));
        // What was found in the provisioner's own source says nothing of another.
        if keys.source.is_some() {
            (layers.id, layers.found) = (None, None);
        }
        layers
    }

    pub(super) fn get<T>(
        &self,
        key: &str,
        field: fn(&Provisioner) -> &Option<T>,
    ) -> Option<(Place, &'a T)> {
        self.all
            .iter()
            .find_map(|(place, keys)| field(keys).as_ref().map(|value| (place.at(key), value)))
    }

    /// `credentials`, then `selectors`, each with the place that names it.
    pub(super) fn selectors<'p>(&self, scope: &Scope<'p>) -> Vec<(Place, &'p Selector)> {
        let named = self
            .get("credentials", |keys| &keys.credentials)
            .and_then(|(place, name)| Some((place.clone(), scope.credentials(&place, name)?)));
        let others = self
            .get("selectors", |keys| &keys.selectors)
            .into_iter()
            .flat_map(|(place, names)| {
                scope
                    .selectors(&place, Some(names))
                    .into_iter()
                    .map(move |selector| (place.clone(), selector))
            });
        named.into_iter().chain(others).collect()
    }

    /// Maps merge entry by entry, so that a layer can change one value and keep the rest.
    pub(super) fn merged<K: Ord + ToString + 'a, T>(
        &self,
        key: &str,
        field: fn(&Provisioner) -> &Option<BTreeMap<K, T>>,
    ) -> Vec<(Place, &'a K, &'a T)> {
        let mut entries = BTreeMap::new();
        for (place, keys) in &self.all {
            for (name, value) in field(keys).iter().flatten() {
                entries
                    .entry(name)
                    .or_insert_with(|| (place.at(key).at(name.to_string()), name, value));
            }
        }
        entries.into_values().collect()
    }
}
