//! The pipeline file for one workspace.

use plangate_base::{Digest, ProvisionerId, arn::same_role, ids::is_name};
use plangate_spec::engine::{EngineName, Release};
use serde_json::Value;

use super::{
    Additions, Workspace,
    variables::{Category, InForce, UnreadSecret, in_force},
};
use crate::{
    resolve::is_reserved_env,
    yaml::{Numbers, tree::Tree},
};

/// How the variables start that set up its tokens for other clouds than AWS.
const DYNAMIC_CREDENTIALS: [&str; 3] = ["TFC_GCP_", "TFC_AZURE_", "TFC_VAULT_"];

const PASSIVE: &str = "# Registered by `plangate migrate`, with no triggers and no drift checks. Register the file itself to turn them on.\n";

pub struct Written {
    pub text: String,
    pub secrets: Vec<UnreadSecret>,
    /// What is left out, or differs. They are at the top of the file too.
    pub notes: Vec<String>,
}

/// Of a workspace's provisioner, and of its pipeline.
pub fn identifier(workspace: &str) -> ProvisionerId {
    workspace.parse().unwrap_or_else(|_| {
        let letters = workspace
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || "_-".contains(*letter));
        let start: String = letters
            .skip_while(|letter| *letter == '-')
            .take(56)
            .collect();
        let name = format!("{start}_{}", &Digest::of(workspace).hex()[..7]);
        name.parse()
            .expect("it has at most 64 letters, digits, `_` and `-`")
    })
}

/// The same pipeline, but starting no run by itself, for as long as the workspace is still in use. `None` if it is not YAML.
pub fn passive(text: &str) -> Option<String> {
    let mut document = Numbers::of(text).document().as_object()?.clone();
    document.remove("triggers");
    let provisioners = document
        .get_mut("provisioners")
        .and_then(Value::as_object_mut);
    for keys in provisioners
        .into_iter()
        .flat_map(|all| all.values_mut())
        .filter_map(Value::as_object_mut)
    {
        keys.remove("drift");
    }
    Some(format!("{PASSIVE}{:#}\n", Value::Object(document)))
}

pub fn is_passive(text: &str) -> bool {
    text.starts_with(PASSIVE)
}

/// Text that holds no expression, whatever is in it.
fn escaped(text: &str) -> String {
    text.replace("<+", "<+\"<+\">")
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

struct Writer<'a> {
    workspace: &'a Workspace,
    id: String,
    secrets: Vec<UnreadSecret>,
    notes: Vec<String>,
}

/// A workspace with no repository gets a `path` source, in a folder that has the name of its [`identifier`].
pub fn write(workspace: &Workspace, additions: Additions<'_>) -> Written {
    let settings = &workspace.settings;
    let id = identifier(&settings.name).to_string();
    let mut writer = Writer {
        workspace,
        id: id.clone(),
        secrets: Vec::new(),
        notes: Vec::new(),
    };
    let upstream = workspace
        .triggered_by
        .iter()
        .map(|name| Tree::leaf(identifier(name).as_str()));
    let daily = Tree::map().with("schedule", Tree::leaf("rate(24 hours)"));
    let provisioner = Tree::map()
        .with("source", writer.source(additions.connector))
        .with("engine", writer.engine())
        .with("managed_state", Tree::leaf(true))
        // It is what `terraform.workspace` has been.
        .with(
            "workspace",
            is_name(&settings.name).then(|| Tree::leaf(settings.name.as_str())),
        )
        .and(writer.variables())
        .with("depends_on", Tree::list(upstream).filled())
        .with(
            "drift",
            (settings.assessments_enabled == Some(true)).then_some(daily),
        );
    let pipeline = Tree::map()
        .with("name", Tree::leaf(id.as_str()))
        .with("description", filled(&settings.description).map(Tree::leaf))
        .with("team", additions.team.map(Tree::leaf))
        .with("triggers", writer.triggers().filled())
        .with("provisioners", Tree::map().with(&id, provisioner))
        .with("steps", writer.steps());
    if settings.execution_mode.as_deref() == Some("agent") {
        writer.note("it ran on an agent: to reach the same network, name a pool under `runner`");
    }
    if let Some(time) = filled(&settings.auto_destroy_at) {
        writer.note(format!(
            "it was to be destroyed at {time}, and here it will not be"
        ));
    }
    let comments: String = writer
        .notes
        .iter()
        .map(|note| format!("# Note: {note}\n"))
        .collect();
    Written {
        text: comments + &pipeline.yaml(),
        secrets: writer.secrets,
        notes: writer.notes,
    }
}

