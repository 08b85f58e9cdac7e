//! The projects and workflows of an atlantis.yaml. Each key is either carried over or named in a note.

use std::path::Path;

use anyhow::Result;
use plangate_base::{Code, Failure, pattern::PathPatterns};
use plangate_expression::as_text;
use plangate_pipeline::{
    definition::join,
    yaml::{self, Numbers},
};
use plangate_scan::discover::{is_set_apart, is_unit};
use plangate_spec::{engine::Choice, flags, hooks::Moment};
use serde_json::{Value, json};

use super::{draft::Entry, notes::Notes, rollout::environment_in};
use crate::commands::pipelines::{invalid, read_yaml};

/// Of the file. They are carried over, or plangate does the same with no key.
const CARRIED_AT_TOP: [&str; 8] = [
    "version",
    "projects",
    "workflows",
    "autodiscover",
    "parallel_plan",
    "parallel_apply",
    "abort_on_execution_order_fail",
    "allowed_regexp_prefixes",
];
/// The same of a project. plangate learns for itself what `when_modified` lists.
const CARRIED: [&str; 10] = [
    "autoplan",
    "name",
    "dir",
    "workspace",
    "workflow",
    "terraform_version",
    "terraform_distribution",
    "depends_on",
    "execution_order_group",
    "apply_requirements",
];
/// What Atlantis gives a `run` step, and a hook does not get.
const MISSING_VARIABLES: [&str; 6] = [
    "ATLANTIS_",
    "BASE_",
    "HEAD_",
    "PULL_",
    "USER_NAME",
    "COMMENT_ARGS",
];

pub struct Project {
    pub entry: Entry,
    /// The places among the projects of those that it comes after.
    pub after: Vec<usize>,
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Atlantis takes a key with no value for one that is not there.
fn given<'a>(project: &'a Value, key: &str) -> Option<&'a Value> {
    project.get(key).filter(|value| !value.is_null())
}

fn keys(value: &Value) -> impl Iterator<Item = &String> {
    value
        .as_object()
        .into_iter()
        .flat_map(|entries| entries.keys())
}

/// Those that the file lists, each glob as the `roots` that fit it, and then those that Atlantis would discover.
fn all_projects(
    document: &Value,
    roots: &mut Vec<String>,
    notes: &mut Notes,
) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for project in items(&document["projects"]) {
        match project["dir"]
            .as_str()
            .filter(|folder| folder.contains('*'))
        {
            Some(glob) => {
                let pattern = PathPatterns::new([glob])?;
                all.extend(roots.iter().filter(|root| pattern.fit(root)).map(|root| {
                    let mut one = project.clone();
                    (one["dir"], one["name"]) = (json!(root), Value::Null);
                    one
                }));
            }
            None => all.push(project.clone()),
        }
    }
    let ignored = PathPatterns::new(
        items(&document["autodiscover"]["ignore_paths"])
            .iter()
            .map(as_text),
    )?;
    roots.retain(|root| !ignored.fit(root));
    if all.is_empty() {
        return Ok(all);
    }
    let listed = Vec::from_iter(
        all.iter()
            .filter_map(|project| join("", project["dir"].as_str()?)),
    );
    for root in roots
        .iter()
        .filter(|root| !listed.contains(root) && !is_set_apart(root))
    {
        match document["autodiscover"]["mode"] == "enabled" {
            true => all.push(json!({"dir": root})),
            false => notes.leave_out("what no Atlantis project has", &format!("./{root}")),
        }
    }
    Ok(all)
}

