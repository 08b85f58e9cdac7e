//! Reads a provisioner's keys as the inputs of a plan.

use std::collections::BTreeMap;

use plangate_base::{Failure, Span, arn::same_role};
use plangate_expression::Expression;
use plangate_spec::{
    Access, Inputs, Source, ValuesFile,
    engine::Choice,
    flags::{self, Flags},
    hooks::Hook,
    terragrunt,
};
use serde_json::{Value, json};

use super::{federation, files, layers::Layers, links, scope::Scope, source};
use crate::{
    definition::join,
    project::Selector,
    source_scan::Found,
    syntax::{self, Provisioner, Roles},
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

impl Layers<'_> {
    pub fn inputs(&self, scope: &Scope<'_>) -> Option<Inputs> {
        let found = self.found.as_ref().map(|(found, ..)| *found);
        scope.found.replace(found.cloned());
        let selectors = self.selectors(scope);
        let inputs = Reader {
            layers: self,
            selectors,
            scope,
        }
        .inputs();
        scope.found.take();
        let mut inputs = inputs?;
        if let Some(found) = found {
            self.add_found(found, &mut inputs, scope);
        }
        let relocated = &scope.files.source_scan.relocated;
        if let Some(folder) = self.id.as_ref().and_then(|id| relocated.get(id)) {
            inputs.folder = join("", folder).unwrap_or(inputs.folder);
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
            || found.is_told_apart_by(&written);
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

/// Reads the keys as they are written, with nothing of what `discover` has found but its source.
struct Reader<'a> {
    layers: &'a Layers<'a>,
    /// Each with the place that names it. The first to have a key wins.
    selectors: Vec<(Place, &'a Selector)>,
    scope: &'a Scope<'a>,
}

/// Where a plan's files come from.
struct Files {
    source: Source,
    folder: String,
    var_files: Vec<ValuesFile>,
    backend_files: Vec<ValuesFile>,
}

impl<'a> Reader<'a> {
    fn inputs(&self) -> Option<Inputs> {
        let Self { layers, scope, .. } = *self;
        let vars = self.trees(layers.merged("vars", |keys| &keys.vars));
        let vars_as_text = self.vars_as_text();
        let backend_config =
            self.trees(layers.merged("backend_config", |keys| &keys.backend_config));
        let env = self.environment("env", |keys| &keys.env, |selector| &selector.env);
        let engine = self.engine();
        let workspace = layers
            .get("workspace", |keys| &keys.workspace)
            .and_then(|(place, text)| scope.parsed(&place, text));
        let (plan, apply) = self.access();
        let hooks = links::hooks(layers.merged("hooks", |keys| &keys.hooks), scope);
        let links = links::read(
            layers
                .id
                .as_ref()
                .and_then(|id| scope.files.source_scan.links.get(id)),
            layers.get("depends_on", |keys| &keys.depends_on),
            layers.merged("remote_state", |keys| &keys.remote_state),
            scope,
        );
        let lock_timeout = layers
            .get("lock_timeout", |keys| &keys.lock_timeout)
            .and_then(|(place, text)| scope.parsed(&place, text));
        let Some((place, source)) = layers.source() else {
            scope.fault(
                layers.place(),
                "the provisioner has no `source`",
                "add `source: {path: ./dir}` or `source: {git: URL}`",
            );
            return None;
        };
        let is_privileged = self.roles().is_some()
            || apply != Access::default()
            || hooks.iter().any(gives_apply_a_secret);
        let flags = self.flags();
        let files = self.files(&place, source, is_privileged)?;
        let has_default_engine = engine.is_none();
        let engine = engine.unwrap_or_default();
        let runner = layers
            .get("runner", |keys| &keys.runner)
            .or(self.selected(|selector| &selector.runner));
        let of_selectors = self
            .selectors
            .iter()
            .flat_map(|(_, selector)| selector.tools.clone());
        let inputs = Inputs {
            source: files.source,
            folder: files.folder,
            var_files: files.var_files,
            backend_files: files.backend_files,
            engine: engine.name,
            engine_version: engine.version,
            has_default_engine,
            runner: scope.runner_choice(runner, layers.get("image", |keys| &keys.image)),
            switch_engine: self.switch(|keys| &keys.switch_engine).unwrap_or(false),
            export_text: self.switch(|keys| &keys.export_text).unwrap_or(false),
            flags,
            tools: self
                .texts("tools", |keys| &keys.tools)
                .into_iter()
                .chain(of_selectors)
                .collect(),
            sensitive_outputs: self.switch(|keys| &keys.sensitive_outputs).unwrap_or(false),
            managed_state: self.switch(|keys| &keys.managed_state).unwrap_or(false),
            connectors: self.texts("connectors", |keys| &keys.connectors),
            workspace: workspace.unwrap_or_default(),
            vars,
            backend_config,
            env,
            targets: self.texts("targets", |keys| &keys.targets),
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
        check_together(&inputs, &place, scope);
        Some(inputs)
    }

    fn selected<T>(&self, field: fn(&Selector) -> &Option<T>) -> Option<(Place, &'a T)> {
        self.selectors
            .iter()
            .find_map(|(place, selector)| Some((place.clone(), field(selector).as_ref()?)))
    }

    fn switch(&self, field: fn(&Provisioner) -> &Option<bool>) -> Option<bool> {
        self.layers.get("", field).map(|(_, value)| *value)
    }

    fn texts(&self, key: &str, field: fn(&Provisioner) -> &Option<Vec<String>>) -> Vec<String> {
        self.layers
            .get(key, field)
            .map(|(place, texts)| self.scope.texts(&place, texts))
            .unwrap_or_default()
    }

    fn trees(&self, entries: Vec<(Place, &String, &Value)>) -> BTreeMap<String, Expression> {
        entries
            .into_iter()
            .map(|(place, name, value)| (name.clone(), self.scope.tree(&place, value)))
            .collect()
    }

    /// Those that hold a number whose spelling JSON would not keep.
    fn vars_as_text(&self) -> BTreeMap<String, Expression> {
        let written = self.layers.merged("vars", |keys| &keys.vars).into_iter();
        let odd = written.filter_map(|(place, name, _)| {
            Some((place.clone(), name, self.scope.numbers.odd(&place)?))
        });
        self.trees(odd.collect())
    }

    /// A selector's entries go under the provisioner's own.
    fn environment(
        &self,
        key: &str,
        own: fn(&Provisioner) -> &Option<BTreeMap<String, String>>,
        given: fn(&Selector) -> &BTreeMap<String, String>,
    ) -> BTreeMap<String, Expression> {
        let given = self.selectors.iter().rev().flat_map(|(place, selector)| {
            given(selector)
                .iter()
                .map(|(name, text)| (place.clone(), name, text))
        });
        environment(
            given.chain(self.layers.merged(key, own)).collect(),
            self.scope,
        )
    }

    fn engine(&self) -> Option<Choice> {
        let written = (self.selected(|selector| &selector.engine))
            .or(self.layers.get("engine", |keys| &keys.engine));
        let Some((place, text)) = written else {
            let of_units = &self.scope.files.source_scan.engines;
            return of_units.get(self.layers.id.as_ref()?)?.parse().ok();
        };
        let parsed: Result<Choice, Failure> = self.scope.text(&place, text)?.parse();
        parsed
            .map_err(|failure| self.scope.fault(&place, failure.message, failure.hint))
            .ok()
    }

    fn roles(&self) -> Option<(Place, &'a Roles)> {
        self.layers
            .get("roles", |keys| &keys.roles)
            .or(self.selected(|selector| &selector.roles))
    }

    /// Of the plan, and of the apply.
    fn access(&self) -> (Access, Access) {
        let scope = self.scope;
        let (mut plan, mut apply) = (Access::default(), Access::default());
        if let Some((place, roles)) = self.roles() {
            plan.role = scope.role(&place.at("plan"), &roles.plan);
            apply.role = scope.role(&place.at("apply"), &roles.apply);
            if let (Some(plan), Some(apply)) = (&plan.role, &apply.role)
                && same_role(plan, apply)
            {
                scope.fault(
                    &place,
                    "plan and apply must have different roles",
                    "give the plan a role that can only read",
                );
            }
        }
        let own = self.layers.get("federation", |keys| &keys.federation);
        if let Some((place, written)) = own.or(self.selected(|selector| &selector.federation)) {
            let federation = federation::read(&place, written, scope);
            plan.federation = federation.plan;
            apply.federation = federation.apply;
        }
        plan.env = self.environment(
            "plan_env",
            |keys| &keys.plan_env,
            |selector| &selector.plan_env,
        );
        apply.env = self.environment(
            "apply_env",
            |keys| &keys.apply_env,
            |selector| &selector.apply_env,
        );
        (plan, apply)
    }

    fn flags(&self) -> Flags {
        let written = self.layers.get("flags", |keys| &keys.flags);
        let mut flags = written
            .map(|(place, written)| read_flags(&place, written, self.scope))
            .unwrap_or_default();
        if self.switch(|keys| &keys.refresh) == Some(false) {
            flags.plan.push("-refresh=false".to_owned());
        }
        flags
    }

    /// Write credentials go only to code that the pipeline's owner has chosen, so with those no starter may choose a source.
    fn files(&self, place: &Place, source: &syntax::Source, is_privileged: bool) -> Option<Files> {
        let scope = self.scope;
        let read_source = |written: &syntax::Source, place: &Place| {
            let read = || source::read(written, place, scope);
            if is_privileged && written.path.is_none() {
                scope.fixed(read)
            } else {
                read()
            }
        };
        let read_files = |key: &str, field| {
            let read = |(place, written): (_, &Vec<_>)| {
                files::read(key, written, &place, &read_source, scope)
            };
            self.layers.get(key, field).map(read).unwrap_or_default()
        };
        let var_files = read_files("var_files", |keys| &keys.var_files);
        let backend_files = read_files("backend_config_files", |keys| &keys.backend_config_files);
        let (source, folder) = read_source(source, place)?;
        Some(Files {
            source,
            folder,
            var_files,
            backend_files,
        })
    }
}

fn gives_apply_a_secret(hook: &Hook) -> bool {
    hook.moment.is_of_apply()
        && hook
            .env
            .values()
            .any(|value| value.secrets().next().is_some())
}

/// For the keys that are each valid alone.
fn check_together(inputs: &Inputs, place: &Place, scope: &Scope<'_>) {
    if inputs.managed_state && inputs.configures_backend() {
        scope.fault(
            place,
            "with `managed_state`, there is no backend to configure",
            "remove `backend_config` and `backend_config_files`",
        );
    }
    // Each is named in the job's session policy, which has little room.
    if inputs.uploads().len() > 2 {
        scope.fault(
            place,
            "a provisioner's files come from more than two `path` sources",
            "use their common parent",
        );
    }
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