impl Writer<'_> {
    /// A note becomes a comment, so it is one line.
    fn note(&mut self, text: impl AsRef<str>) {
        let breaks =
            |letter: char| letter.is_control() || ['\u{2028}', '\u{2029}'].contains(&letter);
        self.notes.push(text.as_ref().replace(breaks, " "));
    }

    fn source(&mut self, connector: Option<&str>) -> Tree {
        let settings = &self.workspace.settings;
        let folder = settings.working_directory.as_deref().unwrap_or_default();
        let folder = folder.trim_start_matches("./").trim_matches('/');
        let source = match &settings.vcs_repo {
            Some(repository) => {
                let url = filled(&repository.repository_http_url).unwrap_or(&repository.identifier);
                Tree::map()
                    .with("git", Tree::leaf(escaped(url)))
                    .with(
                        "branch",
                        filled(&repository.branch).map(|branch| Tree::leaf(escaped(branch))),
                    )
                    .with("connector", connector.map(Tree::leaf))
            }
            None => {
                self.note(format!("it has no repository, so ./{} is for its last uploaded configuration; point `source` at where you keep that", self.id));
                Tree::map().with("path", Tree::leaf(format!("./{}", self.id)))
            }
        };
        source.with(
            "folder",
            (!folder.is_empty()).then(|| Tree::leaf(escaped(folder))),
        )
    }

    fn engine(&mut self) -> Tree {
        let is_usable = |version: &&str| {
            Release {
                name: EngineName::Terraform,
                version: (*version).to_owned(),
            }
            .check()
            .is_ok()
        };
        let asked = filled(&self.workspace.settings.terraform_version).unwrap_or("latest");
        let known = [Some(asked), filled(&self.workspace.last_engine)]
            .into_iter()
            .flatten()
            .find(is_usable);
        let version = known.unwrap_or(EngineName::Terraform.oldest());
        if version != asked {
            self.note(format!(
                "its Terraform version was `{asked}`, and is {version} here"
            ));
        }
        Tree::leaf(format!("terraform@{version}"))
    }

    fn value(&mut self, InForce { variable, secret }: &InForce<'_>) -> String {
        let Some(secret) = secret else {
            return escaped(variable.value.as_deref().unwrap_or_default());
        };
        self.secrets.push(secret.clone());
        format!("<+secrets.getValue(\"{}\")>", secret.secret)
    }

    /// The keys `vars`, `var_files`, `env` and `roles`.
    fn variables(&mut self) -> Tree {
        let mut all = in_force(self.workspace);
        if self.workspace.settings.execution_mode.as_deref() == Some("local") {
            self.note("it ran on your own machines, where its variables did not count: add those that you gave it there");
            all.clear();
        }
        let (mut vars, mut env, mut hcl) = (Tree::map(), Tree::map(), String::new());
        for one in &all {
            let key = one.variable.key.as_str();
            match one.variable.category {
                Category::Terraform if !is_name(key) => self.note(format!(
                    "`{key}` is left out, since no variable can have that name"
                )),
                Category::Terraform if one.variable.hcl => {
                    let value = self.value(one);
                    hcl += &format!(
                        "{key} = {}\n",
                        if value.trim().is_empty() {
                            "\"\""
                        } else {
                            &value
                        }
                    );
                }
                Category::Terraform => vars.set(key, Tree::leaf(self.value(one))),
                Category::Env if key.starts_with("TFC_AWS_") => {}
                Category::Env
                    if DYNAMIC_CREDENTIALS
                        .iter()
                        .any(|start| key.starts_with(start)) =>
                {
                    self.note(format!("`{key}` is left out: give the same under `federation`, and have that service trust this deployment"));
                }
                Category::Env if key.starts_with("TFC_") || key == "TFE_PARALLELISM" => self.note(
                    format!("`{key}` is left out, since only HCP Terraform reads it"),
                ),
                Category::Env if is_reserved_env(key) => self.note(format!(
                    "`{key}` is left out, since plangate sets it; see the provisioner's `flags`"
                )),
                Category::Env => env.set(key, Tree::leaf(self.value(one))),
            }
        }
        if self
            .secrets
            .iter()
            .any(|secret| secret.category == Category::Env)
        {
            self.note("plans and previews get all of `env`: move credentials that can write to `apply_env`, and give `plan_env` ones that only read");
        }
        let file =
            (!hcl.is_empty()).then(|| Tree::list([Tree::map().with("content", Tree::leaf(hcl))]));
        Tree::map()
            .with("vars", vars.filled())
            .with("var_files", file)
            .with("env", env.filled())
            .with("roles", self.roles(&all))
    }

    /// Those of its dynamic credentials for AWS.
    fn roles(&mut self, all: &[InForce<'_>]) -> Option<Tree> {
        let of_aws: Vec<_> = all
            .iter()
            .map(|one| one.variable)
            .filter(|variable| {
                variable.category == Category::Env && variable.key.starts_with("TFC_AWS_")
            })
            .collect();
        of_aws.first()?;
        let role = |phase: &str| {
            let key = format!("TFC_AWS_{phase}_ROLE_ARN");
            filled(&of_aws.iter().find(|variable| variable.key == key)?.value)
        };
        let roles = role("PLAN")
            .or(role("RUN"))
            .zip(role("APPLY").or(role("RUN")));
        let Some((plan, apply)) = roles.filter(|(plan, apply)| !same_role(plan, apply)) else {
            self.note("its dynamic credentials for AWS are left out: add `roles`, with one role for plans and another for applies");
            return None;
        };
        self.note("its `roles` must be made to trust this deployment");
        Some(
            Tree::map()
                .with("plan", Tree::leaf(escaped(plan)))
                .with("apply", Tree::leaf(escaped(apply))),
        )
    }

    fn triggers(&mut self) -> Tree {
        let (settings, mut triggers) = (&self.workspace.settings, Tree::map());
        if let Some(repository) = &settings.vcs_repo {
            triggers.set(
                "pull_request",
                (settings.speculative_enabled != Some(false)).then(|| Tree::leaf("preview")),
            );
            match filled(&repository.tags_regex) {
                Some(pattern) => self.note(format!("it ran for tags that match `{pattern}`, which start no run here: use `plangate run --ref TAG`")),
                None => triggers.set("push", Tree::leaf("run")),
            }
        }
        if !self.workspace.triggered_by.is_empty() {
            self.note("a `terraform_remote_state` or `tfe_outputs` goes on reading HCP Terraform: list the first under `remote_state`, and replace the second");
            triggers.set("outputs", Tree::leaf("run"));
        }
        triggers
    }

    /// With no `on_failure`, since a workspace never rolled back.
    fn steps(&mut self) -> Tree {
        let settings = &self.workspace.settings;
        let is_automatic = settings.auto_apply == Some(true);
        let asks_after_triggers = !self.workspace.triggered_by.is_empty()
            && settings.auto_apply_run_trigger == Some(false);
        match (is_automatic, asks_after_triggers) {
            (true, true) => self.note("only the runs that other workspaces triggered needed an approval, and here all do"),
            (true, false) => self.note("it applies with no approval, and its Sentinel policies and run tasks have not come with it"),
            (false, _) => {}
        }
        let step = |kind: &str, text: &str| Tree::map().with(kind, Tree::leaf(text));
        let approval = (!is_automatic || asks_after_triggers)
            .then(|| step("approval", &format!("Apply the changes to {}?", self.id)));
        Tree::list(
            [step("plan", &self.id)]
                .into_iter()
                .chain(approval)
                .chain([step("apply", &self.id)]),
        )
    }
}