/// Empty if `top` has no such file, or the file lists no project. Those of the `roots` that it ignores are taken out.
pub fn projects(top: &Path, roots: &mut Vec<String>, notes: &mut Notes) -> Result<Vec<Project>> {
    let Some(file) = ["atlantis.yaml", "atlantis.yml"]
        .map(|name| top.join(name))
        .into_iter()
        .find(|file| file.is_file())
    else {
        return Ok(Vec::new());
    };
    let text = read_yaml(&file)?;
    yaml::read::<Value>(&text).map_err(|problem| invalid(&file, vec![problem]))?;
    let numbers = Numbers::of(&text);
    let document = numbers.document();
    for key in keys(document).filter(|key| !CARRIED_AT_TOP.contains(&key.as_str())) {
        if document[key] != false {
            notes.leave_out(&format!("`{key}`"), "atlantis.yaml");
        }
    }

    let written = &all_projects(document, roots, notes)?;
    let group = |project: &Value| project["execution_order_group"].as_i64().unwrap_or(0);
    let mut all = Vec::new();
    for project in written {
        let mut reader = Reader {
            entry: Entry::default(),
            name: as_text(given(project, "name").unwrap_or(&project["dir"])),
            notes,
        };
        reader.project(top, project, &document["workflows"])?;
        let before = written
            .iter()
            .map(group)
            .filter(|other| *other < group(project))
            .max();
        let is_needed = |other: &Value| {
            items(&project["depends_on"]).contains(&other["name"]) || Some(group(other)) == before
        };
        all.push(Project {
            entry: reader.entry,
            after: (0..written.len())
                .filter(|index| is_needed(&written[*index]))
                .collect(),
        });
    }
    Ok(all)
}

struct Reader<'a> {
    entry: Entry,
    name: String,
    notes: &'a mut Notes,
}

