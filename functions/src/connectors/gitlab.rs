//! What GitLab says of a merge request.

use anyhow::Result;
use plangate_pipeline::git_host::PullRequest;
use reqwest::Method;
use serde_json::Value;

use super::git_host::{GitHost, text};
use crate::services::errors::refusal;

const DEVELOPER: u64 = 30;

async fn get(git_host: &GitHost, number: u64, part: &str) -> Result<Value> {
    git_host.call(Method::GET, &format!("/merge_requests/{number}{part}"), None).await
}

pub async fn merge_request(git_host: &GitHost, number: u64) -> Result<PullRequest> {
    let found = get(git_host, number, "").await?;
    Ok(PullRequest {
        open: found["state"] == "opened",
        fork: found["source_project_id"] != found["target_project_id"],
        author: text(&found["author"]["username"]),
        base: text(&found["target_branch"]),
        head: text(&found["sha"]),
    })
}

/// The count ends in `+` past the instance's limit, and is null until the diff is ready.
pub async fn diffs(git_host: &GitHost, number: u64) -> Result<(Vec<Value>, bool)> {
    let count = text(&get(git_host, number, "").await?["changes_count"]).parse::<usize>().ok();
    let (files, whole) = git_host.list(&format!("/merge_requests/{number}/diffs")).await?;
    let whole = whole && count == Some(files.len());
    Ok((files, whole))
}

pub async fn merged_as(git_host: &GitHost, commit: &str) -> Result<Option<u64>> {
    let (requests, _) = git_host.list(&format!("/repository/commits/{commit}/merge_requests")).await?;
    // A fast-forward leaves no commit but the request's own.
    let made_it = |request: &&Value| {
        ["merge_commit_sha", "squash_commit_sha", "sha"].iter().any(|key| request[key] == commit)
    };
    Ok(requests
        .iter()
        .filter(|request| request["state"] == "merged")
        .find(made_it)
        .and_then(|request| request["iid"].as_u64()))
}

/// An approval names no commit, so it counts only if it was given after the last push.
pub async fn approvers(git_host: &GitHost, number: u64) -> Result<Vec<String>> {
    let time = |value: &Value| text(value).parse::<jiff::Timestamp>().ok();
    let (approvals, versions) =
        tokio::try_join!(get(git_host, number, "/approvals"), get(git_host, number, "/versions"))?;
    let pushed =
        versions.as_array().into_iter().flatten().filter_map(|version| time(&version["created_at"])).max();
    let mut names = Vec::new();
    for approval in approvals["approved_by"].as_array().cloned().unwrap_or_default() {
        let path = format!("/members/all/{}", approval["user"]["id"].as_u64().unwrap_or_default());
        let member = refusal(git_host.call(Method::GET, &path, None).await)?.unwrap_or_default();
        if pushed.is_some()
            && time(&approval["approved_at"]) > pushed
            && member["access_level"].as_u64() >= Some(DEVELOPER)
        {
            names.push(text(&approval["user"]["username"]));
        }
    }
    Ok(names)
}
