//! What plangate needs of a git host. Each host is one file that implements it.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use plangate_base::{Failure, Secret};

use super::{
    api::Api,
    webhook::{Webhook, WebhookRequest},
};

/// A pull request as its host has it now.
pub struct PullRequest {
    pub number: u64,
    pub open: bool,
    pub fork: bool,
    pub author: String,
    /// The branch that it is to be merged into.
    pub base: String,
    /// Its last commit.
    pub head: String,
}

pub struct Comment {
    pub id: u64,
    pub text: String,
}

#[derive(Clone, Copy)]
pub enum CommitState {
    Pending,
    Success,
    Failure,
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

impl CommitStatus<'_> {
    /// GitHub takes no more than this, and the others show no more.
    pub fn short_description(&self) -> String {
        self.description.chars().take(140).collect()
    }
}

#[async_trait]
pub trait Host: Sync {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool;

    /// What a webhook calls for. Of a pull request only the number is taken: the rest may be stale by now.
    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Result<Vec<Webhook>, Failure>;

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

    /// Only for a host whose webhooks do not name it.
    async fn default_branch(&self, _api: &Api) -> Result<Option<String>> {
        Ok(None)
    }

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

    /// Those who can write to the repository, and have approved the pull request's last commit.
    async fn approvers(&self, api: &Api, request: &PullRequest) -> Result<Vec<String>>;

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>>;

    /// Returns the new comment's id.
    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64>;

    async fn edit_comment(&self, api: &Api, number: u64, id: u64, text: &str) -> Result<()>;

    /// Returns false if the status has to be held back for now.
    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool>;
}
