//! `configure` and `secret set`.

use plangate_api::{SecretRequest, SecretView};
use plangate_base::{Code, Failure, Secret, utf8};
use plangate_pipeline::project::{Configuration, InForce, Project};
use plangate_scan::configuration::read_text;
use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result};
use reqwest::Method;

use super::{
    Session,
    pipelines::{beside, invalid, read_yaml},
    policy_files::{read_data, read_policies},
    toolchain,
};
use crate::terminal::Exit;

pub fn read_project(file: &Path) -> Result<(Configuration, Project), Failure> {
    let text = read_yaml(file)?;
    let project = Project::read(&text).map_err(|problems| Failure {
        code: Code::InvalidProject,
        ..invalid(file, problems)
    })?;
    let policies = project
        .policies
        .as_ref()
        .map(|folder| read_policies(&beside(file, folder)))
        .transpose()?
        .unwrap_or_default();
    let policy_data = project
        .policy_data
        .as_ref()
        .map(|folder| read_data(&beside(file, folder)));
    let policy_data = policy_data.transpose()?.unwrap_or_default();
    let read = |path: &String| {
        read_text(&beside(file, path)).map_err(|error| {
            Failure::new(
                Code::InvalidProject,
                format!("{path}: {error}"),
                "`ca_bundle` names a file of certificates in PEM",
            )
        })
    };
    let ca_bundle = project
        .ca_bundle
        .as_ref()
        .map(read)
        .transpose()?
        .unwrap_or_default();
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
            policy_data,
            ca_bundle,
        },
        project,
    ))
}

pub async fn configure(session: &Session, file: &Path) -> Result<Exit> {
    let (configuration, _) = read_project(file)?;
    let send = || session.client.send(Method::PUT, "/project", &configuration);
    let lacks_opa = |error: &anyhow::Error| {
        error
            .downcast_ref::<Failure>()
            .is_some_and(|said| said.code == Code::ToolchainMissing)
    };
    let in_force: InForce = match send().await {
        // The deployment compiles the policies, and this may come before its first `toolchain push`.
        Err(error) if lacks_opa(&error) => {
            toolchain::send_opa(&session.client).await?;
            send().await?
        }
        answer => answer?,
    };
    session.terminal.print(&in_force, |_| {
        format!(
            "The project file is in force, with {} policy files",
            configuration.policies.len()
        )
    })
}

pub async fn set_secret(session: &Session, name: String) -> Result<Exit> {
    let text = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal
            .write_str("Value: ")
            .and_then(|()| terminal.read_secure_line())
    } else {
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut io::stdin(), &mut bytes)
            .and_then(|_| Ok(utf8::decode("standard input", &bytes)?.to_owned()))
    };
    let text = text.context("reading the secret from standard input")?;
    // The newline that `echo` adds is not part of a one-line secret. A key file keeps its own.
    let line = text
        .strip_suffix('\n')
        .map(|line| line.strip_suffix('\r').unwrap_or(line))
        .filter(|line| !line.contains('\n'));
    let view: SecretView = session
        .client
        .send(
            Method::PUT,
            "/secrets",
            &SecretRequest {
                name,
                value: Secret::new(line.unwrap_or(&text)),
            },
        )
        .await?;
    session
        .terminal
        .print(&view, |view| format!("Stored as {}", view.id))
}
