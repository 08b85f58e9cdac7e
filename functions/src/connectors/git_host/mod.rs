//! One repository at its git host.

mod api;
mod bitbucket;
mod gitea;
mod github;
mod gitlab;
mod host;
#[cfg(test)]
mod tests;
mod webhook;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use plangate_base::{Code, Failure};
use plangate_pipeline::git_host::{HostKind, Repository, is_commit};
use reqwest::Url;

use self::api::{Api, if_found};
pub use self::{
    host::{CommitState, CommitStatus, Host, PullRequest},
    webhook::{Webhook, WebhookRequest},
};
use super::http;
use crate::services::control::{Configured, Control};

/// A run's record holds them.
const MOST_REVIEWERS: usize = 20;

pub fn host_of(kind: HostKind) -> &'static dyn Host {
    match kind {
        HostKind::GitHub => &github::GitHub,
        HostKind::GitLab => &gitlab::GitLab,
        HostKind::Gitea => &gitea::Gitea,
        HostKind::Bitbucket => &bitbucket::Bitbucket,
    }
}

/// Asks the host for the default branch, if the webhook did not name it.
pub async fn with_default_branch(control: &Control, repository: &Repository) -> Result<Repository> {
    let mut repository = repository.clone();
    if repository.default_branch.is_empty() {
        let configured = control.configured().await?;
        let GitHost { host, api, .. } = GitHost::open(control, &configured, &repository).await?;
        repository.default_branch = host.default_branch(&api).await?.unwrap_or_default();
    }
    Ok(repository)
}

pub struct GitHost {
    kind: HostKind,
    host: &'static dyn Host,
    api: Api,
}

impl GitHost {
    pub async fn open(
        control: &Control,
        configured: &Configured,
        repository: &Repository,
    ) -> Result<Self> {
        let connector = configured.project.connector(&repository.connector)?;
        let token = control.secret_if_any(&connector.token).await?;
        let (Some(kind), Some(token)) = (connector.host, token) else {
            let message = format!(
                "connector `{}` no longer takes webhooks",
                repository.connector
            );
            return Err(
                Failure::new(Code::InvalidProject, message, "give it `host` and `token`").into(),
            );
        };
        let host = host_of(kind);
        let root = match &connector.api {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => host.api_url(&Url::parse(&connector.url)?.origin().ascii_serialization()),
        };
        let api = Api {
            name: kind.name(),
            http: http(configured)?,
            url: format!("{root}{}", host.repository_path(&repository.path)),
            repository: repository.path.clone(),
            root,
            token,
        };
        Ok(Self { kind, host, api })
    }

    /// What `groups` and `people` call a user of this host.
    pub fn account(&self, user: &str) -> String {
        self.kind.account(user)
    }

    pub fn comment_limit(&self) -> usize {
        self.host.comment_limit()
    }

    /// The first line of plangate's comment, by which it can be found again.
    pub fn marker(&self, nonce: &str) -> String {
        self.host.hidden_line(&format!("plangate {nonce}"))
    }

    /// `None` if its commits cannot be fetched from the repository.
    pub async fn pull_request(&self, number: u64) -> Result<Option<PullRequest>> {
        let found = self.host.pull_request(&self.api, number).await?;
        ensure!(
            found.iter().all(|request| is_commit(&request.head)),
            "the pull request has no head commit yet"
        );
        Ok(found)
    }

    /// Under their old names and their new. `None` if the host does not list them all.
    pub async fn changed_files(&self, request: &PullRequest) -> Result<Option<BTreeSet<String>>> {
        self.host.changed_files(&self.api, request).await
    }

    /// The pull request whose merge made `commit`.
    pub async fn merged_as(&self, commit: &str) -> Result<Option<PullRequest>> {
        match self.host.merged_as(&self.api, commit).await? {
            Some(number) => self.pull_request(number).await,
            None => Ok(None),
        }
    }

    /// The accounts of those who can write to the repository and approved the last commit, the author aside.
    pub async fn reviewers(&self, request: &PullRequest) -> Result<Vec<String>> {
        let names = self.host.approvers(&self.api, request).await?;
        let others = names.iter().filter(|name| **name != request.author);
        Ok(others
            .take(MOST_REVIEWERS)
            .map(|name| self.account(name))
            .collect())
    }

    pub async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        let comments = self.host.comments(&self.api, number).await?;
        Ok(comments
            .iter()
            .filter(|comment| comment.text.starts_with(marker))
            .map(|comment| comment.id)
            .min())
    }

    /// Writes over the comment `id`, or makes one if there is none any more. Returns its id.
    pub async fn comment(&self, number: u64, id: Option<u64>, text: &str) -> Result<u64> {
        if let Some(id) = id
            && if_found(self.host.edit_comment(&self.api, number, id, text).await)?.is_some()
        {
            return Ok(id);
        }
        self.host.add_comment(&self.api, number, text).await
    }

    /// Returns false if the status has to be held back for now.
    pub async fn post_status(&self, status: &CommitStatus<'_>) -> Result<bool> {
        self.host.post_status(&self.api, status).await
    }
}
