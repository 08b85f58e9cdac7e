//! `configure`, `policy check`, `secret set` and `audit`.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result};
use plangate_model::{
    Code, Failure, Secret,
    api::{SecretRequest, SecretView},
    audit::AuditEntry,
    checks::{self, Checks},
    project::{Configuration, InForce, Project},
    review,
    summary::PlanJson,
};
use plangate_policy::Policies;
use reqwest::Method;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{
    Session,
    pipelines::{beside, invalid, read_yaml},
};
use crate::{
    arguments::PolicyCheck,
    render::table,
    terminal::{Exit, Terminal, plain},
};

/// What the API takes in one request, with room for escapes.
const MOST_POLICY_BYTES: u64 = 2 << 20;

/// Tests are left out, as `conftest test` never runs them.
fn read_policies(folder: &Path) -> Result<BTreeMap<String, String>, Failure> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Failure::new(
            Code::InvalidProject,
            format!("{}: {cause}", folder.display()),
            "name a folder of .rego files, saved as UTF-8",
        )
    };
    let (mut policies, mut bytes) = (BTreeMap::new(), 0);
    for entry in WalkDir::new(folder).follow_links(true) {
        let entry = entry.map_err(|error| refuse(&error))?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .ok()
            .filter(|_| entry.depth() > 0)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .into_owned();
        if name.ends_with(".rego") && !name.ends_with("_test.rego") && entry.file_type().is_file() {
            bytes += entry.metadata().map_err(|error| refuse(&error))?.len();
            if bytes > MOST_POLICY_BYTES {
                return Err(refuse(&"the policies are over 2 MiB"));
            }
            policies.insert(name, fs::read_to_string(entry.path()).map_err(|error| refuse(&error))?);
        }
    }
    if policies.is_empty() { Err(refuse(&"there is no policy in it")) } else { Ok(policies) }
}

fn read_project(file: &Path) -> Result<(Configuration, Project), Failure> {
    let text = read_yaml(file)?;
    let project = Project::read(&text)
        .map_err(|problems| Failure { code: Code::InvalidProject, ..invalid(file, problems) })?;
    let policies = project
        .policies
        .as_ref()
        .map(|folder| read_policies(&beside(file, folder)))
        .transpose()?
        .unwrap_or_default();
    let read = |path: &String| {
        fs::read_to_string(beside(file, path)).map_err(|error| {
            Failure::new(
                Code::InvalidProject,
                format!("{path}: {error}"),
                "`ca_bundle` names a file of certificates in PEM",
            )
        })
    };
    let ca_bundle = project.ca_bundle.as_ref().map(read).transpose()?.unwrap_or_default();
    let sets = project
        .policy_sets
        .iter()
        .map(|(name, folder)| Ok((name.clone(), read_policies(&beside(file, folder))?)));
    let policy_sets = sets.collect::<Result<_, Failure>>()?;
    Ok((
        Configuration {
            text,
            policies,
            policy_sets,
            ca_bundle: ca_bundle.trim_start_matches('\u{feff}').to_owned(),
        },
        project,
    ))
}

pub async fn configure(session: &Session, file: &Path) -> Result<Exit> {
    let (configuration, _) = read_project(file)?;
    let in_force: InForce = session.client.send(Method::PUT, "/project", &configuration).await?;
    session.terminal.print(&in_force, |_| {
        format!("The project file is in force, with {} policy files", configuration.policies.len())
    })
}

fn read_json<T: serde::de::DeserializeOwned>(file: &Path, hint: &str) -> Result<(String, T), Failure> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Failure::new(Code::InvalidRequest, format!("{}: {cause}", file.display()), hint)
    };
    let text =
        fs::read_to_string(file).map_err(|error| refuse(&error))?.trim_start_matches('\u{feff}').to_owned();
    let value = serde_json::from_str(&text).map_err(|error| refuse(&error))?;
    Ok((text, value))
}

pub fn check(terminal: Terminal, options: &PolicyCheck) -> Result<Exit> {
    let (policies, checks) = match &options.project {
        Some(file) => {
            read_project(file).map(|(configuration, project)| (configuration.policies, project.checks))?
        }
        None => (read_policies(&options.policy)?, Checks::default()),
    };
    let (text, plan): (_, PlanJson) =
        read_json(&options.plan, "give what `tofu show -json PLAN` prints, saved as UTF-8")?;
    let run: Option<(_, Value)> = options
        .run
        .as_ref()
        .map(|file| read_json(file, "give a JSON object of the run's facts"))
        .transpose()?;
    let mut findings = checks.of_plan(&plan.summary(&plan.sensitive()));
    findings.extend(
        Policies::compile(&policies)?
            .evaluate(&text, &json!({"run": run.map_or(json!({}), |(_, run)| run)}))?,
    );
    let denied = checks::denial(&findings, "plan").is_some();
    let lines = findings
        .iter()
        .map(|finding| plain(&review::finding(finding)))
        .chain([if denied { "Denied" } else { "Allowed" }.to_owned()])
        .collect::<Vec<_>>();
    terminal.print(&json!({"allowed": !denied, "findings": findings}), |_| lines.join("\n"))?;
    Ok(if denied { Exit::Failed } else { Exit::Succeeded })
}

pub async fn set_secret(session: &Session, name: String) -> Result<Exit> {
    let text = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str("Value: ").and_then(|()| terminal.read_secure_line())
    } else {
        io::read_to_string(io::stdin())
    };
    let text = text.context("reading the secret from standard input")?;
    // The newline that `echo` adds is not part of a one-line secret. A key file keeps its own.
    let line = text
        .strip_suffix('\n')
        .map(|line| line.strip_suffix('\r').unwrap_or(line))
        .filter(|line| !line.contains('\n'));
    let view: SecretView = session
        .client
        .send(Method::PUT, "/secrets", &SecretRequest { name, value: Secret::new(line.unwrap_or(&text)) })
        .await?;
    session.terminal.print(&view, |view| format!("Stored as {}", view.id))
}

pub async fn audit(session: &Session, limit: usize) -> Result<Exit> {
    let entries: Vec<AuditEntry> = session.client.list("/audit", &[], limit).await?;
    let row = |entry: &AuditEntry| {
        [
            entry.at.to_string(),
            entry.by.clone(),
            entry.action.clone(),
            entry.subject.clone(),
            entry.detail.clone(),
        ]
    };
    session.terminal.print(&entries, |entries| {
        table(["AT", "BY", "ACTION", "SUBJECT", "DETAIL"], entries.iter().map(row))
    })
}
