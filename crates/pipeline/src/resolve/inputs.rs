//! The `provisioners:` section, which is shorthand for the inputs of plan steps.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use plangate_base::{ProvisionerId, Span, Time, arn::same_role, text::suggest};
use plangate_expression::Expression;
use plangate_spec::{
    Access, Inputs, ProvisionerSettings,
    engine::Choice,
    flags::{self, Flags},
};
use serde_json::Value;

use super::{approvals::check_gate, files, scope::Scope, source};
use crate::{
    project::Selector,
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

/// A provisioner's own keys, then those of what it extends. The first to have a key wins.
#[derive(Clone)]
pub struct Layers<'a>(Vec<(Place, &'a Provisioner)>);

pub struct Declared<'a>(IndexMap<ProvisionerId, (Layers<'a>, ProvisionerSettings)>);

impl<'a> Declared<'a> {
    pub fn read(pipeline: &'a Pipeline, scope: &mut Scope<'_>) -> Self {
        let mut declared = IndexMap::new();
        for name in pipeline.provisioners.keys() {
            let layers = Layers::of(name, pipeline, scope);
            let place = layers.place().clone();
            scope.enter(None);
            let Some(id) = scope.parsed::<ProvisionerId>(&place, name) else {
                continue;
            };
            // A provisioner that no step uses is checked too.
            scope.enter(Some((&id).into()));
            let settings = layers.settings(scope);
            if declared.insert(id.clone(), (layers, settings)).is_some() {
                scope.fault(
                    &place,
                    format!("two provisioners are named `{id}`"),
                    "give each its own identifier",
                );
            }
        }
        Self(declared)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&ProvisionerId, &Place)> {
        self.0.iter().map(|(id, (layers, _))| (id, layers.place()))
    }

    pub fn settings(&self) -> BTreeMap<ProvisionerId, ProvisionerSettings> {
        self.0
            .iter()
            .map(|(id, (_, settings))| (id.clone(), settings.clone()))
            .collect()
    }

    pub fn inputs(&self, id: &ProvisionerId, scope: &Scope<'_>) -> Option<Inputs> {
        scope.unchecked(|| self.0.get(id)?.0.inputs(scope))
    }

    /// The provisioner that a step names.
    pub fn find(
        &self,
        place: &Place,
        name: &str,
        scope: &Scope<'_>,
    ) -> Option<(ProvisionerId, &Layers<'a>)> {
        let id: ProvisionerId = scope.parsed(place, name)?;
        let layers = self.0.get(&id);
        if layers.is_none() {
            scope.fault(
                place,
                format!("there is no provisioner `{id}`"),
                suggest(id.as_str(), "provisioners", self.0.keys()),
            );
        }
        layers.map(|(layers, _)| (id, layers))
    }
}

impl<'a> Layers<'a> {
    fn of(name: &str, pipeline: &'a Pipeline, scope: &Scope<'_>) -> Self {
        let mut layers: Vec<(Place, &Provisioner)> = Vec::new();
        let mut next = Some(name);
        while let Some(name) = next {
            let place = Place::default().at("provisioners").at(name);
            let from = layers
                .last()
                .map(|(place, _)| place.at("extends"))
                .unwrap_or_default();
            let Some(keys) = pipeline.provisioners.get(name) else {
                let hint = suggest(name, "provisioners", pipeline.provisioners.keys());
                scope.fault(
                    &from,
                    format!("there is no provisioner `{name}` to extend"),
                    hint,
                );
                break;
            };
            if layers.iter().any(|(seen, _)| *seen == place) {
                scope.fault(
                    &from,
                    format!("`{name}` extends itself"),
                    "remove one `extends` of the cycle",
                );
                break;
            }
            layers.push((place, keys));
            next = keys.extends.as_deref();
        }
        Self(layers)
    }

    fn place(&self) -> &Place {
        &self.0[0].0
    }

    /// These layers under a step's `with`.
    pub fn with(&self, place: Place, keys: &'a Provisioner, scope: &Scope<'_>) -> Self {
        for (key, given) in [
            ("extends", keys.extends.is_some()),
            ("shared_with", keys.shared_with.is_some()),
            ("approval", keys.approval.is_some()),
            ("drift", keys.drift.is_some()),
        ] {
            if given {
                scope.fault(
                    &place.at(key),
                    format!("a step cannot change `{key}`"),
                    "set it on the provisioner",
                );
            }
        }
        Self(
            [(place, keys)]
                .into_iter()
                .chain(self.0.iter().cloned())
                .collect(),
        )
    }

    fn get<T>(&self, key: &str, field: fn(&Provisioner) -> &Option<T>) -> Option<(Place, &'a T)> {
        self.0
            .iter()
            .find_map(|(place, keys)| Some((place.at(key), field(keys).as_ref()?)))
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
    fn merged<T>(
        &self,
        key: &str,
        field: fn(&Provisioner) -> &Option<BTreeMap<String, T>>,
    ) -> Vec<(Place, &'a String, &'a T)> {
        let mut entries = BTreeMap::new();
        for (place, keys) in &self.0 {
            for (name, value) in field(keys).iter().flatten() {
                entries
                    .entry(name)
                    .or_insert_with(|| (place.at(key).at(name), name, value));
            }
        }
        entries.into_values().collect()
    }

    fn settings(&self, scope: &Scope<'_>) -> ProvisionerSettings {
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
        }
    }

    pub fn inputs(&self, scope: &Scope<'_>) -> Option<Inputs> {
        let trees = |entries: Vec<(Place, &String, &Value)>| -> BTreeMap<String, Expression> {
            entries
                .into_iter()
                .map(|(place, name, value)| (name.clone(), scope.tree(&place, value)))
                .collect()
        };
        let vars = trees(self.merged("vars", |keys| &keys.vars));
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
        let plan = Access {
            role: plan_role,
            env: environment(
                "plan_env",
                |keys| &keys.plan_env,
                |selector| &selector.plan_env,
            ),
        };
        let apply = Access {
            role: apply_role,
            env: environment(
                "apply_env",
                |keys| &keys.apply_env,
                |selector| &selector.apply_env,
            ),
        };
        let privileged = roles.is_some() || !apply.env.is_empty();
        let lock_timeout = self
            .get("lock_timeout", |keys| &keys.lock_timeout)
            .and_then(|(place, text)| scope.parsed(&place, text));
        let Some((place, written)) = self.get("source", |keys| &keys.source) else {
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
        let Choice {
            name: engine,
            version: engine_version,
        } = engine.unwrap_or_default();
        let inputs = Inputs {
            source,
            folder,
            engine,
            engine_version,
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
            lock_timeout: lock_timeout.unwrap_or(Span::minutes(5)),
        };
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
        } else if RESERVED_ENV
            .iter()
            .any(|reserved| name.starts_with(reserved))
        {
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
