//! One repository's API, on GitHub or GitLab.

use std::collections::BTreeSet;

use anyhow::Result;
use plangate_base::{Code, Failure, Secret};
use plangate_pipeline::git_host::{Host, PullRequest, Repository, is_commit};
use reqwest::{Client, Method, Response};
use serde_json::{Value, json};

use super::{exchange, github, gitlab, http};
use crate::services::control::{Configured, Control};

/// GitHub's own limit on a list of files.
const MOST_ITEMS: usize = 3000;

pub struct GitHost {
    pub host: Host,
    http: Client,
    /// Of the repository, in the API.
    url: String,
    token: Secret,
}

/// A commit status.
#[derive(Clone, Copy)]
pub enum CommitState {
    Pending,
    Success,
    Failure,
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl GitHost {
    pub async fn open(control: &Control, configured: &Configured, repository: &Repository) -> Result<Self> {
        let connector = configured.project.connector(&repository.connector)?;
        let (Some(host), Some(token)) = (connector.host, control.secret_if_any(&connector.token).await?)
        else {
            let message = format!("connector `{}` no longer takes webhooks", repository.connector);
            return Err(Failure::new(Code::InvalidProject, message, "give it `host` and `token`").into());
        };
        let api = connector.api.clone().unwrap_or_else(|| host.api(&connector.url));
        let url = match host {
            Host::GitHub => format!("{}/repos/{}", api.trim_end_matches('/'), repository.path),
            Host::GitLab => {
                format!("{}/projects/{}", api.trim_end_matches('/'), repository.path.replace('/', "%2F"))
            }
        };
        Ok(Self { host, http: http(configured)?, url, token })
    }

    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Response> {
        let request =
            self.http.request(method, format!("{}{path}", self.url)).bearer_auth(self.token.expose().trim());
        // Later versions leave out a pull request's merge commit. GitLab ignores the header.
        let request = request.header("x-github-api-version", "2022-11-28");
        exchange(
            self.host.name(),
            body.into_iter().fold(request, |request, body| request.body(body.to_string())),
        )
        .await
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        Ok(serde_json::from_slice(&self.send(method, path, body).await?.bytes().await?)?)
    }

    /// The items of a list, and whether those are all.
    pub(super) async fn list(&self, path: &str) -> Result<(Vec<Value>, bool)> {
        // Some versions of GitLab fail on longer pages of diffs.
        let (mut items, size) = (Vec::new(), if path.ends_with("/diffs") { 30 } else { 100 });
        for page in 1..=MOST_ITEMS / size {
            let response =
                self.send(Method::GET, &format!("{path}?per_page={size}&page={page}"), None).await?;
            let more = response
                .headers()
                .get("link")
                .and_then(|link| link.to_str().ok())
                .is_some_and(|link| link.contains("rel=\"next\""));
            items.extend(serde_json::from_slice::<Vec<Value>>(&response.bytes().await?)?);
            if !more {
                let whole = items.len() < MOST_ITEMS;
                return Ok((items, whole));
            }
        }
        Ok((items, false))
    }

    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let found = match self.host {
            Host::GitHub => github::pull_request(self, number).await?,
            Host::GitLab => gitlab::merge_request(self, number).await?,
        };
        anyhow::ensure!(is_commit(&found.head), "the pull request has no head commit yet");
        Ok(found)
    }

    /// Under their old names and their new. `None` if the host does not list them all.
    pub async fn changed_files(&self, number: u64) -> Result<Option<BTreeSet<String>>> {
        let ((files, whole), names) = match self.host {
            Host::GitHub => {
                (self.list(&format!("/pulls/{number}/files")).await?, ["filename", "previous_filename"])
            }
            Host::GitLab => (gitlab::diffs(self, number).await?, ["new_path", "old_path"]),
        };
        let paths =
            files.iter().flat_map(|file| names.map(|name| file[name].as_str().map(str::to_owned))).flatten();
        Ok(whole.then(|| paths.collect()))
    }

    /// The pull request whose merge made `commit`.
    pub async fn merged_as(&self, commit: &str) -> Result<Option<u64>> {
        match self.host {
            Host::GitHub => github::merged_as(self, commit).await,
            Host::GitLab => gitlab::merged_as(self, commit).await,
        }
    }

    /// Those who can write to the repository and approved the last commit, the author aside.
    pub async fn reviewers(&self, number: u64, request: &PullRequest) -> Result<Vec<String>> {
        let names = match self.host {
            Host::GitHub => github::reviewers(self, number, &request.head).await?,
            Host::GitLab => gitlab::approvers(self, number).await?,
        };
        let others = names.into_iter().filter(|name| *name != request.author).take(20);
        Ok(others.map(|name| format!("{}:{name}", self.host.name())).collect())
    }

    fn comments(&self, number: u64) -> String {
        if self.host == Host::GitHub {
            format!("/issues/{number}/comments")
        } else {
            format!("/merge_requests/{number}/notes")
        }
    }

    pub async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        let (comments, _) = self.list(&self.comments(number)).await?;
        let marked = comments.iter().filter(|comment| text(&comment["body"]).starts_with(marker));
        Ok(marked.filter_map(|comment| comment["id"].as_u64()).min())
    }

    /// Writes over the comment `id`, or makes one if there is none any more. Returns its id.
    pub async fn comment(&self, number: u64, id: Option<u64>, body: &str) -> Result<Option<u64>> {
        let body = Some(json!({"body": body}));
        if let Some(id) = id {
            let (method, path) = match self.host {
                Host::GitHub => (Method::PATCH, format!("/issues/comments/{id}")),
                Host::GitLab => (Method::PUT, format!("{}/{id}", self.comments(number))),
            };
            match self.call(method, &path, body.clone()).await {
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|failure: &Failure| failure.code == Code::NotFound) => {}
                written => return written.map(|_| Some(id)),
            }
        }
        Ok(self.call(Method::POST, &self.comments(number), body).await?["id"].as_u64())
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
        url.into_iter().for_each(|url| body["target_url"] = url.into());
        let path = format!("/statuses/{commit}");
        let mut posted = self.call(Method::POST, &path, Some(body.clone())).await;
        // A fork's commit is on no branch of the repository.
        if posted.as_ref().is_err_and(|error| error.to_string().contains("References for commit")) {
            body["ref"] = format!("refs/merge-requests/{number}/head").into();
            posted = self.call(Method::POST, &path, Some(body)).await;
        }
        match posted {
            // GitLab refuses a state that the status has already.
            Err(error) if error.to_string().contains("Cannot transition status") => Ok(()),
            posted => posted.map(drop),
        }
    }
}
