//! A provisioner's keys, which are shorthand for the inputs of plan steps.

use std::collections::BTreeMap;

use plangate_base::{Digest, ProvisionerId, Span, Time, arn::same_role};
use plangate_expression::Expression;
use plangate_spec::{
    Access, Inputs, ProvisionerSettings, ValuesFile,
    engine::Choice,
    flags::{self, Flags},
    terragrunt,
};
use serde_json::{Value, json};

use super::{approvals::check_gate, extends, federation, files, links, scope::Scope, source};
use crate::{
    definition::join,
    project::Selector,
    survey::Found,
    syntax::{self, Pipeline, Provisioner},
    yaml::Place,
};

/// The runner sets these to keep its promises, so a pipeline may not.
const RESERVED_ENV: [&str; 5] = [
    "TF_CLI_ARGS",
    "TF_CLI_CONFIG_FILE",
    "TF_DATA_DIR",
    "TF_WORKSPACE",
    "TF_PLUGIN_CACHE_DIR",
];

pub fn is_reserved_env(name: &str) -> bool {
    RESERVED_ENV
        .iter()
        .any(|reserved| name.starts_with(reserved))
}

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

    fn get<T>(&self, key: &str, field: fn(&Provisioner) -> &Option<T>) -> Option<(Place, &'a T)> {
        self.all
            .iter()
            .find_map(|(place, keys)| field(keys).as_ref().map(|value| (place.at(key), value)))
    }

    /// `credentials`, then `selectors`, each with the place that names it.
    fn selectors<'p>(&self, scope: &Scope<'p>) -> Vec<(Place, &'p Selector)> {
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
    fn merged<K: Ord + ToString + 'a, T>(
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
        ProvisionerSettings {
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
        }
    }

    pub fn inputs(&self, scope: &Scope<'_>) -> Option<Inputs> {
        let found = self.found.as_ref().map(|(found, ..)| *found);
        scope.found.replace(found.cloned());
        let inputs = self.as_written(scope);
        scope.found.take();
        let mut inputs = inputs?;
        if let Some(found) = found {
            self.add_found(found, &mut inputs, scope);
        }
        let is_unit = self
            .id
            .as_ref()
            .is_some_and(|id| scope.files.survey.units.contains(id));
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

    fn as_written(&self, scope: &Scope<'_>) -> Option<Inputs> {
        let trees = |entries: Vec<(Place, &String, &Value)>| -> BTreeMap<String, Expression> {
            entries
                .into_iter()
                .map(|(place, name, value)| (name.clone(), scope.tree(&place, value)))
                .collect()
        };
        let vars = trees(self.merged("vars", |keys| &keys.vars));
        let written = self.merged("vars", |keys| &keys.vars).into_iter();
        let vars_as_text = trees(
            written
                .filter_map(|(place, name, _)| {
                    Some((place.clone(), name, scope.numbers.odd(&place)?))
                })
                .collect(),
        );
        let backend_config = trees(self.merged("backend_config", |keys| &keys.backend_config));
        let selectors = self.selectors(scope);
        // A selector's entries go under the provisioner's own.
        let environment = |key: &str, own, given: fn(&Selector) -> &BTreeMap<String, String>| {
            let given = selectors.iter().rev().flat_map(|(place, selector)| {
                given(selector)
                    .iter()
                    .map(|(name, text)| (place.clone(), name, text))
            });
            environment(given.chain(self.merged(key, own)).collect(), scope)
        };
        let env = environment("env", |keys| &keys.env, |selector| &selector.env);
        let engine = selectors
            .iter()
            .find_map(|(place, selector)| Some((place.clone(), selector.engine.as_ref()?)))
            .or(self.get("engine", |keys| &keys.engine))
            .and_then(|(place, text)| engine(&place, text, scope));
        let workspace = self
            .get("workspace", |keys| &keys.workspace)
            .and_then(|(place, text)| scope.parsed(&place, text));
        let texts = |key: &str, field| {
            self.get(key, field)
                .map(|(place, texts): (_, &Vec<_>)| scope.texts(&place, texts))
                .unwrap_or_default()
        };
        let switch = |field| self.get("", field).map(|(_, value)| *value);
        let roles = self.get("roles", |keys| &keys.roles).or(selectors
            .iter()
            .find_map(|(place, selector)| Some((place.clone(), selector.roles.as_ref()?))));
        let (plan_role, apply_role) = roles.as_ref().map_or((None, None), |(place, roles)| {
            (
                scope.role(&place.at("plan"), &roles.plan),
                scope.role(&place.at("apply"), &roles.apply),
            )
        });
        if let (Some((place, _)), Some(plan), Some(apply)) = (&roles, &plan_role, &apply_role)
            && same_role(plan, apply)
        {
            scope.fault(
                place,
                "plan and apply must have different roles",
                "give the plan a role that can only read",
            );
        }
        let federation = self
            .get("federation", |keys| &keys.federation)
            .or(selectors
                .iter()
                .find_map(|(place, selector)| Some((place.clone(), selector.federation.as_ref()?))))
            .map(|(place, written)| federation::read(&place, written, scope))
            .unwrap_or_default();
        let plan = Access {
            role: plan_role,
            federation: federation.plan,
            env: environment(
                "plan_env",
                |keys| &keys.plan_env,
                |selector| &selector.plan_env,
            ),
        };
        let apply = Access {
            role: apply_role,
            federation: federation.apply,
            env: environment(
                "apply_env",
                |keys| &keys.apply_env,
                |selector| &selector.apply_env,
            ),
        };
        let hooks = links::hooks(self.merged("hooks", |keys| &keys.hooks), scope);
        let has_secret_hook = hooks.iter().any(|hook| {
            hook.moment.is_of_apply()
                && hook
                    .env
                    .values()
                    .any(|value| value.secrets().next().is_some())
        });
        let privileged = roles.is_some() || apply != Access::default() || has_secret_hook;
        let links = links::read(
            self.id
                .as_ref()
                .and_then(|id| scope.files.survey.links.get(id)),
            self.get("depends_on", |keys| &keys.depends_on),
            self.merged("remote_state", |keys| &keys.remote_state),
            scope,
        );
        let lock_timeout = self
            .get("lock_timeout", |keys| &keys.lock_timeout)
            .and_then(|(place, text)| scope.parsed(&place, text));
        let Some((place, written)) = self
            .found
            .clone()
            .map(|(_, place, source)| (place, source))
            .or(self.get("source", |keys| &keys.source))
        else {
            scope.fault(
                self.place(),
                "the provisioner has no `source`",
                "add `source: {path: ./dir}` or `source: {git: URL}`",
            );
            return None;
        };
        // Write credentials go only to code that the pipeline's owner has chosen.
        let sources = |written: &syntax::Source, place: &Place| {
            let read = || source::read(written, place, scope);
            if privileged && written.path.is_none() {
                scope.fixed(read)
            } else {
                read()
            }
        };
        let files = |key: &str, field| {
            let read =
                |(place, written): (_, &Vec<_>)| files::read(key, written, &place, &sources, scope);
            self.get(key, field).map(read).unwrap_or_default()
        };
        let var_files = files("var_files", |keys| &keys.var_files);
        let backend_files = files("backend_config_files", |keys| &keys.backend_config_files);
        let mut flags = self
            .get("flags", |keys| &keys.flags)
            .map(|(place, written)| read_flags(&place, written, scope))
            .unwrap_or_default();
        flags.plan.extend(
            (switch(|keys| &keys.refresh) == Some(false)).then(|| "-refresh=false".to_owned()),
        );
        let (source, folder) = sources(written, &place)?;
        let has_default_engine = engine.is_none();
        let Choice {
            name: engine,
            version: engine_version,
        } = engine.unwrap_or_default();
        let inputs = Inputs {
            source,
            folder,
            engine,
            engine_version,
            has_default_engine,
            runner: scope.runner_choice(
                self.get("runner", |keys| &keys.runner)
                    .or(selectors.iter().find_map(|(place, selector)| {
                        Some((place.clone(), selector.runner.as_ref()?))
                    })),
                self.get("image", |keys| &keys.image),
            ),
            switch_engine: switch(|keys| &keys.switch_engine).unwrap_or(false),
            export_text: switch(|keys| &keys.export_text).unwrap_or(false),
            var_files,
            backend_files,
            flags,
            tools: texts("tools", |keys| &keys.tools)
                .into_iter()
                .chain(
                    selectors
                        .iter()
                        .flat_map(|(_, selector)| selector.tools.clone()),
                )
                .collect(),
            sensitive_outputs: switch(|keys| &keys.sensitive_outputs).unwrap_or(false),
            managed_state: switch(|keys| &keys.managed_state).unwrap_or(false),
            connectors: texts("connectors", |keys| &keys.connectors),
            workspace: workspace.unwrap_or_default(),
            vars,
            backend_config,
            env,
            targets: texts("targets", |keys| &keys.targets),
            replace: Vec::new(),
            plan,
            apply,
            reference: None,
            own_targets: None,
            hooks,
            links,
            vars_as_text,
            lock_timeout: lock_timeout.unwrap_or(Span::minutes(5)),
        };
        if inputs.managed_state && inputs.configures_backend() {
            scope.fault(
                &place,
                "with `managed_state`, there is no backend to configure",
                "remove `backend_config` and `backend_config_files`",
            );
        }
        // Each is named in the job's session policy, which has little room.
        if inputs.uploads().len() > 2 {
            scope.fault(
                &place,
                "a provisioner's files come from more than two `path` sources",
                "use their common parent",
            );
        }
        Some(inputs)
    }
}

