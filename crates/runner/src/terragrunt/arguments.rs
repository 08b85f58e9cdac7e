//! Has the engine take the folder, the environment and the arguments that Terragrunt has for it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_plan::redact::Sensitive;
use plangate_scan::configuration::{Block, Module};
use plangate_spec::flags;

use super::session::Call;
use crate::{engine::Engine, inputs::values, session::job::Job};

/// The runner sets these to keep its promises.
const RESERVED: [&str; 4] = [
    "TF_CLI_ARGS",
    "TF_CLI_CONFIG_FILE",
    "TF_DATA_DIR",
    "TF_WORKSPACE",
];
/// They would have what the runner starts call back, or reach for a cache that is not sealed.
const DROPPED: [&str; 3] = ["TG_", "PLANGATE_ENGINE", "TF_PLUGIN_CACHE_DIR"];
const TAKE_A_VALUE: [&str; 7] = [
    "-exclude",
    "-var",
    "-var-file",
    "-backend-config",
    "-out",
    "-lock-timeout",
    "-parallelism",
];

fn refused(message: String, hint: impl Into<String>) -> Failure {
    Failure::new(
        Code::InitFailed,
        format!("the unit's `extra_arguments` cannot be followed: {message}"),
        hint,
    )
}

/// Each flag with its value, as `-name=value`. What is no flag is the command, or the plan's file.
fn flags_of(call: &Call) -> Vec<String> {
    let mut words = call.arguments.iter();
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        let word = word
            .strip_prefix('-')
            .filter(|rest| rest.starts_with('-'))
            .unwrap_or(word);
        if TAKE_A_VALUE.contains(&word) {
            found.push(format!(
                "{word}={}",
                words.next().map_or("", String::as_str)
            ));
        } else if word.starts_with('-') {
            found.push(word.to_owned());
        }
    }
    found
}

fn take_environment(job: &Job, engine: &mut Engine, root: &Module, call: &Call) -> Result<()> {
    let is_secret = |block: &Block| block.is_set("sensitive") || block.is_set("ephemeral");
    let mut again: BTreeSet<String> = root.encryption_variables()?;
    again.extend(
        root.blocks("variable")
            .filter(|block| block.is_set("ephemeral"))
            .map(|block| block.label(0).to_owned()),
    );
    let mut sensitive = Sensitive::default();
    for (name, value) in &call.environment {
        if engine.environment.0.get(name) == Some(value)
            || DROPPED.iter().any(|start| name.starts_with(start))
        {
            continue;
        }
        if RESERVED.iter().any(|start| name.starts_with(start)) {
            return Err(refused(
                format!("plangate controls `{name}`"),
                "remove it, and use the provisioner's own keys",
            )
            .into());
        }
        let variable = name.strip_prefix("TF_VAR_");
        if variable.is_some_and(|variable| root.variable(variable).any(is_secret))
            || ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].contains(&name.as_str())
        {
            sensitive.declare(&value.as_str().into());
            sensitive.declare(&serde_json::from_str(value).unwrap_or_default());
        }
        // The plan has its inputs, and Terragrunt may have worked out others by the time of the apply.
        let is_sealed = job.assignment.purpose.writes()
            && variable.is_some_and(|variable| !again.contains(variable));
        if !is_sealed || job.assignment.input.is_none() {
            engine.environment.set(name, value);
        }
    }
    job.log.hide(sensitive);
    Ok(())
}

/// Returns where the unit wants a copy of the plan, if it does.
pub fn follow(job: &Job, engine: &mut Engine, call: &Call) -> Result<Option<PathBuf>> {
    engine.module = call.folder.clone();
    let root = Module::read(&engine.module, engine.dialect())?;
    take_environment(job, engine, &root, call)?;
    let command = match call.command() {
        "destroy" if job.assignment.purpose.writes() => "apply",
        "destroy" => "plan",
        other => other,
    };
    let mut copy = None;
    engine.more_variables.clear();
    for flag in flags_of(call) {
        match flag.split_once('=').unwrap_or((&flag, "")) {
            ("-var", assignment) => {
                let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
                let text = values::as_var_file(&root, name, value);
                engine.more_variables.push(("terragrunt".to_owned(), text));
            }
            ("-var-file", path) => {
                let missing = || {
                    refused(
                        format!("there is no file {path}"),
                        "see that it is in the source",
                    )
                };
                let text = values::read(&engine.folders.source(), &engine.module, path)?
                    .ok_or_else(missing)?;
                engine.more_variables.push((path.to_owned(), text));
            }
            ("-backend-config", _) => engine.more_backend.push(flag),
            ("-out", path) => copy = Some(engine.module.join(path)),
            // The runner decides on locks and on what kind of plan it is.
            ("-destroy" | "-lock", _) => {}
            _ if command == "state" => {}
            _ => {
                let kept = flags::check(command, &flag)
                    .map_err(|syntax| refused(syntax.message, syntax.hint))?;
                let flags = &mut engine.flags;
                match command {
                    "init" => flags.init.extend(kept),
                    "plan" => flags.plan.extend(kept),
                    _ => flags.apply.extend(kept),
                }
            }
        }
    }
    Ok(copy)
}
