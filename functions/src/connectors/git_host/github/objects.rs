//! The objects of GitHub's API, as far as plangate reads them.

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Branch {
    pub commit: Commit,
}

#[derive(Deserialize)]
pub struct Commit {
    pub sha: String,
    /// It is null, or has no keys, if no account has the commit's address.
    pub author: Option<Author>,
}

#[derive(Deserialize)]
pub struct Author {
    pub login: Option<String>,
}

#[derive(Deserialize)]
pub struct ListedPull {
    pub number: u64,
    #[serde(default)]
    pub draft: bool,
    pub base: Side,
    pub head: Side,
}

#[derive(Deserialize)]
pub struct Numbered {
    pub number: u64,
}

#[derive(Deserialize)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub status: String,
    #[serde(default)]
    pub pull_requests: Vec<Numbered>,
}

#[derive(Deserialize)]
pub struct CheckRuns {
    pub check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub id: Option<u64>,
    pub full_name: String,
    pub default_branch: Option<String>,
}

#[derive(Deserialize)]
pub struct Pull {
    pub state: String,
    pub merged: bool,
    #[serde(default)]
    pub draft: bool,
    pub mergeable_state: Option<String>,
    pub user: Option<User>,
    pub base: Side,
    pub head: Side,
}

#[derive(Deserialize)]
pub struct Side {
    pub r#ref: String,
    pub sha: String,
    /// A fork that has been deleted has none.
    pub repo: Option<Repository>,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
    pub id: Option<i64>,
    pub r#type: Option<String>,
}

#[derive(Deserialize)]
pub struct File {
    pub filename: String,
    pub previous_filename: Option<String>,
}

#[derive(Deserialize)]
pub struct Merge {
    pub number: u64,
    pub merge_commit_sha: Option<String>,
    pub merged_at: Option<String>,
}

#[derive(Deserialize)]
pub struct Review {
    pub state: String,
    /// An account that has been deleted has none.
    pub user: Option<User>,
    pub commit_id: Option<String>,
    pub submitted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct IssueEvent {
    pub event: String,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Collaborator {
    pub permission: String,
}

#[derive(Deserialize)]
pub struct IssueComment {
    pub id: u64,
    pub body: Option<String>,
    pub user: Option<User>,
}

impl User {
    /// Gitea's own users, such as that of its Actions, have negative ids.
    pub fn is_a_bot(&self) -> bool {
        self.r#type.as_deref() == Some("Bot") || self.id.is_some_and(|id| id < 0)
    }
}

impl Side {
    pub fn repository(&self) -> Option<&String> {
        self.repo.as_ref().map(|repo| &repo.full_name)
    }
}
