//! What GitHub says of a pull request.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_pipeline::git_host::PullRequest;
use serde::Deserialize;

use super::api::Api;
use crate::services::errors::refusal;

#[derive(Deserialize)]
struct Pull {
    state: String,
    user: Option<User>,
    base: Base,
    head: Head,
}

#[derive(Deserialize)]
struct Base {
    r#ref: String,
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct Head {
    sha: String,
    /// A fork that has been deleted has none.
    repo: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
}

#[derive(Deserialize)]
struct Merge {
    number: u64,
    merge_commit_sha: Option<String>,
    merged_at: Option<String>,
}

#[derive(Deserialize)]
struct Review {
    state: String,
    /// An account that has been deleted has none.
    user: Option<User>,
    commit_id: Option<String>,
}

#[derive(Deserialize)]
struct Collaborator {
    permission: String,
}

pub async fn pull_request(api: &Api, number: u64) -> Result<PullRequest> {
    let pull: Pull = api.get(&format!("/pulls/{number}")).await?;
    Ok(PullRequest {
        open: pull.state == "open",
        fork: pull.head.repo != pull.base.repo,
        author: pull.user.map(|user| user.login).unwrap_or_default(),
        base: pull.base.r#ref,
        head: pull.head.sha,
    })
}

pub async fn changed_files(api: &Api, number: u64) -> Result<Option<BTreeSet<String>>> {
    let files = api.list::<File>(&format!("/pulls/{number}/files")).await?;
    let paths = files
        .items
        .into_iter()
        .flat_map(|file| [Some(file.filename), file.previous_filename]);
    Ok(files.is_whole.then(|| paths.flatten().collect()))
}

pub async fn merged_as(api: &Api, commit: &str) -> Result<Option<u64>> {
    let merges = api
        .list::<Merge>(&format!("/commits/{commit}/pulls"))
        .await?;
    let made_it = |merge: &&Merge| {
        merge.merge_commit_sha.as_deref() == Some(commit) && merge.merged_at.is_some()
    };
    Ok(merges.items.iter().find(made_it).map(|merge| merge.number))
}

/// Each person's last verdict stands. While one of them asks for changes, no approval counts.
pub async fn reviewers(api: &Api, number: u64, head: &str) -> Result<Vec<String>> {
    let reviews = api
        .list::<Review>(&format!("/pulls/{number}/reviews"))
        .await?;
    if !reviews.is_whole {
        return Ok(Vec::new());
    }
    let mut last_verdicts = BTreeMap::new();
    for review in &reviews.items {
        if let Some(user) = review
            .user
            .as_ref()
            .filter(|_| !["COMMENTED", "PENDING"].contains(&review.state.as_str()))
        {
            last_verdicts.insert(&user.login, review);
        }
    }
    let mut names = Vec::new();
    for (name, review) in last_verdicts {
        let collaborator = refusal(
            api.get::<Collaborator>(&format!("/collaborators/{name}/permission"))
                .await,
        )?;
        let can_write =
            collaborator.is_ok_and(|found| ["write", "admin"].contains(&found.permission.as_str()));
        match review.state.as_str() {
            "CHANGES_REQUESTED" if can_write => return Ok(Vec::new()),
            "APPROVED" if can_write && review.commit_id.as_deref() == Some(head) => {
                names.push(name.clone())
            }
            _ => {}
        }
    }
    Ok(names)
}
