//! The four Terraform steps.

use std::collections::BTreeMap;

use super::{
    converter::{At, Converter},
    node::Node,
    tree::Tree,
    variables::is_input,
};

const DATA: &str =
    "configFiles workspace targets environmentVariables varFiles backendConfig providerCredential";
const OPTIONS: &str = "commandFlags skipRefreshCommand skipStateStorage createRemoteWorkspaceWithPrefix \
    createRemoteWkspcWithPrefix encryptOutput secretManagerRef storeTfPlanOnDelegate exportTerraformPlanJson \
    exportTerraformHumanReadablePlan";

pub struct Configurations {
    pub provisioners: Tree,
    /// By step, for an identifier that is planned in more than one way.
    overrides: BTreeMap<usize, Tree>,
}

/// What a Terraform step does.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plan { destroy: bool },
    Inline { destroy: bool },
    FromPlan { destroy: bool },
    FromApply,
    Rollback,
}

/// A step's `commandFlags`, with those that stand for keys of a provisioner set apart.
struct Flags {
    commands: BTreeMap<&'static str, Vec<Tree>>,
    vars: Tree,
    backend_config: Tree,
    var_files: Vec<Tree>,
    backend_files: Vec<Tree>,
    targets: Vec<Tree>,
}

impl<'a> Converter<'a> {
    /// The map of the step's options, and the one that says what to plan.
    fn halves(&self, index: usize) -> (Node<'a>, Node<'a>) {
        let (step, spec) = (&self.steps[index], self.steps[index].node.get("spec"));
        let options = spec
            .get("cloudCliConfiguration")
            .given()
            .unwrap_or(spec.get("configuration"));
        (
            options.clone(),
            if step.kind() == "TerraformPlan" {
                options
            } else {
                options.get("spec")
            },
        )
    }

    fn mode(&mut self, index: usize) -> Option<Mode> {
        let (kind, (options, _)) = (self.steps[index].kind(), self.halves(index));
        let (destroy, kinds) = (
            kind == "TerraformDestroy",
            ["Inline", "InheritFromPlan", "InheritFromApply"],
        );
        Some(match kind.as_str() {
            "TerraformPlan" => Mode::Plan {
                destroy: self.choice(&options.get("command"), &["Apply", "Destroy"])? == "Destroy",
            },
            "TerraformRollback" => Mode::Rollback,
            "TerraformApply" | "TerraformDestroy" if options.key() == "cloudCliConfiguration" => {
                Mode::Inline { destroy }
            }
            "TerraformApply" | "TerraformDestroy" => {
                match self.choice(&options.get("type"), &kinds[..if destroy { 3 } else { 2 }])? {
                    "Inline" => Mode::Inline { destroy },
                    "InheritFromPlan" => Mode::FromPlan { destroy },
                    _ => Mode::FromApply,
                }
            }
            _ => return None,
        })
    }

    /// Gives each step its identifier, and each that inherits a plan the step that made it.
    pub fn link_plans(&mut self) {
        let mut plans: Vec<(usize, bool)> = Vec::new();
        for index in 0..self.steps.len() {
            let Some(mode) = self.mode(index) else {
                continue;
            };
            let node = self.required(
                self.steps[index]
                    .node
                    .get("spec")
                    .get("provisionerIdentifier"),
            );
            let earlier = self.steps[..index].iter().rfind(|step| {
                !step.provisioner.is_empty()
                    && is_input(&step.node.get("spec").get("provisionerIdentifier"))
            });
            self.steps[index].provisioner = match earlier
                .map(|step| (step.provisioner.clone(), step.node.get("identifier").raw()))
            {
                Some((identifier, step))
                    if is_input(&node)
                        && !matches!(mode, Mode::Plan { .. } | Mode::Inline { .. }) =>
                {
                    self.note(
                        &node,
                        format!("this input takes the value that is given for step `{step}`"),
                    );
                    identifier
                }
                _ => self
                    .text(&node, self.at(index))
                    .map_or("missing".to_owned(), |text| self.literal(text.text())),
            };
            match mode {
                Mode::Plan { destroy } => plans.push((index, destroy)),
                Mode::FromPlan { destroy } => {
                    let identifier = self.steps[index].provisioner.clone();
                    let fits = |(plan, kind): &&(usize, bool)| {
                        *kind == destroy && self.steps[*plan].provisioner == identifier
                    };
                    self.steps[index].inherits = plans.iter().rfind(fits).map(|(plan, _)| *plan);
                    if self.steps[index].inherits.is_some() {
                        continue;
                    }
                    let mut others = plans.iter().map(|(plan, _)| *plan);
                    match others.rfind(|plan| self.steps[*plan].provisioner == identifier) {
                        Some(plan) if destroy => {
                            self.steps[index].plans_like = Some(plan);
                            let name = self.steps[plan].node.get("identifier").raw();
                            self.note(&node, format!("`{name}` plans to apply, so this step makes its own plan to destroy, and asks the approvals since `{name}` again"));
                        }
                        Some(_) => self.refuse(
                            &node,
                            "the only earlier plan of this identifier is one to destroy",
                            "add a TerraformPlan with `command: Apply`",
                        ),
                        None => self.refuse(
                            &node,
                            "no earlier TerraformPlan has this identifier",
                            "write the identifier the same way in both steps",
                        ),
                    }
                }
                _ => {}
            }
        }
    }

