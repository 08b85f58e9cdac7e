//! The objects of GitLab's API, as far as plangate reads them.

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Branch {
    pub commit: Identified,
}

#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

#[derive(Deserialize)]
pub struct Project {
    pub only_allow_merge_if_pipeline_succeeds: Option<bool>,
    pub ci_config_path: Option<String>,
    pub auto_devops_enabled: Option<bool>,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    pub iid: u64,
    pub state: String,
    #[serde(default)]
    pub draft: bool,
    /// From GitLab 15.6 on.
    pub detailed_merge_status: Option<String>,
    pub source_project_id: Option<u64>,
    pub target_project_id: u64,
    pub author: Option<User>,
    pub target_branch: String,
    pub sha: Option<String>,
    /// It ends in `+` past the instance's limit, and is null until the diff is ready.
    pub changes_count: Option<String>,
    pub head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
pub struct Pipeline {
    pub id: u64,
    pub sha: String,
    pub r#ref: String,
    /// `external` if a commit status made it. Older versions of GitLab do not say.
    pub source: Option<String>,
}

#[derive(Deserialize)]
pub struct Commit {
    pub parent_ids: Vec<String>,
}

#[derive(Deserialize)]
pub struct Diff {
    pub old_path: String,
    pub new_path: String,
}

#[derive(Deserialize)]
pub struct Merge {
    pub iid: u64,
    pub state: String,
    pub sha: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub squash_commit_sha: Option<String>,
}

#[derive(Deserialize)]
pub struct Approvals {
    pub approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
pub struct Approval {
    pub user: User,
    /// Older versions of GitLab do not say.
    pub approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct User {
    pub id: u64,
    pub username: String,
}

#[derive(Deserialize)]
pub struct Version {
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Member {
    pub access_level: u64,
}

#[derive(Deserialize)]
pub struct Note {
    pub id: u64,
    pub body: Option<String>,
    pub author: Option<User>,
    pub created_at: Timestamp,
    /// GitLab wrote it, not its author.
    pub system: bool,
}
