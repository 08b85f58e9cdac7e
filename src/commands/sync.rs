//! `sync`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use plangate_api::{BranchView, PipelineView, ScanRequested};
use plangate_base::{Code, Failure, text::list};
use plangate_fleet::registry::repository::{FileProblem, Synced};
use reqwest::Method;
use serde_json::json;

use super::{Session, pipelines::warn_of_left_behind};
use crate::terminal::{self, Exit};

/// Twice as long as the dispatcher can take.
const TIMEOUT: Duration = Duration::from_secs(600);
/// The branch of a new pipeline is listed only after its first scan, which is given this long.
const FIRST_SCAN: Duration = Duration::from_secs(30);

/// Scans the branches of one repository, or all that the caller may see.
pub async fn run(session: &Session, repository: Option<String>) -> Result<Exit> {
    let began = Instant::now();
    let (entries, branches) = loop {
        // It is asked first, so that a scan which ends in between is not missed.
        let may_come = began.elapsed() < FIRST_SCAN && awaits_a_first_scan(session).await?;
        let (entries, branches) = find(session, repository.as_deref()).await?;
        if !entries.is_empty() || !branches.is_empty() || !may_come {
            break (entries, branches);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    if entries.is_empty() && branches.is_empty() {
        let message = match repository {
            Some(name) => format!("{name:?} names no repository that you may see"),
            None => "no pipeline that you may see follows a branch".to_owned(),
        };
        let hint = "give a name under `repositories` in the project file, or the path of a repository that a pipeline with `triggers` reads";
        return Err(Failure::new(Code::NotFound, message, hint).into());
    }
    let (mut synced, scanned) = tokio::try_join!(
        sync_entries(session, entries),
        sync_branches(session, branches)
    )?;
    synced.iter().for_each(explain_problems);
    synced.extend(scanned.into_iter().map(as_synced));
    let line = |synced: &Synced| {
        let commit = synced.commit.as_deref().unwrap_or("no commit");
        format!(
            "{} at {commit}: {}",
            synced.repository,
            list(&synced.pipelines)
        )
    };
    session.terminal.print(&synced, |all| {
        all.iter().map(line).collect::<Vec<_>>().join("\n")
    })?;
    Ok(
        match synced.iter().all(|synced| synced.problems.is_empty()) {
            true => Exit::Succeeded,
            false => Exit::Failed,
        },
    )
}

async fn find(
    session: &Session,
    repository: Option<&str>,
) -> Result<(Vec<Synced>, Vec<BranchView>)> {
    let (mut entries, mut branches) =
        tokio::try_join!(list_entries(session), list_branches(session))?;
    entries.retain(|entry| repository.is_none_or(|name| entry.repository == name));
    // The scan of an entry is that of its branch.
    branches.retain(|branch| {
        let has_entry = entries
            .iter()
            .any(|entry| branch.entries.contains(&entry.repository));
        !has_entry && repository.is_none_or(|name| entries.is_empty() && is_named(branch, name))
    });
    Ok((entries, branches))
}

async fn awaits_a_first_scan(session: &Session) -> Result<bool> {
    let all: Vec<PipelineView> = session.client.list("/pipelines", &[], usize::MAX).await?;
    let branches = list_branches(session).await?;
    let is_listed = |pipeline: &PipelineView| {
        branches
            .iter()
            .any(|branch| branch.pipelines.contains(&pipeline.name))
    };
    Ok(all.iter().any(|pipeline| {
        pipeline.follows_branches && pipeline.repository.is_none() && !is_listed(pipeline)
    }))
}

/// By its whole path, or the end of it.
fn is_named(branch: &BranchView, name: &str) -> bool {
    let path = format!(
        "/{}",
        branch.repository.trim_end_matches(".git").to_lowercase()
    );
    path.ends_with(&format!(
        "/{}",
        name.trim_end_matches(".git").to_lowercase()
    ))
}

async fn list_entries(session: &Session) -> Result<Vec<Synced>> {
    session.client.list("/repositories", &[], usize::MAX).await
}

async fn list_branches(session: &Session) -> Result<Vec<BranchView>> {
    session.client.list("/branches", &[], usize::MAX).await
}

async fn sync_entries(session: &Session, entries: Vec<Synced>) -> Result<Vec<Synced>> {
    let mut asked: Vec<Synced> = Vec::new();
    for entry in entries {
        let path = format!("/repositories/{}/sync", entry.repository);
        asked.push(session.client.send(Method::POST, &path, &json!({})).await?);
    }
    let request_of = |now: &Synced| asked.iter().find(|then| then.repository == now.repository);
    await_scans(async || {
        let mut all = list_entries(session).await?;
        all.retain(|now| request_of(now).is_some());
        let is_done = all
            .iter()
            .all(|now| request_of(now).is_some_and(|then| now.answered >= then.asked));
        Ok(is_done.then_some(all))
    })
    .await
}

async fn sync_branches(session: &Session, branches: Vec<BranchView>) -> Result<Vec<BranchView>> {
    let mut asked = BTreeMap::new();
    for branch in branches {
        let path = format!("/branches/{}/sync", branch.id);
        let ScanRequested { at } = session.client.send(Method::POST, &path, &json!({})).await?;
        asked.insert(branch.id, at);
    }
    await_scans(async || {
        let mut all = list_branches(session).await?;
        all.retain(|branch| asked.contains_key(&branch.id));
        let is_done = all
            .iter()
            .all(|branch| branch.scanned_at >= Some(asked[&branch.id]));
        Ok(is_done.then_some(all))
    })
    .await
}

async fn await_scans<T>(ask: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    let give_up = Instant::now() + TIMEOUT;
    while Instant::now() < give_up {
        if let Some(answer) = ask().await? {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let hint = "it is tried again; `plangate doctor` says what the outbox owes";
    Err(Failure::new(Code::Timeout, "the repository has not been read yet", hint).into())
}

fn explain_problems(synced: &Synced) {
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

/// In the same shape as an entry of `repositories`, so that the command's JSON has only one.
fn as_synced(branch: BranchView) -> Synced {
    branch.error.iter().for_each(terminal::explain);
    Synced {
        repository: format!("{} {}", branch.repository, branch.branch)
            .trim_end()
            .to_owned(),
        at: branch.scanned_at,
        commit: branch.commit,
        pipelines: branch.pipelines,
        problems: Vec::from_iter(branch.error.map(|error| FileProblem { file: None, error })),
        ..Synced::default()
    }
}
