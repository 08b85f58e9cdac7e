//! A pipeline's provisioners: those that it names, and those that `discover` has found.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use plangate_base::ProvisionerId;
use plangate_plan::summary::Facts;
use plangate_spec::{Inputs, ProvisionerSettings};

use super::{layers::Layers, scope::Scope};
use crate::{
    source_scan::{Found, MOST_PROVISIONERS},
    syntax::Pipeline,
    yaml::Place,
};

pub struct Declared<'a>(IndexMap<ProvisionerId, Entry<'a>>);

struct Entry<'a> {
    layers: Layers<'a>,
    settings: ProvisionerSettings,
    facts: Facts,
}

const ENVIRONMENT: &str = "environment";

/// Its environment, if it has one, and its values in a matrix.
fn facts(layers: &Layers<'_>, scope: &Scope<'_>) -> Facts {
    let found = layers.found.as_ref().map(|(found, ..)| *found);
    let mut facts = found.map(|found| found.matrix.clone()).unwrap_or_default();
    let environment = match layers.get(ENVIRONMENT, |keys| &keys.environment) {
        Some((place, text)) => {
            let outer = scope.found.replace(found.cloned());
            // Whoever may only start a run may not choose its phase.
            let environment = scope.fixed(|| scope.text(&place, text));
            scope.found.replace(outer);
            environment
        }
        None => found.and_then(|found| found.environment.clone()),
    };
    facts.extend(environment.map(|name| (ENVIRONMENT.to_owned(), name)));
    facts
}

/// By identifier.
fn discovered<'a>(
    pipeline: &Pipeline,
    all: &'a [Found],
    scope: &Scope<'_>,
) -> IndexMap<String, &'a Found> {
    let mut named = IndexMap::new();
    for found in all
        .iter()
        .filter(|found| found.entry < pipeline.discover.len())
    {
        let id = found.identifier(pipeline.name.as_str());
        if let Some(other) = named.insert(id.to_string(), found) {
            let path = |found: &Found| {
                let within = match found.matrix.is_empty() {
                    true => &found.var_file,
                    false => &found.environment,
                };
                format!("{}/{}", found.folder, within.as_deref().unwrap_or_default())
            };
            scope.fault(
                &Place::default().at("discover").at(found.entry),
                format!(
                    "`{}` and `{}` would both be the provisioner `{id}`",
                    path(other),
                    path(found)
                ),
                "rename one, or leave it out with `exclude` and declare it under `provisioners`",
            );
        }
    }
    named
}

impl<'a> Declared<'a> {
    pub fn read(pipeline: &'a Pipeline, all: &'a [Found], scope: &mut Scope<'_>) -> Self {
        let found = discovered(pipeline, all, scope);
        let only_found = found
            .keys()
            .filter(|name| !pipeline.provisioners.contains_key(*name));
        let names: Vec<&String> = pipeline.provisioners.keys().chain(only_found).collect();
        let mut declared = IndexMap::new();
        if names.len() > MOST_PROVISIONERS {
            let message = format!("more than {MOST_PROVISIONERS} provisioners");
            scope.fault(
                &Place::default().at("provisioners"),
                message,
                "split the pipeline",
            );
            return Self(declared);
        }
        for name in names {
            let layers = Layers::of(name, found.get(name).copied(), pipeline, scope);
            let place = layers.place().clone();
            scope.enter(None);
            let Some(id) = scope.parsed::<ProvisionerId>(&place, name) else {
                continue;
            };
            // A provisioner that no step uses is checked too.
            scope.enter(Some((&id).into()));
            let facts = facts(&layers, scope);
            let entry = Entry {
                settings: layers.settings(facts.get(ENVIRONMENT).cloned(), scope),
                facts,
                layers,
            };
            if declared.insert(id.clone(), entry).is_some() {
                scope.fault(
                    &place,
                    format!("two provisioners are named `{id}`"),
                    "give each its own identifier",
                );
            }
        }
        let mut all = Self(declared);
        all.check_earlier_names(scope);
        all
    }

    /// A state goes to one successor, and only from a name that the pipeline has given up.
    fn check_earlier_names(&mut self, scope: &Scope<'_>) {
        let mut taken: BTreeSet<ProvisionerId> = self.0.keys().cloned().collect();
        for (id, entry) in &self.0 {
            let old = entry.settings.renamed_from.as_ref();
            if let Some(old) = old.filter(|old| !taken.insert((*old).clone())) {
                let message = match self.has(old) {
                    true => format!("`{id}` is renamed from `{old}`, which the pipeline still has"),
                    false => {
                        format!("`{id}` and another provisioner are both renamed from `{old}`")
                    }
                };
                let hint = "give each old name to one provisioner, and remove the one that had it";
                scope.fault(&entry.layers.place().at("renamed_from"), message, hint);
            }
        }
        for entry in self.0.values_mut() {
            entry
                .settings
                .moved_from
                .retain(|old| taken.insert(old.clone()));
        }
    }

    /// For each earlier name, the provisioner that had it.
    pub fn successors(&self) -> BTreeMap<&ProvisionerId, &ProvisionerId> {
        let entries = self.0.iter();
        entries
            .flat_map(|(id, entry)| entry.settings.earlier_names().map(move |old| (old, id)))
            .collect()
    }

    pub fn has(&self, id: &ProvisionerId) -> bool {
        self.0.contains_key(id)
    }

    /// Whether the file gives it `depends_on` or `remote_state`.
    pub fn states_links(&self, id: &ProvisionerId) -> bool {
        self.0
            .get(id)
            .is_some_and(|entry| entry.layers.states_links())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&ProvisionerId, &Place)> {
        self.0.iter().map(|(id, entry)| (id, entry.layers.place()))
    }

    pub fn place(&self, id: &ProvisionerId) -> Place {
        self.0
            .get(id)
            .map(|entry| entry.layers.place().clone())
            .unwrap_or_default()
    }

    pub fn settings(&self) -> BTreeMap<ProvisionerId, ProvisionerSettings> {
        self.0
            .iter()
            .map(|(id, entry)| (id.clone(), entry.settings.clone()))
            .collect()
    }

    /// For those that have an environment.
    pub fn facts(&self) -> BTreeMap<ProvisionerId, Facts> {
        let with_facts = self.0.iter().filter(|(_, entry)| !entry.facts.is_empty());
        with_facts
            .map(|(id, entry)| (id.clone(), entry.facts.clone()))
            .collect()
    }

    pub fn environment(&self, id: &ProvisionerId) -> Option<&str> {
        self.0.get(id)?.facts.get(ENVIRONMENT).map(String::as_str)
    }

    pub fn inputs(&self, id: &ProvisionerId, scope: &Scope<'_>) -> Option<Inputs> {
        scope.unchecked(|| self.0.get(id)?.layers.inputs(scope))
    }

    /// The provisioner that a step names.
    pub fn find(
        &self,
        place: &Place,
        name: &str,
        scope: &Scope<'_>,
    ) -> Option<(ProvisionerId, &Layers<'a>)> {
        let id: ProvisionerId = scope.parsed(place, name)?;
        let entry = self.0.get(&id);
        if entry.is_none() {
            scope.fault(
                place,
                format!("there is no provisioner `{id}`"),
                scope.suggest_provisioner(id.as_str(), self.0.keys()),
            );
        }
        entry.map(|entry| (id, &entry.layers))
    }
}
