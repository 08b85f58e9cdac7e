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

use anyhow::{Result, bail, ensure};
use plangate_base::{Code, Failure, Time};
use plangate_fleet::branch::webhooks::LastDelivery;
use plangate_pipeline::git_host::{HostKind, Repository, is_commit};
use plangate_run::records::intent::Reviews;
use plangate_store::schema::Key;
use reqwest::Url;
use serde::de::IgnoredAny;

use self::{api::Api, host::Objection};
pub use self::{
    host::{CommitStatus, Host, Protections, PullRequest},
    webhook::WebhookRequest,
};
use crate::{
    access::github_app::Scope,
    control::{
        Configured, Control,
        errors::refusal,
        http::{self, if_found},
    },
};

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

/// The repository under today's name, with its default branch and the former names that still lead to it.
pub async fn up_to_date(control: &Control, repository: &Repository) -> Result<Repository> {
    let configured = control.configured().await?;
    let ask = async |repository: &Repository| {
        let GitHost { host, api, .. } = GitHost::open(control, &configured, repository).await?;
        host.repository(&api).await
    };
    let mut repository = Repository {
        former_paths: Vec::new(),
        ..repository.clone()
    };
    let last = control
        .records
        .get::<LastDelivery>(Key::last_delivery(&repository))
        .await?;
    if let Some(LastDelivery {
        repository: last, ..
    }) = last.as_deref()
    {
        repository.path = last.path.clone();
        for path in &last.former_paths {
            // A host redirects an old name, or forgets it, until a new repository takes it.
            let old = Repository {
                path: path.clone(),
                ..repository.clone()
            };
            if !refusal(ask(&old).await)?.is_ok_and(|found| found.id != repository.id) {
                repository.former_paths.push(old.path);
            }
        }
    }
    if repository.default_branch.is_empty() {
        repository.default_branch = ask(&repository).await?.default_branch.unwrap_or_default();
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
        let token = control.token(connector, Scope::Everything).await?;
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
            http: http::client(configured)?,
            app: connector.app.as_ref().map(|app| app.id),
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

    pub fn can_fold(&self) -> bool {
        self.host.can_fold()
    }

    /// Fails unless the host takes the token, and lets it read the repository if this is of one.
    pub async fn probe(&self, owner: &str) -> Result<()> {
        if !self.api.repository.is_empty() {
            return self.host.repository(&self.api).await.map(drop);
        }
        let url = format!("{}{}", self.api.root, self.host.probe_path(owner));
        self.api.get_url::<IgnoredAny>(&url).await.map(drop)
    }

    /// The first line of plangate's comment, by which it can be found again.
    pub fn marker(&self, nonce: &str) -> String {
        self.host.hidden_line(&format!("plangate {nonce}"))
    }

    /// `None` if its commits cannot be fetched from the repository.
    pub async fn pull_request(&self, number: u64) -> Result<Option<PullRequest>> {
        let found = match refusal(self.host.pull_request(&self.api, number).await)? {
            // A host can tell of a pull request before its API has it.
            Err(failure) if failure.code == Code::NotFound => bail!(failure.message),
            found => found?,
        };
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

    /// Whose approvals count, and why the others do not. With `since`, none from before that time does.
    pub async fn reviews(&self, request: &PullRequest, since: Option<Time>) -> Result<Reviews> {
        let mut reviews = Reviews::default();
        for approval in self.host.approvals(&self.api, request).await? {
            let is_early = since.is_some_and(|since| approval.at <= Some(since.0));
            let objection = approval.objection.or(host::first_objection([
                (approval.user == request.author, Objection::OwnPullRequest),
                (is_early, Objection::EarlierPlan),
            ]));
            let account = self.account(&approval.user);
            match objection {
                Some(objection) => reviews
                    .passed_over
                    .push(format!("{account} {}", objection.in_words())),
                None => reviews.reviewers.push(account),
            }
        }
        reviews.reviewers.truncate(MOST_REVIEWERS);
        reviews.passed_over.truncate(MOST_REVIEWERS);
        Ok(reviews)
    }

    pub async fn protections(
        &self,
        request: &PullRequest,
        reviews: &Reviews,
    ) -> Result<Protections> {
        self.host
            .protections(&self.api, request, reviews.reviewers.len())
            .await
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
