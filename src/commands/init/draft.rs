//! A pipeline on its way to being written, and its YAML.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::ProvisionerId;
use plangate_pipeline::syntax::Roles;
use plangate_scan::stacks;
use plangate_spec::hooks::Moment;
use serde_json::json;

use super::notes::Notes;

/// One provisioner.
#[derive(Clone, Default)]
pub struct Entry {
    /// What another tool's file calls it.
    pub name: Option<String>,
    /// No push or pull request is to start it.
    pub is_manual: bool,
    /// The pipeline's variables that it needs, each with its type unless that is text.
    pub variables: BTreeMap<String, Option<&'static str>>,
    /// Relative to the pipeline file.
    pub folder: String,
    pub environment: Option<String>,
    pub engine: Option<String>,
    pub is_unit: bool,
    pub workspace: Option<String>,
    pub var_files: Vec<String>,
    pub backend_files: Vec<String>,
    pub backend_config: BTreeMap<String, String>,
    /// Values as they are, and expressions.
    pub vars: BTreeMap<String, String>,
    pub expressions: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub flags: BTreeMap<&'static str, Vec<String>>,
    pub hooks: BTreeMap<Moment, Vec<String>>,
    pub depends_on: BTreeSet<ProvisionerId>,
    pub remote_state: BTreeMap<String, ProvisionerId>,
    pub needs_another_approver: bool,
    pub uses_aws: bool,
}

/// One entry of `discover`.
pub struct Search {
    pub roots: Vec<String>,
    /// The pattern for var files.
    pub environments: Option<String>,
    /// That of all its provisioners, if their folders tell it.
    pub environment: Option<String>,
    pub with: Entry,
    /// Whether any of its provisioners reads another.
    pub has_order: bool,
}

/// Where the files are fetched from, if not from this machine.
#[derive(Clone)]
pub struct Remote {
    pub url: String,
    pub branch: String,
    pub connector: Option<String>,
    /// The pipeline file's folder in the repository.
    pub folder: String,
}

pub struct Rollout {
    /// The environments of each.
    pub phases: Vec<Vec<String>>,
    pub environments: BTreeMap<ProvisionerId, String>,
}

pub struct Draft {
    pub name: String,
    pub team: Option<String>,
    pub remote: Option<Remote>,
    /// For every provisioner.
    pub roles: Option<Roles>,
    /// What its identifiers start with.
    pub prefix: String,
    pub has_triggers: bool,
    /// Each with its type, unless that is text.
    pub variables: BTreeMap<String, Option<&'static str>>,
    pub searches: Vec<Search>,
    pub entries: Vec<(ProvisionerId, Entry)>,
    pub rollout: Option<Rollout>,
}

/// Text as YAML, in which it is no expression, number or word of YAML's own.
fn text(value: &str) -> String {
    let is_plain =
        value.starts_with(|first: char| first.is_ascii_alphabetic()) || value.starts_with("./");
    let is_word = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
        .contains(&value.to_lowercase().as_str());
    if is_plain
        && !is_word
        && value
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "._-/@".contains(letter))
    {
        return value.to_owned();
    }
    json!(value.replace("<+", "<+\"<+\">")).to_string()
}

fn list<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    format!(
        "[{}]",
        values.into_iter().map(text).collect::<Vec<_>>().join(", ")
    )
}

/// The key with its entries beneath it, or nothing.
fn section(key: &str, entries: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let lines: Vec<String> = entries
        .into_iter()
        .map(|(name, value)| format!("  {}: {value}", text(&name)))
        .collect();
    if lines.is_empty() {
        lines
    } else {
        [vec![format!("{key}:")], lines].concat()
    }
}

impl Entry {
    pub fn needs(&self) -> impl Iterator<Item = &ProvisionerId> {
        self.depends_on.iter().chain(self.remote_state.values())
    }

