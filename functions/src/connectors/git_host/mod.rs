//! One repository's API, on GitHub or GitLab.

mod api;
mod github;
mod gitlab;

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, Failure};
use plangate_pipeline::git_host::{Host, PullRequest, Repository, is_commit};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use self::api::Api;
use super::http;
use crate::services::control::{Configured, Control};

pub struct GitHost {
    pub host: Host,
    api: Api,
}

/// The same on both hosts.
#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
}

/// A commit status.
#[derive(Clone, Copy)]
pub enum CommitState {
    Pending,
    Success,
    Failure,
}

impl GitHost {
    pub async fn open(
        control: &Control,
        configured: &Configured,
        repository: &Repository,
    ) -> Result<Self> {
        let connector = configured.project.connector(&repository.connector)?;
        let (Some(host), Some(token)) = (
            connector.host,
            control.secret_if_any(&connector.token).await?,
        ) else {
            let message = format!(
                "connector `{}` no longer takes webhooks",
                repository.connector
            );
            return Err(
                Failure::new(Code::InvalidProject, message, "give it `host` and `token`").into(),
            );
        };
        let api = connector
            .api
            .clone()
            .unwrap_or_else(|| host.api(&connector.url));
        let url = match host {
            Host::GitHub => format!("{}/repos/{}", api.trim_end_matches('/'), repository.path),
            Host::GitLab => {
                format!(
                    "{}/projects/{}",
                    api.trim_end_matches('/'),
                    repository.path.replace('/', "%2F")
                )
            }
        };
        Ok(Self {
            host,
            api: Api {
                name: host.name(),
                http: http(configured)?,
                url,
                token,
            },
        })
    }

    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let found = match self.host {
            Host::GitHub => github::pull_request(&self.api, number).await?,
            Host::GitLab => gitlab::merge_request(&self.api, number).await?,
        };
        anyhow::ensure!(
            is_commit(&found.head),
            "the pull request has no head commit yet"
        );
        Ok(found)
    }

    /// Under their old names and their new. `None` if the host does not list them all.
    pub async fn changed_files(&self, number: u64) -> Result<Option<BTreeSet<String>>> {
        match self.host {
            Host::GitHub => github::changed_files(&self.api, number).await,
            Host::GitLab => gitlab::changed_files(&self.api, number).await,
        }
    }

    /// The pull request whose merge made `commit`.
    pub async fn merged_as(&self, commit: &str) -> Result<Option<u64>> {
        match self.host {
            Host::GitHub => github::merged_as(&self.api, commit).await,
            Host::GitLab => gitlab::merged_as(&self.api, commit).await,
        }
    }

    /// Those who can write to the repository and approved the last commit, the author aside.
    pub async fn reviewers(&self, number: u64, request: &PullRequest) -> Result<Vec<String>> {
        let names = match self.host {
            Host::GitHub => github::reviewers(&self.api, number, &request.head).await?,
            Host::GitLab => gitlab::approvers(&self.api, number).await?,
        };
        let others = names
            .into_iter()
            .filter(|name| *name != request.author)
            .take(20);
        Ok(others
            .map(|name| format!("{}:{name}", self.host.name()))
            .collect())
    }

    fn comments(&self, number: u64) -> String {
        if self.host == Host::GitHub {
            format!("/issues/{number}/comments")
        } else {
            format!("/merge_requests/{number}/notes")
        }
    }

    pub async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        let comments = self.api.list::<Comment>(&self.comments(number)).await?;
        let is_marked = |comment: &&Comment| {
            comment
                .body
                .as_ref()
                .is_some_and(|body| body.starts_with(marker))
        };
        Ok(comments
            .items
            .iter()
            .filter(is_marked)
            .map(|comment| comment.id)
            .min())
    }

    /// Writes over the comment `id`, or makes one if there is none any more. Returns its id.
    pub async fn comment(&self, number: u64, id: Option<u64>, body: &str) -> Result<Option<u64>> {
        let body = json!({"body": body});
        if let Some(id) = id {
            let (method, path) = match self.host {
                Host::GitHub => (Method::PATCH, format!("/issues/comments/{id}")),
                Host::GitLab => (Method::PUT, format!("{}/{id}", self.comments(number))),
            };
            match self.api.write::<IgnoredAny>(method, &path, &body).await {
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|failure: &Failure| failure.code == Code::NotFound) => {}
                written => return written.map(|_| Some(id)),
            }
        }
        let comment: Comment = self
            .api
            .write(Method::POST, &self.comments(number), &body)
            .await?;
        Ok(Some(comment.id))
    }

    pub async fn status(
        &self,
        number: u64,
        commit: &str,
        context: &str,
        commit_state: CommitState,
        description: &str,
        url: Option<String>,
    ) -> Result<()> {
        let state = match (commit_state, self.host) {
            (CommitState::Pending, _) => "pending",
            (CommitState::Success, _) => "success",
            (CommitState::Failure, Host::GitHub) => "failure",
            (CommitState::Failure, Host::GitLab) => "failed",
        };
        let mut body = json!({"state": state, "context": context, "description": description.chars().take(140).collect::<String>()});
        url.into_iter()
            .for_each(|url| body["target_url"] = url.into());
        let path = format!("/statuses/{commit}");
        let mut posted = self
            .api
            .write::<IgnoredAny>(Method::POST, &path, &body)
            .await;
        // A fork's commit is on no branch of the repository.
        if posted
            .as_ref()
            .is_err_and(|error| error.to_string().contains("References for commit"))
        {
            body["ref"] = format!("refs/merge-requests/{number}/head").into();
            posted = self.api.write(Method::POST, &path, &body).await;
        }
        match posted {
            // GitLab refuses a state that the status has already.
            Err(error) if error.to_string().contains("Cannot transition status") => Ok(()),
            posted => posted.map(drop),
        }
    }
}
