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
use plangate_base::{Code, Digest, Failure, Time};
use plangate_fleet::branch::{MOST_PULL_REQUESTS, OpenPullRequests, webhooks::LastDelivery};
use plangate_pipeline::git_host::{HostKind, Repository, is_commit};
use plangate_run::records::intent::Reviews;
use plangate_store::schema::{Collection, Key};
use reqwest::Url;
use serde::de::IgnoredAny;

use self::{api::Api, host::Objection};
use crate::{
    access::github_app::Scope,
    control::{Configured, Control, errors::refusal, http::if_found},
};

pub use self::{
    host::{BranchHead, CommitStatus, Host, Protections, PullRequest},
    webhook::WebhookRequest,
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
    if !repository.has_host() {
        return Ok(repository.clone());
    }
    let configured = control.configured().await?;
    let ask = async |repository: &Repository| {
        let GitHost { host, api, .. } = GitHost::open(control, &configured, repository).await?;
        host.repository(&api).await
    };
    let mut repository = Repository {
        former_paths: Vec::new(),
        ..repository.clone()
    };
    let last = last_delivery(control, &repository).await?;
    if let Some(LastDelivery {
        repository: last, ..
    }) = &last
    {
        repository.id = last.id.clone();
        repository.path = last.path.clone();
        if !last.default_branch.is_empty() {
            repository.default_branch = last.default_branch.clone();
        }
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
        let found = ask(&repository).await?;
        repository.default_branch = found.default_branch.unwrap_or_default();
        if last.is_none() {
            repository.id = found.id;
        }
    }
    Ok(repository)
}

/// A pipeline names a repository only by its path, which may be a former one.
async fn last_delivery(control: &Control, repository: &Repository) -> Result<Option<LastDelivery>> {
    if let Some(last) = control
        .records
        .get::<LastDelivery>(Key::last_delivery(repository))
        .await?
    {
        return Ok(Some(last.into_inner()));
    }
    let all: Vec<LastDelivery> = control
        .records
        .all(Collection::webhooks(&repository.connector))
        .await?;
    let is_it = |path: &String| path.eq_ignore_ascii_case(&repository.path);
    let fitting = all.into_iter().filter(|last| {
        is_it(&last.repository.path) || last.repository.former_paths.iter().any(is_it)
    });
    Ok(fitting.max_by_key(|last| (is_it(&last.repository.path), last.at)))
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
            connection: control
                .ports
                .git_hosts
                .connect(&configured.configuration.ca_bundle)?,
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

    /// The number of the pull request whose merge made `commit`.
    pub async fn merged_as(&self, commit: &str) -> Result<Option<u64>> {
        self.host.merged_as(&self.api, commit).await
    }

    /// With its author's account.
    pub async fn head(&self, branch: &str) -> Result<BranchHead> {
        let BranchHead { commit, author } = self.host.head(&self.api, branch).await?;
        ensure!(is_commit(&commit), "the host names no commit for {branch}");
        let author = author
            .filter(|name| !name.is_empty())
            .map(|name| self.account(&name));
        Ok(BranchHead { commit, author })
    }

    /// The newest of those that are to be merged into `base`.
    pub async fn open_pull_requests(&self, base: &str) -> Result<OpenPullRequests> {
        let mut all = self.host.open_pull_requests(&self.api).await?;
        all.retain(|request| request.base == base);
        let digests = all.iter().take(MOST_PULL_REQUESTS).map(|request| {
            let digest = Digest::of(format!("{} {}", request.head, request.draft));
            (request.number, digest.hex()[..12].to_owned())
        });
        Ok(digests.collect())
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
