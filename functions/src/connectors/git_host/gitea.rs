//! Gitea. Its comments and statuses are GitHub's; its reviews and its paging are not.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use plangate_base::{Failure, Secret};
use plangate_pipeline::git_host::HostKind;
use serde::Deserialize;

use super::{
    api::{Api, if_found},
    github::GitHub,
    host::{Comment, CommitStatus, Host, PullRequest},
    webhook::{Webhook, WebhookRequest},
};

pub struct Gitea;

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
    user: Option<User>,
    base: Side,
    head: Side,
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Reference {
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
}

#[derive(Deserialize)]
struct Review {
    state: String,
    /// A request for a team's review has none.
    user: Option<User>,
    commit_id: String,
    /// Set on the last verdict of each person who can write, or whom the branch's protection lets approve.
    official: bool,
    dismissed: bool,
}

#[derive(Deserialize)]
struct PullEvent {
    number: u64,
    repository: Repository,
}

/// Its list of commits is cut short, and it does not say that a push was forced, so the list is not read.
#[derive(Deserialize)]
struct PushEvent {
    r#ref: String,
    after: String,
    sender: User,
    repository: Repository,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    default_branch: String,
}

#[async_trait]
impl Host for Gitea {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool {
        request.has_hmac_in("x-hub-signature-256", secret)
    }

    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Result<Vec<Webhook>, Failure> {
        let repository =
            |named: &Repository| request.repository(&named.full_name, &named.default_branch);
        match request.header("x-gitea-event") {
            "pull_request" => {
                let event: PullEvent = request.json()?;
                let repository = repository(&event.repository)?;
                Ok(vec![Webhook::pull_request(repository, event.number)])
            }
            "push" => {
                let event: PushEvent = request.json()?;
                Ok(Vec::from_iter(Webhook::push(
                    repository(&event.repository)?,
                    &event.r#ref,
                    event.after,
                    HostKind::Gitea.account(&event.sender.login),
                    None,
                )))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn api_url(&self, origin: &str) -> String {
        format!("{origin}/api/v1")
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("/repos/{repository}")
    }

    /// Gitea sets none, but a proxy in front of it often takes no more than a megabyte, escapes included.
    fn comment_limit(&self) -> usize {
        500_000
    }

    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>> {
        let pull: Pull = api.get(&format!("/pulls/{number}")).await?;
        Ok(Some(PullRequest {
            number,
            open: pull.state == "open",
            fork: pull.head.repo_id != pull.base.repo_id,
            author: pull.user.map(|user| user.login).unwrap_or_default(),
            base: pull.base.r#ref,
            head: pull.head.sha,
        }))
    }

    async fn changed_files(
        &self,
        api: &Api,
        request: &PullRequest,
    ) -> Result<Option<BTreeSet<String>>> {
        let number = request.number;
        // The list is of this reference, which follows the branch a moment after a push.
        let listed: Vec<Reference> = api.get(&format!("/git/refs/pull/{number}/head")).await?;
        if !listed.iter().any(|one| one.object.sha == request.head) {
            return Ok(None);
        }
        let files = api
            .list::<File>(&format!("/pulls/{number}/files?limit=50"))
            .await?;
        let paths = files
            .items
            .into_iter()
            .flat_map(|file| [Some(file.filename), file.previous_filename]);
        Ok(files.is_whole.then(|| paths.flatten().collect()))
    }

    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>> {
        let pull = if_found(api.get::<Pull>(&format!("/commits/{commit}/pull")).await)?;
        Ok(pull.map(|pull| pull.number))
    }

    /// While someone asks for changes, no approval counts.
    async fn approvers(&self, api: &Api, request: &PullRequest) -> Result<Vec<String>> {
        let path = format!("/pulls/{}/reviews?limit=50", request.number);
        let mut reviews = api.list::<Review>(&path).await?;
        reviews
            .items
            .retain(|review| review.official && !review.dismissed);
        let asks_for_changes = |review: &Review| review.state == "REQUEST_CHANGES";
        if !reviews.is_whole || reviews.items.iter().any(asks_for_changes) {
            return Ok(Vec::new());
        }
        // Gitea's own `stale` stays false through a rebase, so the commit is compared.
        let approvals = reviews
            .items
            .into_iter()
            .filter(|review| review.state == "APPROVED" && review.commit_id == request.head);
        Ok(approvals
            .filter_map(|review| Some(review.user?.login))
            .collect())
    }

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>> {
        GitHub.comments(api, number).await
    }

    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64> {
        GitHub.add_comment(api, number, text).await
    }

    async fn edit_comment(&self, api: &Api, number: u64, id: u64, text: &str) -> Result<()> {
        GitHub.edit_comment(api, number, id, text).await
    }

    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool> {
        GitHub.post_status(api, status).await
    }
}
