//! What GitHub says of a pull request.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_pipeline::git_host::PullRequest;
use reqwest::Method;

use super::git_host::{GitHost, text};
use crate::services::errors::refusal;

pub async fn pull_request(git_host: &GitHost, number: u64) -> Result<PullRequest> {
    let found = git_host.call(Method::GET, &format!("/pulls/{number}"), None).await?;
    Ok(PullRequest {
        open: found["state"] == "open",
        // A fork that has been deleted has no repository at all.
        fork: found["head"]["repo"]["full_name"] != found["base"]["repo"]["full_name"],
        author: text(&found["user"]["login"]),
        base: text(&found["base"]["ref"]),
        head: text(&found["head"]["sha"]),
    })
}

pub async fn merged_as(git_host: &GitHost, commit: &str) -> Result<Option<u64>> {
    let (requests, _) = git_host.list(&format!("/commits/{commit}/pulls")).await?;
    let merged = requests
        .iter()
        .find(|request| request["merge_commit_sha"] == commit && !request["merged_at"].is_null());
    Ok(merged.and_then(|request| request["number"].as_u64()))
}

/// Each person's last verdict stands. While one of them asks for changes, no approval counts.
pub async fn reviewers(git_host: &GitHost, number: u64, head: &str) -> Result<Vec<String>> {
    let (reviews, whole) = git_host.list(&format!("/pulls/{number}/reviews")).await?;
    let verdicts = reviews
        .iter()
        .filter(|review| whole && review["state"] != "COMMENTED" && review["state"] != "PENDING");
    let (last, mut names) = (
        verdicts.map(|review| (text(&review["user"]["login"]), review)).collect::<BTreeMap<_, _>>(),
        Vec::new(),
    );
    for (name, review) in last {
        let found =
            refusal(git_host.call(Method::GET, &format!("/collaborators/{name}/permission"), None).await)?
                .unwrap_or_default();
        match text(&review["state"]).as_str() {
            _ if found["permission"] != "write" && found["permission"] != "admin" => {}
            "CHANGES_REQUESTED" => return Ok(Vec::new()),
            "APPROVED" if review["commit_id"] == head => names.push(name),
            _ => {}
        }
    }
    Ok(names)
}