impl Reader<'_> {
    fn leave_out(&mut self, what: &str) {
        self.notes.leave_out(what, &self.name);
    }

    fn project(&mut self, top: &Path, project: &Value, workflows: &Value) -> Result<()> {
        let folder = project["dir"]
            .as_str()
            .and_then(|folder| join("", folder))
            .filter(|folder| top.join(folder).is_dir());
        let missing = || {
            Failure::new(
                Code::InvalidRequest,
                format!("the Atlantis project {} has no folder here", self.name),
                "correct its `dir`, or remove it",
            )
        };
        self.entry.folder = folder.ok_or_else(missing)?;
        self.entry.is_unit = is_unit(&top.join(&self.entry.folder));
        let workspace = given(project, "workspace").map_or("default".to_owned(), as_text);
        // Atlantis takes this file by itself.
        let own_file = format!("env/{workspace}.tfvars");
        let has_own_file = top.join(&self.entry.folder).join(&own_file).is_file();
        self.entry.workspace = Some(workspace).filter(|name| name != "default");
        self.entry.name = given(project, "name").map(as_text);
        let in_name = self.entry.name.as_deref().and_then(environment_in);
        self.entry.environment = self.entry.workspace.clone().or(in_name.map(str::to_owned));
        self.entry.is_manual = project["autoplan"]["enabled"] == false;

        let engine = if project["terraform_distribution"] == "opentofu" {
            "opentofu"
        } else {
            "terraform"
        };
        let pinned = given(project, "terraform_version")
            .map(|version| format!("{engine}@{}", as_text(version).trim_start_matches('v')));
        let usable = pinned
            .clone()
            .filter(|whole| whole.parse::<Choice>().is_ok());
        if pinned != usable {
            self.leave_out("`terraform_version`, which plangate cannot run,");
        }
        self.entry.engine = Some(usable.unwrap_or(engine.to_owned()));
        for requirement in items(&project["apply_requirements"]).iter().map(as_text) {
            match requirement.as_str() {
                "approved" => self.entry.needs_another_approver = true,
                other => self.leave_out(&format!("the requirement `{other}`")),
            }
        }
        keys(project)
            .filter(|key| !CARRIED.contains(&key.as_str()))
            .for_each(|key| self.leave_out(&format!("`{key}`")));

        let name = project["workflow"].as_str();
        let workflow = &workflows[name.unwrap_or("default")];
        if let Some(name) = name.filter(|_| workflow.is_null()) {
            self.leave_out(&format!(
                "the workflow `{name}`, which only the server has,"
            ));
        }
        self.steps(items(&workflow["plan"]["steps"]), Moment::BeforeInit);
        self.steps(items(&workflow["apply"]["steps"]), Moment::BeforeApply);
        keys(workflow)
            .filter(|stage| !["plan", "apply"].contains(&stage.as_str()))
            .for_each(|stage| self.leave_out(&format!("the workflow's `{stage}`")));
        if has_own_file {
            self.entry
                .var_files
                .retain(|file| join("", file).as_ref() != Some(&own_file));
            self.entry.var_files.push(own_file);
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Value], mut moment: Moment) {
        for step in steps {
            let kind = step
                .as_str()
                .or(keys(step).next().map(String::as_str))
                .unwrap_or_default();
            let body = &step[kind];
            let command = body
                .as_str()
                .or(body["command"].as_str())
                .unwrap_or_default();
            let words: Vec<&str> = command.split_whitespace().collect();
            let is_engine = |word: &&str| {
                ["terraform", "tofu", "terragrunt"]
                    .iter()
                    .any(|name| word.starts_with(name))
            };
            let called = ["init", "plan", "apply"].into_iter().find(|name| {
                kind == *name
                    || kind == "run" && words.iter().any(is_engine) && words.contains(name)
            });
            match (called, kind) {
                (Some(called), _) => {
                    if kind == "run" {
                        self.leave_out(&format!(
                            "`{command}`, since plangate runs {called} itself,"
                        ));
                    }
                    self.arguments(called, items(&body["extra_args"]));
                    moment = match called {
                        "init" if moment.is_of_apply() => moment,
                        "init" => Moment::BeforePlan,
                        "plan" => Moment::AfterPlan,
                        _ => Moment::AfterApply,
                    };
                }
                (None, "run") => self.hook(moment, command),
                (None, "env") if body.get("value").is_some() => {
                    _ = self
                        .entry
                        .env
                        .insert(as_text(&body["name"]), as_text(&body["value"]))
                }
                // Every plan is there as JSON.
                (None, "show") => {}
                (None, other) => self.leave_out(&format!("a step of the kind `{other}`")),
            }
        }
    }

    fn hook(&mut self, moment: Moment, command: &str) {
        if let Some(name) = MISSING_VARIABLES
            .iter()
            .find(|name| command.contains(*name))
        {
            return self.leave_out(&format!("`{command}`, which reads {name},"));
        }
        let known = [
            (
                "WORKSPACE",
                self.entry.workspace.clone().unwrap_or("default".to_owned()),
            ),
            ("PROJECT_NAME", self.name.clone()),
            ("REPO_REL_DIR", self.entry.folder.clone()),
        ];
        self.entry.env.extend(
            known
                .into_iter()
                .filter(|(name, _)| command.contains(name))
                .map(|(name, value)| (name.to_owned(), value)),
        );
        let renamed = [
            ("PLANFILE", "PLANGATE_PLAN"),
            ("SHOWFILE", "PLANGATE_PLAN_JSON"),
            ("DIR", "PWD"),
        ];
        let rename = |text: String, (old, new): (&str, &str)| {
            text.replace(&format!("${{{old}}}"), &format!("${{{new}}}"))
                .replace(&format!("${old}"), &format!("${new}"))
        };
        self.entry
            .hooks
            .entry(moment)
            .or_default()
            .push(renamed.into_iter().fold(command.to_owned(), rename));
    }

    fn arguments(&mut self, command: &'static str, written: &[Value]) {
        let workspace = self.entry.workspace.clone().unwrap_or("default".to_owned());
        let joined: Vec<String> = written
            .iter()
            .map(|word| {
                as_text(word)
                    .replace("${WORKSPACE}", &workspace)
                    .replace("$WORKSPACE", &workspace)
            })
            .collect();
        let mut words = joined.iter();
        while let Some(word) = words.next() {
            let (name, value) = match word.trim_start_matches('-').split_once(['=', ' ']) {
                Some((name, value)) => (name, value),
                None if ["-var", "-var-file", "-backend-config"].contains(&word.as_str()) => {
                    (&word[1..], words.next().map_or("", String::as_str))
                }
                None => ("", ""),
            };
            let value = value.trim_matches(['"', '\'']);
            match (name, value.split_once('=')) {
                _ if value.contains('$') => self.leave_out(&format!(
                    "the argument `{value}`, which reads the environment,"
                )),
                ("var", Some((key, given))) => {
                    _ = self.entry.vars.insert(key.to_owned(), given.to_owned())
                }
                ("var-file", _) if command == "plan" => self.entry.var_files.push(value.to_owned()),
                ("backend-config", Some((key, given))) => {
                    _ = self
                        .entry
                        .backend_config
                        .insert(key.to_owned(), given.to_owned())
                }
                ("backend-config", None) => self.entry.backend_files.push(value.to_owned()),
                _ => match flags::check(command, word) {
                    Ok(Some(flag)) => self.entry.flags.entry(command).or_default().push(flag),
                    Ok(None) => {}
                    Err(_) => self.leave_out(&format!("the argument `{word}` of {command}")),
                },
            }
        }
    }
}
