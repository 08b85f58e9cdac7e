//! `sync`.

use std::time::{Duration, Instant};

use anyhow::Result;
use plangate_base::{Code, Failure, text::list};
use plangate_fleet::registry::repository::Synced;
use reqwest::Method;
use serde_json::json;

use super::{Session, pipelines::warn_of_left_behind};
use crate::terminal::{self, Exit};

/// Twice as long as the dispatcher can take.
const PATIENCE: Duration = Duration::from_secs(600);

/// Reads one repository, or all that the caller may see.
pub async fn run(session: &Session, repository: Option<String>) -> Result<Exit> {
    let client = &session.client;
    let listed = async || {
        client
            .list::<Synced>("/repositories", &[], usize::MAX)
            .await
    };
    let names = match repository {
        Some(name) if plangate_base::ids::is_name(&name) => vec![name],
        Some(name) => {
            return Err(Failure::new(
                Code::NotFound,
                format!("{name:?} names no repository"),
                "give its name under `repositories`",
            )
            .into());
        }
        None => listed()
            .await?
            .into_iter()
            .map(|synced| synced.repository)
            .collect(),
    };
    if names.is_empty() {
        return Err(Failure::new(
            Code::NotFound,
            "the project file has no repository that you may see",
            "an admin lists them under `repositories`",
        )
        .into());
    }
    let mut asked: Vec<Synced> = Vec::new();
    for name in &names {
        asked.push(
            client
                .send(
                    Method::POST,
                    &format!("/repositories/{name}/sync"),
                    &json!({}),
                )
                .await?,
        );
    }
    let give_up = Instant::now() + PATIENCE;
    let answered = loop {
        let mut all = listed().await?;
        all.retain(|now| {
            asked
                .iter()
                .any(|then| then.repository == now.repository && now.answered >= then.asked)
        });
        if all.len() == asked.len() {
            break all;
        }
        if Instant::now() > give_up {
            return Err(Failure::new(
                Code::Timeout,
                "the repository has not been read yet",
                "it is tried again; `plangate doctor` says what the outbox owes",
            )
            .into());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    for synced in &answered {
        warn_of_left_behind(&synced.left_behind);
        for problem in &synced.problems {
            let place = problem.file.as_ref().unwrap_or(&synced.repository);
            let message = format!(
                "{place}: {}\nThe old pipeline, if there is one, stays in force.",
                problem.error
            );
            terminal::explain(&Failure {
                message,
                ..problem.error.clone()
            });
        }
    }
    let line = |synced: &Synced| {
        format!(
            "{} at {}: {}",
            synced.repository,
            synced.commit.as_deref().unwrap_or("no commit"),
            list(&synced.pipelines)
        )
    };
    session.terminal.print(&answered, |all| {
        all.iter().map(line).collect::<Vec<_>>().join("\n")
    })?;
    Ok(
        if answered.iter().all(|synced| synced.problems.is_empty()) {
            Exit::Succeeded
        } else {
            Exit::Failed
        },
    )
}
