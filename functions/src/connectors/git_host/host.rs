//! What plangate needs of a git host. Each host is one file that implements it.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_api::review::comment::CommitState;
use plangate_base::{Failure, Secret};
use plangate_pipeline::git_host::Repository;
use plangate_run::records::outbox::MessageKind;
use serde::Deserialize;

use super::{api::Api, webhook::WebhookRequest};

/// A pull request as its host has it now.
pub struct PullRequest {
    pub number: u64,
    pub open: bool,
    pub merged: bool,
    pub draft: bool,
    pub fork: bool,
    pub author: String,
    /// The branch that it is to be merged into.
    pub base: String,
    /// Its last commit.
    pub head: String,
}

/// A pull request as a list has it.
pub struct ListedPullRequest {
    pub number: u64,
    pub draft: bool,
    pub base: String,
    /// Its last commit, or the start of that.
    pub head: String,
}

pub struct BranchHead {
    pub commit: String,
    /// Of that commit, if the host knows them.
    pub author: Option<String>,
}

pub struct Comment {
    pub id: u64,
    pub text: String,
}

/// Someone's approval of a pull request.
pub struct Approval {
    pub user: String,
    pub at: Option<Timestamp>,
    pub objection: Option<Objection>,
}

/// Why an approval does not count.
#[derive(Clone, Copy, PartialEq)]
pub enum Objection {
    CannotWrite,
    WritersUnknown,
    EarlierCommit,
    Undated,
    Dismissed,
    ChangesRequested,
    OwnPullRequest,
    EarlierPlan,
}

impl Objection {
    /// It follows the reviewer's account.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::CannotWrite => "may not write to the repository, or approve for its branch",
            Self::WritersUnknown => {
                "approved, but the connector's token may not list who can write"
            }
            Self::EarlierCommit => "approved before the last push",
            Self::Undated => "approved, but the host does not say when, or of which commit",
            Self::Dismissed => "gave an approval that has been dismissed",
            Self::ChangesRequested => "approved, but someone asks for changes",
            Self::OwnPullRequest => "opened the pull request",
            Self::EarlierPlan => "approved before the commit was planned again, with other changes",
        }
    }
}

/// The first objection that holds.
pub fn first_objection<const N: usize>(all: [(bool, Objection); N]) -> Option<Objection> {
    all.into_iter()
        .find_map(|(holds, objection)| holds.then_some(objection))
}

/// Whether the host would let a pull request be merged now.
pub enum Protections {
    Passed,
    /// What stands in the way, in the host's words or ours.
    Unmet(String),
    /// The host is still working it out.
    Undecided,
}

/// A repository as its host has it now.
pub struct Found {
    pub id: Option<String>,
    /// An empty repository has none.
    pub default_branch: Option<String>,
}

pub struct CommitStatus<'a> {
    pub commit: &'a str,
    /// The pull request that it is for, if any.
    pub pull_request: Option<u64>,
    pub name: &'a str,
    pub state: CommitState,
    pub description: &'a str,
    pub url: Option<String>,
}

/// Whether it is the name of the status of an apply. One that has failed must not keep the next from starting.
pub fn is_apply_status(name: &str) -> bool {
    name.starts_with("plangate/") && name.ends_with("/apply") && name.matches('/').count() == 2
}

impl CommitStatus<'_> {
    /// GitHub takes no more than this, and no character of four bytes.
    pub fn short_description(&self) -> String {
        let characters = self.description.chars().filter(|one| one.len_utf8() < 4);
        characters.take(140).collect()
    }
}

#[async_trait]
pub trait Host: Sync {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool;

    /// The header in which a webhook names its event.
    fn event_header(&self) -> &'static str;

    /// The repository that a webhook is about, if any.
    fn repository_in(&self, request: &WebhookRequest<'_>) -> Result<Option<Repository>, Failure>;

    /// What a webhook calls for. A comment that was edited, or is a bot's, calls for nothing.
    fn read_webhook(
        &self,
        request: &WebhookRequest<'_>,
        repository: Repository,
    ) -> Result<Vec<MessageKind>, Failure>;

    /// Where the API usually is, for a site such as `https://example.com`.
    fn api_url(&self, origin: &str) -> String;

    /// Where a repository such as `acme/infra` is, under the API's URL.
    fn repository_path(&self, repository: &str) -> String;

    /// The most bytes of a comment. Hosts count characters, which are never more.
    fn comment_limit(&self) -> usize;

    /// A line of Markdown that holds `text` and shows nothing.
    fn hidden_line(&self, text: &str) -> String {
        format!("<!-- {text} -->")
    }

    /// Whether a comment can fold with HTML's `details`.
    fn can_fold(&self) -> bool {
        true
    }

    /// A path under the API's URL that any good token may read. `owner` is the first name in the connector's URL.
    fn probe_path(&self, owner: &str) -> String;

    async fn repository(&self, api: &Api) -> Result<Found> {
        #[derive(Deserialize)]
        struct Named {
            id: u64,
            default_branch: Option<String>,
        }
        let Named { id, default_branch } = api.get("").await?;
        Ok(Found {
            id: Some(id.to_string()),
            default_branch,
        })
    }

    async fn head(&self, api: &Api, branch: &str) -> Result<BranchHead>;

    /// The newest first.
    async fn open_pull_requests(&self, api: &Api) -> Result<Vec<ListedPullRequest>>;

    /// `None` if its commits cannot be fetched from the repository.
    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>>;

    /// Under their old names and their new. `None` if the host does not list them all.
    async fn changed_files(
        &self,
        api: &Api,
        request: &PullRequest,
    ) -> Result<Option<BTreeSet<String>>>;

    /// The pull request whose merge made `commit`.
    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>>;

    /// Each person's standing approval. It counts if they can write to the repository, and it is of the last commit.
    async fn approvals(&self, api: &Api, request: &PullRequest) -> Result<Vec<Approval>>;

    /// `approvals` is how many count.
    async fn protections(
        &self,
        api: &Api,
        request: &PullRequest,
        approvals: usize,
    ) -> Result<Protections>;

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>>;

    /// Returns the new comment's id.
    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64>;

    async fn edit_comment(&self, api: &Api, number: u64, id: u64, text: &str) -> Result<()>;

    /// Returns false if the status has to be held back for now.
    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool>;
}
