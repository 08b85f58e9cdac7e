//! The objects of Bitbucket Cloud's API, as far as plangate reads them.

use jiff::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Head {
    pub target: AuthoredCommit,
}

#[derive(Deserialize)]
pub struct AuthoredCommit {
    pub hash: String,
    pub author: Option<Author>,
}

#[derive(Deserialize)]
pub struct Author {
    /// There is none if no account has the commit's address.
    pub user: Option<Account>,
}

#[derive(Deserialize)]
pub struct Numbered {
    pub id: u64,
}

#[derive(Deserialize)]
pub struct Repository {
    pub uuid: Option<String>,
    pub full_name: String,
    /// Only the repository's own resource has it.
    pub mainbranch: Option<Branch>,
}

#[derive(Deserialize)]
pub struct Branch {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Commit {
    /// In a pull request it has only 12 digits.
    pub hash: String,
}

#[derive(Deserialize)]
pub struct Account {
    /// A workspace's own key has none.
    pub account_id: Option<String>,
    /// `app_user` for an app or an access token.
    pub r#type: Option<String>,
}

#[derive(Deserialize)]
pub struct Pull {
    pub id: u64,
    pub state: String,
    #[serde(default)]
    pub draft: bool,
    /// Of those that are open.
    #[serde(default)]
    pub task_count: usize,
    pub author: Option<Account>,
    pub source: Side,
    pub destination: Side,
    #[serde(default)]
    pub participants: Vec<Participant>,
}

#[derive(Deserialize)]
pub struct Side {
    pub branch: Branch,
    pub commit: Option<Commit>,
    /// A fork that has been deleted has none.
    pub repository: Option<Repository>,
}

#[derive(Deserialize)]
pub struct Participant {
    pub user: Account,
    pub state: Option<String>,
}

#[derive(Deserialize)]
pub struct Merge {
    pub id: u64,
    pub merge_commit: Option<Commit>,
}

#[derive(Deserialize)]
pub struct DiffStat {
    pub old: Option<File>,
    pub new: Option<File>,
}

#[derive(Deserialize)]
pub struct File {
    pub path: String,
}

#[derive(Deserialize)]
pub struct Activity {
    pub update: Option<Update>,
    pub approval: Option<Approval>,
}

#[derive(Deserialize)]
pub struct Update {
    pub date: Timestamp,
    pub source: UpdatedSource,
}

#[derive(Deserialize)]
pub struct UpdatedSource {
    pub commit: Option<Commit>,
}

#[derive(Deserialize)]
pub struct Approval {
    pub date: Timestamp,
    pub user: Account,
}

#[derive(Deserialize)]
pub struct Permission {
    pub user: Account,
    pub permission: String,
}

#[derive(Deserialize)]
pub struct Restriction {
    pub kind: String,
    /// `glob`, or `branching_model` for a type of branch.
    pub branch_match_kind: String,
    #[serde(default)]
    pub pattern: String,
    pub value: Option<usize>,
}

#[derive(Deserialize)]
pub struct Build {
    pub name: Option<String>,
    pub state: String,
}

#[derive(Deserialize)]
pub struct PullComment {
    pub id: u64,
    pub content: Content,
}

#[derive(Deserialize)]
pub struct Content {
    pub raw: Option<String>,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub values: Vec<T>,
    pub next: Option<String>,
}

impl Commit {
    pub fn is(&self, whole: &str) -> bool {
        whole.starts_with(&self.hash)
    }
}

impl Side {
    pub fn repository(&self) -> Option<&String> {
        self.repository.as_ref().map(|named| &named.full_name)
    }

    pub fn short_commit(&self) -> &str {
        self.commit.as_ref().map_or("", |commit| &commit.hash)
    }
}