fn engine(place: &Place, text: &str, scope: &Scope<'_>) -> Option<Choice> {
    scope
        .text(place, text)?
        .parse()
        .map_err(|failure: plangate_base::Failure| {
            scope.fault(place, failure.message, failure.hint)
        })
        .ok()
}

fn read_flags(place: &Place, written: &Flags, scope: &Scope<'_>) -> Flags {
    let read = |command: &str, written: &[String]| {
        let checked = |(index, flag): (usize, &String)| {
            scope.read(&place.at(command).at(index), |_| {
                flags::check(command, flag)
            })?
        };
        written.iter().enumerate().filter_map(checked).collect()
    };
    Flags {
        init: read("init", &written.init),
        plan: read("plan", &written.plan),
        apply: read("apply", &written.apply),
    }
}

pub fn environment(
    entries: Vec<(Place, &String, &String)>,
    scope: &Scope<'_>,
) -> BTreeMap<String, Expression> {
    let read = |(place, name, text): (Place, &String, &String)| {
        if name.is_empty() || name.contains(['=', '\0']) {
            scope.fault(
                &place,
                format!("{name:?} cannot name an environment variable"),
                "use letters, digits and `_`",
            );
        } else if is_reserved_env(name) {
            scope.fault(
                &place,
                format!("plangate controls `{name}`"),
                "remove it, and use the provisioner's own keys",
            );
        }
        (name.clone(), scope.expression(&place, text))
    };
    entries.into_iter().map(read).collect()
}