    pub fn configurations(&mut self) -> Configurations {
        /// The steps that plan an identifier, with their keys.
        type Planned = Vec<(usize, Tree)>;
        let mut all: Vec<(String, Planned, Node<'a>)> = Vec::new();
        for index in 0..self.steps.len() {
            let Some(mode) = self.mode(index) else {
                continue;
            };
            let keys = matches!(mode, Mode::Plan { .. } | Mode::Inline { .. })
                .then(|| (index, self.keys(index)));
            let step = &self.steps[index];
            match all
                .iter_mut()
                .find(|(identifier, ..)| *identifier == step.provisioner)
            {
                Some((_, planned, _)) => planned.extend(keys),
                None => all.push((
                    step.provisioner.clone(),
                    Vec::from_iter(keys),
                    step.node.get("spec").get("provisionerIdentifier"),
                )),
            }
        }
        let (mut provisioners, mut overrides) = (Tree::map(), BTreeMap::new());
        for (identifier, planned, node) in all {
            let entry = match planned.first() {
                None => Tree::map().with("planned_elsewhere", Tree::leaf(true)),
                Some((_, first)) if planned.iter().all(|(_, keys)| keys.yaml() == first.yaml()) => {
                    first.clone()
                }
                Some((_, first)) => {
                    let workspace = |keys: &Tree| {
                        keys.get("workspace")
                            .or(first.get("workspace").map(|_| Tree::leaf("default")))
                    };
                    overrides.extend(planned.iter().map(|(index, keys)| {
                        (*index, keys.clone().with("workspace", workspace(keys)))
                    }));
                    Tree::map()
                        .with("source", first.get("source"))
                        .with("workspace", first.get("workspace"))
                }
            };
            provisioners.set(&identifier, entry.from(&node.place));
        }
        Configurations {
            provisioners,
            overrides,
        }
    }

    /// The provisioner's keys for the plan that a step makes, with the options of the steps that apply it.
    fn keys(&mut self, index: usize) -> Tree {
        let (at, (options, data)) = (self.at(index), self.halves(index));
        let heirs: Vec<usize> = (0..self.steps.len())
            .filter(|heir| self.steps[*heir].inherits == Some(index))
            .collect();
        let mut flags = Flags {
            commands: BTreeMap::new(),
            vars: Tree::map(),
            backend_config: Tree::map(),
            var_files: Vec::new(),
            backend_files: Vec::new(),
            targets: Vec::new(),
        };
        self.command_flags(&options.get("commandFlags"), false, at, &mut flags);
        let mut encrypted = !options.get("encryptOutput").is_empty();
        for heir in heirs {
            let (options, _) = self.halves(heir);
            self.command_flags(
                &options.get("commandFlags"),
                true,
                self.at(heir),
                &mut flags,
            );
            encrypted |= !options.get("encryptOutput").is_empty();
        }
        let skips_refresh = self.flag(&options.get("skipRefreshCommand"));
        if skips_refresh {
            self.note(
                &options.get("skipRefreshCommand"),
                "`skipRefreshCommand` also keeps the plan from refreshing, so it will not see drift",
            );
        }
        if data.get("workspace").raw().contains("<+")
            && !self.steps[index].provisioner.contains("<+")
        {
            self.note(&data.get("workspace"), "an identifier keeps to its first workspace: for several, put the same variable in `provisionerIdentifier`");
        }
        let (files, mut env) = (self.required(data.get("configFiles")), Tree::map());
        self.only(&files, "store moduleSource");
        let credentials = self.provider_credential(&data.get("providerCredential"), at, &mut env);
        let targets = self
            .list(&data.get("targets"))
            .iter()
            .filter_map(|target| self.text(target, at))
            .chain(flags.targets)
            .collect::<Vec<_>>();
        let commands = flags
            .commands
            .into_iter()
            .fold(Tree::map(), |map, (name, flags)| {
                map.with(name, Tree::list(flags))
            });
        Tree::map()
            .with("source", self.source(&files.get("store"), at))
            .with("engine", Tree::leaf("terraform"))
            .with("workspace", self.text(&data.get("workspace"), at))
            .with(
                "var_files",
                Tree::list(
                    self.var_files(&data.get("varFiles"), at)
                        .into_iter()
                        .chain(flags.var_files),
                )
                .filled(),
            )
            .with("vars", flags.vars.filled())
            .with(
                "backend_config_files",
                Tree::list(
                    self.backend_file(&data.get("backendConfig"), at)
                        .into_iter()
                        .chain(flags.backend_files),
                )
                .filled(),
            )
            .with("backend_config", flags.backend_config.filled())
            .with(
                "env",
                env.and(self.environment(&data.get("environmentVariables"), at))
                    .filled(),
            )
            .with("targets", Tree::list(targets).filled())
            .with("refresh", skips_refresh.then(|| Tree::leaf(false)))
            .with("flags", commands.filled())
            .with(
                "export_text",
                self.switch(&options.get("exportTerraformHumanReadablePlan")),
            )
            .with("sensitive_outputs", encrypted.then(|| Tree::leaf(true)))
            .with("credentials", credentials)
            .with("selectors", self.selectors(at))
    }

    /// The name of the project file's selector that has these credentials.
    fn provider_credential(&mut self, node: &Node<'a>, at: At, env: &mut Tree) -> Option<Tree> {
        let (node, spec) = (node.clone().given()?, node.get("spec"));
        self.only(&node, "type spec");
        self.only(&spec, "connectorRef region roleArn subscriptionId");
        self.choice(&node.get("type"), &["Aws", "Azure", "Gcp"]);
        env.set("AWS_REGION", self.text(&spec.get("region"), at));
        env.set(
            "ARM_SUBSCRIPTION_ID",
            self.text(&spec.get("subscriptionId"), at),
        );
        let named = spec
            .get("roleArn")
            .given()
            .unwrap_or(spec.get("connectorRef"));
        self.note(&named, "the project file must have a selector of this name, with one identity for plans and one for applies");
        self.needed(named, at)
    }

    /// A step that `inherits` its plan runs only the apply.
    fn command_flags(&mut self, node: &Node<'a>, inherits: bool, at: At, flags: &mut Flags) {
        for entry in self.list(node) {
            self.only(&entry, "commandType flag");
            let commands: &[&str] = match self.choice(
                &entry.get("commandType"),
                &["INIT", "WORKSPACE", "REFRESH", "PLAN", "APPLY", "DESTROY"],
            ) {
                Some("INIT") if !inherits => &["init"],
                Some("PLAN") if !inherits => &["plan"],
                Some("DESTROY") if !inherits => &["plan", "apply"],
                Some("APPLY" | "DESTROY") => &["apply"],
                _ => {
                    self.note(
                        &entry,
                        "these flags have no effect: this step runs no such command",
                    );
                    continue;
                }
            };
            let (place, text) = (entry.get("flag").place, self.text(&entry.get("flag"), at));
            let mut words = text.as_ref().map_or("", Tree::text).split_whitespace();
            while let Some(word) = words.next() {
                let (name, value) = word
                    .split_once('=')
                    .map_or((word, None), |(name, value)| (name, Some(value)));
                let name = name.trim_start_matches('-');
                let leaf = |text: &str| Tree::leaf(text).from(&place);
                if inherits || !["var", "var-file", "backend-config", "target"].contains(&name) {
                    commands.iter().for_each(|command| {
                        flags.commands.entry(command).or_default().push(leaf(word))
                    });
                    continue;
                }
                let value = value.or_else(|| words.next()).unwrap_or_default();
                let value = ['"', '\'']
                    .iter()
                    .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote))
                    .unwrap_or(value);
                match (name, value.split_once('=')) {
                    ("target", _) => flags.targets.push(leaf(value)),
                    ("var", Some((key, value))) if !value.starts_with(['[', '{', '"']) => {
                        flags.vars.set(key, leaf(value))
                    }
                    ("backend-config", Some((key, value))) => {
                        flags.backend_config.set(key, leaf(value.trim_matches('"')))
                    }
                    ("backend-config", None) => flags.backend_files.push(leaf(value)),
                    ("var-file", _) => flags.var_files.push(leaf(value)),
                    _ => self.refuse(
                        &entry.get("flag"),
                        "this `-var` is not a plain NAME=VALUE",
                        "move it to an inline var file",
                    ),
                }
            }
        }
    }

    pub fn terraform(&mut self, index: usize, configurations: &Configurations) -> Vec<Tree> {
        let (step, (options, data)) = (self.steps[index].clone(), self.halves(index));
        let Some(mode) = self.mode(index) else {
            return vec![Tree::map().with("script", Tree::leaf("false"))];
        };
        let spec = step.node.get("spec");
        let identifier =
            Tree::leaf(step.provisioner.clone()).from(&spec.get("provisionerIdentifier").place);
        self.check_options(&spec, &options, &data, mode);
        if step.plans_like.is_some() {
            self.note_if(
                &options.get("commandFlags"),
                "has no effect: the step has the options of the plan before it",
            );
        }
        let plan = |destroy: bool| {
            let plan = Tree::map()
                .with("plan", identifier.clone())
                .with("destroy", destroy.then(|| Tree::leaf(true)));
            plan.with("id", Tree::leaf(step.plan.clone())).with(
                "with",
                configurations
                    .overrides
                    .get(&step.plans_like.unwrap_or(index))
                    .cloned(),
            )
        };
        let apply = |destroy: bool| {
            Tree::map().with(
                if destroy { "destroy" } else { "apply" },
                identifier.clone(),
            )
        };
        let from = || Tree::leaf(step.plan.clone());
        match mode {
            Mode::Plan { destroy } => vec![plan(destroy)],
            Mode::Inline { destroy } => vec![plan(destroy), apply(destroy).with("from", from())],
            Mode::FromPlan { .. } if step.plans_like.is_some() => {
                vec![plan(true), apply(true).with("from", from())]
            }
            Mode::FromPlan { destroy } => {
                vec![apply(destroy).with("from", step.inherits.map(|_| from()))]
            }
            Mode::FromApply => vec![apply(true).with("last_revision", Tree::leaf(true))],
            Mode::Rollback => vec![Tree::map().with("rollback", identifier)],
        }
    }

    fn check_options(&mut self, spec: &Node<'a>, options: &Node<'a>, data: &Node<'a>, mode: Mode) {
        match mode {
            Mode::Rollback => self.only(
                spec,
                "provisionerIdentifier delegateSelectors commandFlags skipRefreshCommand",
            ),
            _ => self.only(
                spec,
                "provisionerIdentifier delegateSelectors configuration cloudCliConfiguration",
            ),
        }
        match mode {
            Mode::Plan { .. } => self.only(options, &format!("command {DATA} {OPTIONS}")),
            _ => self.only(options, &format!("type spec {OPTIONS}")),
        }
        match mode {
            Mode::Plan { .. } => {}
            Mode::Inline { .. } => self.only(data, DATA),
            _ => self.note_if(
                data,
                "has no effect, as in Harness: the step inherits its configuration",
            ),
        }
        if matches!(mode, Mode::Rollback | Mode::FromApply) {
            for key in [spec, options]
                .iter()
                .flat_map(|holder| [holder.get("commandFlags"), holder.get("skipRefreshCommand")])
            {
                self.note_if(
                    &key,
                    "has no effect: the step plans a revision with that revision's own options",
                );
            }
        }
        for key in ["secretManagerRef", "storeTfPlanOnDelegate"] {
            self.note_if(
                &options.get(key),
                "is not needed: every plan is sealed with KMS, and reaches any runner",
            );
        }
        self.note_if(
            &options.get("skipStateStorage"),
            "has no effect: a configuration with no backend always keeps its state",
        );
        self.note_if(
            &spec.get("cloudCliConfiguration"),
            "needs Terraform 1.6 or later: set `engines.terraform.default` in the project file",
        );
    }
}
