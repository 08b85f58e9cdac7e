//! A provisioner's keys, which are shorthand for the inputs of plan steps.

use std::collections::BTreeMap;

use plangate_base::{Digest, ProvisionerId, Time};
use plangate_spec::{Inputs, ProvisionerSettings, ValuesFile, terragrunt};
use serde_json::json;

use super::{approvals::check_gate, extends, inputs, scope::Scope};
use crate::{
    definition::join,
    project::Selector,
    source_scan::Found,
    syntax::{self, Pipeline, Provisioner},
    yaml::Place,
};

/// A provisioner's own keys, then those of what it extends. The first to have a key wins.
#[derive(Clone)]
pub struct Layers<'a> {
    all: Vec<(Place, &'a Provisioner)>,
    /// Its identifier, if that is the same in every run.
    id: Option<ProvisionerId>,
    /// What `discover` found, with the source that it looked in.
    found: Option<(&'a Found, Place, &'a syntax::Source)>,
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

    pub(super) fn id(&self) -> Option<&ProvisionerId> {
        self.id.as_ref()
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

    /// Of all that the file says of how to plan it and apply it.
    fn written(&self, scope: &Scope<'_>) -> Digest {
        let shared =
            ["variables", "stages", "steps", "on_failure"].map(|key| Place::default().at(key));
        let own = self
            .all
            .iter()
            .map(|(place, _)| place)
            .chain(self.found.iter().map(|(_, place, _)| place));
        let values: Vec<_> = own
            .chain(&shared)
            .map(|place| scope.numbers.written(place))
            .collect();
        let found = self
            .found
            .as_ref()
            .map(|(found, ..)| (&found.folder, &found.var_file, &found.backend_file));
        Digest::of(json!([values, found]).to_string())
    }

    pub fn settings(&self, scope: &Scope<'_>) -> ProvisionerSettings {
        let approval = self.get("approval", |keys| &keys.approval);
        approval
            .iter()
            .for_each(|(place, gate)| check_gate(gate, place, scope));
        let drift = self.get("drift", |keys| &keys.drift);
        let (anyone, any_time) = (
            "any".parse().expect("a valid name"),
            Time(jiff::Timestamp::UNIX_EPOCH),
        );
        if let Some((place, Err(cause))) = drift
            .as_ref()
            .map(|(place, watch)| (place, watch.next(&anyone, any_time)))
        {
            scope.fault(place, cause, "write `schedule: \"0 6 * * *\"` with a `timezone` such as Europe/Paris, or `schedule: rate(6 hours)`");
        }
        let elsewhere = self
            .get("planned_elsewhere", |keys| &keys.planned_elsewhere)
            .is_some_and(|(_, given)| *given);
        // Its inputs may read an infrastructure, which only its steps have.
        let inputs = if elsewhere {
            None
        } else {
            scope.with_unknown_target(|| self.inputs(scope))
        };
        let settings = ProvisionerSettings {
            shared_with: self
                .get("shared_with", |keys| &keys.shared_with)
                .map(|(_, names)| names.clone())
                .unwrap_or_default(),
            approval: approval.map(|(_, gate)| gate.clone()),
            workspace: inputs.map(|inputs| inputs.workspace).unwrap_or_default(),
            project: scope.pipeline.project.clone(),
            drift: drift.map(|(_, watch)| watch.clone()),
            // Whoever may only start a run may not destroy.
            expires_after: self
                .get("expires_after", |keys| &keys.expires_after)
                .and_then(|(place, text)| scope.fixed(|| scope.parsed(&place, text))),
            recheck_after: self
                .get("recheck_after", |keys| &keys.recheck_after)
                .and_then(|(place, text)| scope.fixed(|| scope.parsed(&place, text))),
            written: Some(self.written(scope)),
        };
        if json!(settings).to_string().len() > ProvisionerSettings::MOST_BYTES {
            scope.fault(
                self.place(),
                "its `shared_with`, `approval` and `drift` take more than 16 KiB",
                "name fewer pipelines or groups; a group may have many members",
            );
        }
        settings
    }

    pub fn inputs(&self, scope: &Scope<'_>) -> Option<Inputs> {
        let found = self.found.as_ref().map(|(found, ..)| *found);
        scope.found.replace(found.cloned());
        let inputs = inputs::read(self, scope);
        scope.found.take();
        let mut inputs = inputs?;
        if let Some(found) = found {
            self.add_found(found, &mut inputs, scope);
        }
        let is_unit = self
            .id
            .as_ref()
            .is_some_and(|id| scope.files.source_scan.units.contains(id));
        if is_unit && !inputs.uses_terragrunt() {
            inputs.tools.push(terragrunt::NAME.to_owned());
        }
        Some(inputs)
    }

    fn add_found(&self, found: &Found, inputs: &mut Inputs, scope: &Scope<'_>) {
        let local = |path: &String| ValuesFile::Local {
            path: path.clone(),
            optional: false,
        };
        let names_workspace = self.get("", |keys| &keys.workspace).is_some();
        // Keys that are the same for every environment do not keep their states apart.
        let settings = self.all.iter().flat_map(|(place, _)| {
            ["backend_config", "backend_config_files"]
                .map(|key| scope.numbers.written(&place.at(key)))
        });
        let written = json!(settings.collect::<Vec<_>>()).to_string();
        let has_own_backend = self.all[0].0.keys()[0] == "provisioners"
            && inputs.configures_backend()
            || ["<+discover.environment>", "<+discover.id>"]
                .iter()
                .any(|fact| written.contains(fact));
        if found.needs_workspace && !names_workspace && !has_own_backend {
            let named = found
                .environment
                .as_deref()
                .map(|name| name.replace(['.', '/', ' '], "-"));
            inputs.workspace = named
                .and_then(|name| scope.parsed(self.place(), &name))
                .unwrap_or_default();
        }
        match join(&inputs.folder, &found.folder) {
            Some(folder) => inputs.folder = folder,
            None => scope.fault(
                self.place(),
                "a root module is outside its source",
                "register the pipeline again",
            ),
        }
        inputs.var_files.extend(found.var_file.iter().map(local));
        inputs
            .backend_files
            .extend(found.backend_file.iter().map(local));
    }
}
