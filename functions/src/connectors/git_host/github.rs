//! GitHub, and GitHub Enterprise.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_base::{Failure, Secret};
use plangate_pipeline::git_host::HostKind;
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    api::Api,
    host::{Comment, CommitState, CommitStatus, Host, PullRequest},
    webhook::{Webhook, WebhookRequest},
};
use crate::services::errors::refusal;

pub struct GitHub;

#[derive(Deserialize)]
struct PullEvent {
    number: u64,
    repository: Repository,
}

#[derive(Deserialize)]
struct PushEvent {
    r#ref: String,
    after: String,
    forced: Option<bool>,
    #[serde(default)]
    commits: Vec<PushedCommit>,
    sender: User,
    repository: Repository,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PushedCommit {
    added: Vec<String>,
    modified: Vec<String>,
    removed: Vec<String>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    #[serde(default)]
    default_branch: String,
}

#[derive(Deserialize)]
struct Pull {
    state: String,
    user: Option<User>,
    base: Side,
    head: Side,
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    sha: String,
    /// A fork that has been deleted has none.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
}

#[derive(Deserialize)]
struct Merge {
    number: u64,
    merge_commit_sha: Option<String>,
    merged_at: Option<String>,
}

#[derive(Deserialize)]
struct Review {
    state: String,
    /// An account that has been deleted has none.
    user: Option<User>,
    commit_id: Option<String>,
    submitted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct IssueEvent {
    event: String,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct Collaborator {
    permission: String,
}

#[derive(Deserialize)]
struct IssueComment {
    id: u64,
    body: Option<String>,
}

impl PushEvent {
    /// A long list of commits is cut short, and that of a forced push leaves out what was dropped.
    fn paths(&self) -> Option<BTreeSet<String>> {
        if !(1..20).contains(&self.commits.len()) || self.forced != Some(false) {
            return None;
        }
        let lists = self
            .commits
            .iter()
            .flat_map(|commit| [&commit.added, &commit.modified, &commit.removed]);
        let paths: BTreeSet<String> = lists.flatten().cloned().collect();
        let size: usize = paths.iter().map(String::len).sum();
        (size < 100_000).then_some(paths)
    }
}

impl Side {
    fn repository(&self) -> Option<&String> {
        self.repo.as_ref().map(|repo| &repo.full_name)
    }
}

async fn can_write(api: &Api, user: &str) -> Result<bool> {
    let path = format!("/collaborators/{user}/permission");
    let collaborator = refusal(api.get::<Collaborator>(&path).await)?;
    Ok(collaborator.is_ok_and(|found| ["write", "admin"].contains(&found.permission.as_str())))
}

#[async_trait]
impl Host for GitHub {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool {
        request.has_hmac_in("x-hub-signature-256", secret)
    }

    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Result<Vec<Webhook>, Failure> {
        let repository =
            |named: &Repository| request.repository(&named.full_name, &named.default_branch);
        match request.header("x-github-event") {
            "pull_request" => {
                let event: PullEvent = request.json()?;
                let repository = repository(&event.repository)?;
                Ok(vec![Webhook::pull_request(repository, event.number)])
            }
            "push" => {
                let event: PushEvent = request.json()?;
                let paths = event.paths();
                Ok(Vec::from_iter(Webhook::push(
                    repository(&event.repository)?,
                    &event.r#ref,
                    event.after,
                    HostKind::GitHub.account(&event.sender.login),
                    paths,
                )))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn api_url(&self, origin: &str) -> String {
        match origin.strip_prefix("https://") {
            Some("github.com" | "www.github.com") => "https://api.github.com".to_owned(),
            Some(site) if site.ends_with(".ghe.com") => format!("https://api.{site}"),
            _ => format!("{origin}/api/v3"),
        }
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("/repos/{repository}")
    }

    fn comment_limit(&self) -> usize {
        65_536
    }

    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>> {
        let pull: Pull = api.get(&format!("/pulls/{number}")).await?;
        Ok(Some(PullRequest {
            number,
            open: pull.state == "open",
            fork: pull.head.repository() != pull.base.repository(),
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
        let path = format!("/pulls/{}/files?per_page=100", request.number);
        let files = api.list::<File>(&path).await?;
        let paths = files
            .items
            .into_iter()
            .flat_map(|file| [Some(file.filename), file.previous_filename]);
        Ok(files.is_whole.then(|| paths.flatten().collect()))
    }

    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>> {
        let path = format!("/commits/{commit}/pulls?per_page=100");
        let merges = api.list::<Merge>(&path).await?;
        let made_it = |merge: &&Merge| {
            merge.merge_commit_sha.as_deref() == Some(commit) && merge.merged_at.is_some()
        };
        Ok(merges.items.iter().find(made_it).map(|merge| merge.number))
    }

    /// Each person's last verdict stands. While one of them asks for changes, no approval counts.
    async fn approvers(&self, api: &Api, request: &PullRequest) -> Result<Vec<String>> {
        let number = request.number;
        let reviews = api
            .list::<Review>(&format!("/pulls/{number}/reviews?per_page=100"))
            .await?;
        let events = api
            .list::<IssueEvent>(&format!("/issues/{number}/events?per_page=100"))
            .await?;
        if !reviews.is_whole || !events.is_whole {
            return Ok(Vec::new());
        }
        // A review's commit can move to the new head when the branch is rebased, so its time counts too.
        let last_rewrite = events
            .items
            .iter()
            .filter(|event| event.event == "head_ref_force_pushed")
            .map(|event| event.created_at)
            .max();
        let mut last_verdicts = BTreeMap::new();
        for review in &reviews.items {
            if let Some(user) = &review.user
                && !["COMMENTED", "PENDING"].contains(&review.state.as_str())
            {
                last_verdicts.insert(&user.login, review);
            }
        }
        let mut names = Vec::new();
        for (name, review) in last_verdicts {
            if !can_write(api, name).await? {
                continue;
            }
            let is_of_head = review.commit_id.as_ref() == Some(&request.head)
                && review.submitted_at > last_rewrite;
            match review.state.as_str() {
                "CHANGES_REQUESTED" => return Ok(Vec::new()),
                "APPROVED" if is_of_head => names.push(name.clone()),
                _ => {}
            }
        }
        Ok(names)
    }

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>> {
        let path = format!("/issues/{number}/comments?per_page=100");
        let comments = api.list::<IssueComment>(&path).await?.items.into_iter();
        Ok(comments
            .map(|comment| Comment {
                id: comment.id,
                text: comment.body.unwrap_or_default(),
            })
            .collect())
    }

    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64> {
        let path = format!("/issues/{number}/comments");
        let added: IssueComment = api
            .write(Method::POST, &path, &json!({"body": text}))
            .await?;
        Ok(added.id)
    }

    async fn edit_comment(&self, api: &Api, _number: u64, id: u64, text: &str) -> Result<()> {
        let path = format!("/issues/comments/{id}");
        api.write::<IgnoredAny>(Method::PATCH, &path, &json!({"body": text}))
            .await?;
        Ok(())
    }

    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool> {
        let state = match status.state {
            CommitState::Pending => "pending",
            CommitState::Success => "success",
            CommitState::Failure => "failure",
        };
        let body = json!({
            "state": state,
            "context": status.name,
            "description": status.short_description(),
            "target_url": status.url,
        });
        api.write::<IgnoredAny>(Method::POST, &format!("/statuses/{}", status.commit), &body)
            .await?;
        Ok(true)
    }
}