    fn source(&self, remote: Option<&Remote>) -> String {
        let Some(Remote {
            url,
            branch,
            connector,
            folder,
        }) = remote
        else {
            if stacks::is_generated(self.folder.as_ref()) {
                return format!("{{path: ., folder: {}}}", text(&self.folder));
            }
            // A `path` takes no expression, so nothing in it needs an escape.
            return format!("{{path: {}}}", json!(format!("./{}", self.folder)));
        };
        let folder = [folder.as_str(), &self.folder]
            .join("/")
            .trim_matches('/')
            .to_owned();
        let keys = [
            ("git", Some(url)),
            ("connector", connector.as_ref()),
            ("branch", Some(branch)),
            ("folder", Some(&folder).filter(|folder| !folder.is_empty())),
        ];
        let given: Vec<String> = keys
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key}: {}", text(value?))))
            .collect();
        format!("{{{}}}", given.join(", "))
    }

    /// All but its source.
    pub fn keys(&self, roles: Option<&Roles>) -> Vec<String> {
        let texts = |map: &BTreeMap<String, String>| {
            map.iter()
                .map(|(name, value)| (name.clone(), text(value)))
                .collect::<Vec<_>>()
        };
        let of = |values: &[String]| list(values.iter().map(String::as_str));
        let mut lines = Vec::new();
        lines.extend(self.engine.iter().map(|engine| format!("engine: {engine}")));
        lines.extend(self.is_unit.then(|| "tools: [terragrunt]".to_owned()));
        lines.extend(
            self.workspace
                .iter()
                .map(|name| format!("workspace: {}", text(name))),
        );
        for (key, files) in [
            ("var_files", &self.var_files),
            ("backend_config_files", &self.backend_files),
        ] {
            lines.extend((!files.is_empty()).then(|| format!("{key}: {}", of(files))));
        }
        lines.extend(section("backend_config", texts(&self.backend_config)));
        lines.extend(section(
            "vars",
            texts(&self.vars)
                .into_iter()
                .chain(self.expressions.clone()),
        ));
        lines.extend(section("env", texts(&self.env)));
        lines.extend(section(
            "flags",
            self.flags
                .iter()
                .map(|(command, flags)| ((*command).to_owned(), of(flags))),
        ));
        lines.extend(section(
            "hooks",
            self.hooks
                .iter()
                .map(|(moment, commands)| (moment.to_string(), of(commands))),
        ));
        lines.extend((!self.depends_on.is_empty()).then(|| {
            format!(
                "depends_on: {}",
                list(self.depends_on.iter().map(ProvisionerId::as_str))
            )
        }));
        lines.extend(section(
            "remote_state",
            self.remote_state
                .iter()
                .map(|(name, id)| (name.clone(), text(id.as_str()))),
        ));
        lines.extend(
            self.needs_another_approver
                .then(|| "approval: {allow_starter: false}".to_owned()),
        );
        if let Some(Roles { plan, apply }) = roles {
            lines.push(format!(
                "roles: {{plan: {}, apply: {}}}",
                text(plan),
                text(apply)
            ));
        } else if self.uses_aws {
            lines.push(
                "# With no roles the engine has no AWS credentials, except on the local stack."
                    .to_owned(),
            );
            lines.push("# roles: {plan: \"arn:aws:iam::ACCOUNT:role/NAME-plan\", apply: \"arn:aws:iam::ACCOUNT:role/NAME-apply\"}".to_owned());
        }
        lines
    }
}

impl Draft {
    fn lines_of(&self, search: &Search) -> Vec<String> {
        let mut lines = vec![format!(
            "  - source: {}",
            search.with.source(self.remote.as_ref())
        )];
        lines.push(format!("    prefix: {}", text(&self.prefix)));
        if search.roots != ["**"] {
            lines.push(format!(
                "    roots: {}",
                list(search.roots.iter().map(String::as_str))
            ));
        }
        lines.extend(
            search
                .environments
                .iter()
                .map(|pattern| format!("    environments: {}", text(pattern))),
        );
        let environment = search
            .environment
            .iter()
            .map(|name| format!("environment: {}", text(name)));
        let keys = Vec::from_iter(environment.chain(search.with.keys(self.roles.as_ref())));
        lines.extend((!keys.is_empty()).then(|| "    with:".to_owned()));
        lines.extend(keys.iter().map(|line| format!("      {line}")));
        lines
    }

    pub fn yaml(&self, notes: &Notes) -> String {
        let mut lines = vec![
            "# Each provisioner is planned, approved and applied, and rolled back if that fails."
                .to_owned(),
        ];
        lines.extend(notes.all().map(|(heading, note)| {
            format!(
                "# {}: {}",
                heading.to_uppercase(),
                note.replace(
                    |letter: char| letter.is_control() || "\u{85}\u{2028}\u{2029}".contains(letter),
                    " "
                )
            )
        }));
        lines.push(format!("name: {}", text(&self.name)));
        lines.extend(self.team.iter().map(|team| format!("team: {}", text(team))));
        lines.extend(
            (self.has_triggers)
                .then(|| "triggers: {pull_request: preview, push: run, outputs: run}".to_owned()),
        );
        let declared = |(name, kind): (&String, &Option<&str>)| {
            (
                name.clone(),
                kind.map_or("{}".to_owned(), |kind| format!("{{type: {kind}}}")),
            )
        };
        lines.extend(section("variables", self.variables.iter().map(declared)));
        if let Some(rollout) = &self.rollout {
            let phase = |names: &Vec<String>| {
                format!(
                    "  - environments: {}",
                    list(names.iter().map(String::as_str))
                )
            };
            lines.push("# A change reaches a phase once it has succeeded in the one before. A failure undoes all of its phase.".to_owned());
            lines.push("rollout:".to_owned());
            lines.extend(rollout.phases.iter().map(phase));
        }
        if self.searches.iter().any(|search| search.has_order) {
            lines.push("# Their order needs no depends_on: it is read from their remote states and their dependencies.".to_owned());
        }
        lines.extend((!self.searches.is_empty()).then(|| "discover:".to_owned()));
        lines.extend(
            self.searches
                .iter()
                .flat_map(|search| self.lines_of(search)),
        );
        lines.extend((!self.entries.is_empty()).then(|| "provisioners:".to_owned()));
        for (id, entry) in &self.entries {
            lines.push(format!("  {}:", text(id.as_str())));
            let environment = self.rollout.iter().map(|rollout| &rollout.environments[id]);
            lines.extend(environment.map(|name| format!("    environment: {}", text(name))));
            lines.push(format!(
                "    source: {}",
                entry.source(self.remote.as_ref())
            ));
            let keys = entry.keys(self.roles.as_ref());
            lines.extend(keys.iter().map(|line| format!("    {line}")));
        }
        lines.join("\n") + "\n"
    }
}
