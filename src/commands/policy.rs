//! `policy check`.

use std::{env, path::Path};

use anyhow::Result;
use plangate_api::review;
use plangate_base::{Code, Failure, visible::visible};
use plangate_pipeline::project::Configuration;
use plangate_plan::{
    checks::{self, Checks, Level},
    summary::{PlanFormat, PlanJson, Summary},
};
use plangate_policy::{Facts, Opa, Policies};
use plangate_scan::configuration::read_text;
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};

use super::{
    policy_files::{read_data, read_policies},
    project::read_project,
};
use crate::{
    arguments::PolicyCheck,
    local::{Home, Launcher},
    terminal::{Exit, Terminal},
};

fn read_json<T: DeserializeOwned>(file: &Path, hint: &str) -> Result<T, Failure> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Failure::new(
            Code::InvalidRequest,
            format!("{}: {cause}", file.display()),
            hint,
        )
    };
    let text = read_text(file).map_err(|error| refuse(&error))?;
    serde_json::from_str(&text).map_err(|error| refuse(&error))
}

/// The one that `toolchain push` gives a deployment, unless the user names their own.
fn opa() -> Result<Opa> {
    let program = match env::var_os("PLANGATE_OPA").filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path)?,
        None => Launcher::install(Home::open()?)?.opa()?.join("bin/opa"),
    };
    Ok(Opa::new(program))
}

pub async fn check(terminal: Terminal, options: &PolicyCheck) -> Result<Exit> {
    let (configuration, checks) = match &options.project {
        Some(file) => {
            read_project(file).map(|(configuration, project)| (configuration, project.checks))?
        }
        None => {
            let policies = read_policies(&options.policy)?;
            let policy_data = options
                .data
                .as_deref()
                .map(read_data)
                .transpose()?
                .unwrap_or_default();
            (
                Configuration {
                    policies,
                    policy_data,
                    ..Configuration::default()
                },
                Checks::default(),
            )
        }
    };
    let hint = "give what `tofu show -json PLAN` prints, saved as UTF-8";
    read_json::<PlanFormat>(&options.plan, hint)?.check()?;
    let plan: PlanJson = read_json(&options.plan, hint)?;
    let run: Value = match &options.run {
        Some(file) => read_json(file, "give a JSON object of the run's facts")?,
        None => json!({}),
    };
    let facts: Facts = match &options.facts {
        Some(file) => read_json(
            file,
            "give a JSON object with `scanners`, `findings`, `cost` or `downstream`",
        )?,
        None => Facts::default(),
    };
    let mut findings = checks.of_plan(&plan.summary(&plan.sensitive()));
    let scanned = Summary {
        findings: facts.findings.clone(),
        ..Summary::default()
    };
    findings.extend(checks.of_scans(&scanned, Level::Deny));
    if !configuration.policies.is_empty() {
        let input: Box<RawValue> = read_json(&options.plan, hint)?;
        let policies =
            Policies::load(opa()?, &configuration.policies, &configuration.policy_data).await?;
        findings.extend(policies.evaluate(&input, &Facts { run, ..facts }).await?);
    }
    let denied = checks::denial(&findings, "plan").is_some();
    let mut lines: Vec<String> = findings
        .iter()
        .map(|finding| visible(&review::finding(finding)))
        .collect();
    lines.push(if denied { "Denied" } else { "Allowed" }.to_owned());
    terminal.print(&json!({"allowed": !denied, "findings": findings}), |_| {
        lines.join("\n")
    })?;
    Ok(if denied {
        Exit::Failed
    } else {
        Exit::Succeeded
    })
}
