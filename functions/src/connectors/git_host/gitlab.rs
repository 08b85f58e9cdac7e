//! What GitLab says of a merge request.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use plangate_pipeline::git_host::PullRequest;
use serde::Deserialize;

use super::api::Api;
use crate::services::errors::refusal;

const DEVELOPER: u64 = 30;

#[derive(Deserialize)]
struct MergeRequest {
    state: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    author: Option<Author>,
    target_branch: String,
    sha: Option<String>,
    /// It ends in `+` past the instance's limit, and is null until the diff is ready.
    changes_count: Option<String>,
}

#[derive(Deserialize)]
struct Author {
    username: String,
}

#[derive(Deserialize)]
struct Diff {
    old_path: String,
    new_path: String,
}

#[derive(Deserialize)]
struct Merge {
    iid: u64,
    state: String,
    sha: Option<String>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Approvals {
    approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    user: User,
    /// Older versions of GitLab do not say.
    approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct Version {
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct Member {
    access_level: u64,
}

pub async fn merge_request(api: &Api, number: u64) -> Result<PullRequest> {
    let request: MergeRequest = api.get(&format!("/merge_requests/{number}")).await?;
    Ok(PullRequest {
        open: request.state == "opened",
        fork: request.source_project_id != Some(request.target_project_id),
        author: request
            .author
            .map(|author| author.username)
            .unwrap_or_default(),
        base: request.target_branch,
        head: request.sha.unwrap_or_default(),
    })
}

pub async fn changed_files(api: &Api, number: u64) -> Result<Option<BTreeSet<String>>> {
    let request: MergeRequest = api.get(&format!("/merge_requests/{number}")).await?;
    let diffs = api
        .list::<Diff>(&format!("/merge_requests/{number}/diffs"))
        .await?;
    let is_whole = diffs.is_whole && request.changes_count == Some(diffs.items.len().to_string());
    Ok(is_whole.then(|| {
        diffs
            .items
            .into_iter()
            .flat_map(|diff| [diff.old_path, diff.new_path])
            .collect()
    }))
}

pub async fn merged_as(api: &Api, commit: &str) -> Result<Option<u64>> {
    let merges = api
        .list::<Merge>(&format!("/repository/commits/{commit}/merge_requests"))
        .await?;
    let made_it = |merge: &&Merge| {
        // A fast-forward leaves no commit but the request's own.
        let commits = [
            &merge.merge_commit_sha,
            &merge.squash_commit_sha,
            &merge.sha,
        ];
        merge.state == "merged" && commits.iter().any(|made| made.as_deref() == Some(commit))
    };
    Ok(merges.items.iter().find(made_it).map(|merge| merge.iid))
}

/// An approval names no commit, so it counts only if it was given after the last push.
pub async fn approvers(api: &Api, number: u64) -> Result<Vec<String>> {
    let approvals: Approvals = api
        .get(&format!("/merge_requests/{number}/approvals"))
        .await?;
    let versions: Vec<Version> = api
        .get(&format!("/merge_requests/{number}/versions"))
        .await?;
    let Some(last_push) = versions.iter().map(|version| version.created_at).max() else {
        return Ok(Vec::new());
    };
    let mut names = Vec::new();
    for Approval { user, approved_at } in approvals.approved_by {
        let member = refusal(
            api.get::<Member>(&format!("/members/all/{}", user.id))
                .await,
        )?;
        if approved_at > Some(last_push)
            && member.is_ok_and(|member| member.access_level >= DEVELOPER)
        {
            names.push(user.username);
        }
    }
    Ok(names)
}
