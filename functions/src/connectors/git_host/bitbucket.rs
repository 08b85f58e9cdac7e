//! Bitbucket Cloud. A user goes by their account id, since nicknames are not unique.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_base::{Digest, Failure, Secret};
use plangate_pipeline::git_host::HostKind;
use reqwest::Method;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;

use super::{
    api::{Api, Listing, MOST_ITEMS},
    host::{Comment, CommitState, CommitStatus, Host, PullRequest},
    webhook::{Webhook, WebhookRequest},
};
use crate::services::errors::refusal;

const LONGEST_STATUS_KEY: usize = 40;

pub struct Bitbucket;

#[derive(Deserialize)]
struct PullEvent {
    pullrequest: Numbered,
    repository: Repository,
}

#[derive(Deserialize)]
struct PushEvent {
    actor: Account,
    push: Changes,
    repository: Repository,
}

#[derive(Deserialize)]
struct Changes {
    changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    /// A branch that was deleted has none.
    new: Option<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    r#type: String,
    name: String,
    target: Commit,
}

#[derive(Deserialize)]
struct Numbered {
    id: u64,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    /// Only the repository's own resource has it.
    mainbranch: Option<Branch>,
}

#[derive(Deserialize)]
struct Branch {
    name: String,
}

#[derive(Deserialize)]
struct Commit {
    /// In a pull request it has only 12 digits.
    hash: String,
}

#[derive(Deserialize)]
struct Account {
    /// A workspace's own key has none.
    account_id: Option<String>,
}

#[derive(Deserialize)]
struct Pull {
    state: String,
    author: Option<Account>,
    source: Side,
    destination: Side,
    #[serde(default)]
    participants: Vec<Participant>,
}

#[derive(Deserialize)]
struct Side {
    branch: Branch,
    commit: Option<Commit>,
    /// A fork that has been deleted has none.
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Participant {
    user: Account,
    state: Option<String>,
}

#[derive(Deserialize)]
struct Merge {
    id: u64,
    merge_commit: Option<Commit>,
}

#[derive(Deserialize)]
struct DiffStat {
    old: Option<File>,
    new: Option<File>,
}

#[derive(Deserialize)]
struct File {
    path: String,
}

#[derive(Deserialize)]
struct Activity {
    update: Option<Update>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Update {
    date: Timestamp,
    source: UpdatedSource,
}

#[derive(Deserialize)]
struct UpdatedSource {
    commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Approval {
    date: Timestamp,
    user: Account,
}

#[derive(Deserialize)]
struct Permission {
    user: Account,
    permission: String,
}

#[derive(Deserialize)]
struct PullComment {
    id: u64,
    content: Content,
}

#[derive(Deserialize)]
struct Content {
    raw: Option<String>,
}

#[derive(Deserialize)]
struct Page<T> {
    values: Vec<T>,
    next: Option<String>,
}

impl Commit {
    fn is(&self, whole: &str) -> bool {
        whole.starts_with(&self.hash)
    }
}

impl Side {
    fn repository(&self) -> Option<&String> {
        self.repository.as_ref().map(|named| &named.full_name)
    }

    fn short_commit(&self) -> &str {
        self.commit.as_ref().map_or("", |commit| &commit.hash)
    }
}

/// Follows each page's link to the next.
async fn list<T: DeserializeOwned>(api: &Api, url: String) -> Result<Listing<T>> {
    let mut items = Vec::new();
    let mut next = Some(url);
    while let Some(url) = next.take_if(|_| items.len() < MOST_ITEMS) {
        let page: Page<T> = api.get_url(&url).await?;
        items.extend(page.values);
        next = page.next;
    }
    Ok(Listing {
        items,
        is_whole: next.is_none(),
    })
}

async fn pull(api: &Api, number: u64) -> Result<Pull> {
    api.get(&format!("/pullrequests/{number}")).await
}

/// Since when the pull request has been at `head` without a break. An edit of its title is an update too.
fn at_head_since(activity: &[Activity], head: &str) -> Option<Timestamp> {
    let mut updates: Vec<&Update> = activity.iter().flat_map(|one| &one.update).collect();
    updates.sort_by_key(|update| update.date);
    let is_at_head = |update: &&Update| update.source.commit.iter().any(|commit| commit.is(head));
    let latest = updates.into_iter().rev().take_while(is_at_head);
    latest.map(|update| update.date).min()
}

/// The account ids of those who can write to the repository. Only a token that administers it may ask.
async fn writers(api: &Api) -> Result<BTreeSet<String>> {
    let (workspace, name) = api.repository.split_once('/').unwrap_or_default();
    let url = format!(
        "{}/workspaces/{workspace}/permissions/repositories/{name}?pagelen=100",
        api.root
    );
    let permissions = match refusal(list::<Permission>(api, url).await)? {
        Ok(listing) => listing.items,
        Err(failure) => {
            tracing::warn!(
                "no review counts, since the token may not list who can write: {failure}"
            );
            Vec::new()
        }
    };
    Ok(permissions
        .into_iter()
        .filter(|one| ["write", "admin"].contains(&one.permission.as_str()))
        .filter_map(|one| one.user.account_id)
        .collect())
}

/// A later status of the same key takes an earlier one's place.
pub(super) fn status_key(name: &str) -> String {
    if name.len() <= LONGEST_STATUS_KEY {
        return name.to_owned();
    }
    Digest::of(name).hex()[..LONGEST_STATUS_KEY].to_owned()
}

#[async_trait]
impl Host for Bitbucket {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool {
        request.has_hmac_in("x-hub-signature", secret)
    }

    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Result<Vec<Webhook>, Failure> {
        match request.header("x-event-key") {
            "pullrequest:created" | "pullrequest:updated" => {
                let event: PullEvent = request.json()?;
                let repository = request.repository(&event.repository.full_name, "")?;
                Ok(vec![Webhook::pull_request(
                    repository,
                    event.pullrequest.id,
                )])
            }
            "repo:push" => {
                let event: PushEvent = request.json()?;
                let repository = request.repository(&event.repository.full_name, "")?;
                let by = HostKind::Bitbucket.account(&event.actor.account_id.unwrap_or_default());
                let references = event.push.changes.into_iter().flat_map(|change| change.new);
                let pushes = references
                    .filter(|reference| reference.r#type == "branch")
                    .filter_map(|branch| {
                        let name = format!("refs/heads/{}", branch.name);
                        Webhook::push(
                            repository.clone(),
                            &name,
                            branch.target.hash,
                            by.clone(),
                            None,
                        )
                    });
                Ok(pushes.collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn api_url(&self, origin: &str) -> String {
        match origin {
            "https://bitbucket.org" | "https://www.bitbucket.org" => {
                "https://api.bitbucket.org/2.0".to_owned()
            }
            // Another site's token must not go there.
            _ => format!("{origin}/2.0"),
        }
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("/repositories/{repository}")
    }

    fn comment_limit(&self) -> usize {
        32_768
    }

    /// Bitbucket shows HTML as text, but not a link's definition.
    fn hidden_line(&self, text: &str) -> String {
        format!("[//]: # ({text})")
    }

    async fn default_branch(&self, api: &Api) -> Result<Option<String>> {
        let repository: Repository = api.get("").await?;
        Ok(repository.mainbranch.map(|branch| branch.name))
    }

    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>> {
        let pull = pull(api, number).await?;
        // Unlike the other hosts, Bitbucket keeps a fork's commits out of the repository.
        if pull.source.repository() != pull.destination.repository() {
            return Ok(None);
        }
        let head: Commit = api
            .get(&format!("/commit/{}", pull.source.short_commit()))
            .await?;
        Ok(Some(PullRequest {
            number,
            open: pull.state == "OPEN",
            fork: false,
            author: pull
                .author
                .and_then(|author| author.account_id)
                .unwrap_or_default(),
            base: pull.destination.branch.name,
            head: head.hash,
        }))
    }

    async fn changed_files(
        &self,
        api: &Api,
        request: &PullRequest,
    ) -> Result<Option<BTreeSet<String>>> {
        // The pull request's own `diffstat` only redirects here. `topic` compares with the merge base.
        let base = pull(api, request.number).await?.destination;
        let url = format!(
            "{}/diffstat/{}..{}?topic=true",
            api.url,
            request.head,
            base.short_commit()
        );
        let stats = list::<DiffStat>(api, url).await?;
        let files = stats
            .items
            .into_iter()
            .flat_map(|stat| [stat.old, stat.new]);
        let paths = files.flatten().map(|file| file.path);
        Ok(stats.is_whole.then(|| paths.collect()))
    }

    /// The list of a commit's pull requests needs an app to be installed, so the latest merges are searched.
    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>> {
        let merges: Page<Merge> = api
            .get("/pullrequests?state=MERGED&sort=-updated_on&pagelen=50")
            .await?;
        let made_it = |merge: &&Merge| merge.merge_commit.iter().any(|made| made.is(commit));
        Ok(merges.values.iter().find(made_it).map(|merge| merge.id))
    }

    /// An approval names no commit, so it counts only if it was given after the last push. While someone asks for
    /// changes, none counts.
    async fn approvers(&self, api: &Api, request: &PullRequest) -> Result<Vec<String>> {
        let number = request.number;
        let url = format!("{}/pullrequests/{number}/activity?pagelen=50", api.url);
        let activity = list::<Activity>(api, url).await?;
        let last_push = at_head_since(&activity.items, &request.head);
        let Some(last_push) = last_push.filter(|_| activity.is_whole) else {
            return Ok(Vec::new());
        };
        let approved_since: BTreeSet<String> = activity
            .items
            .into_iter()
            .filter_map(|one| one.approval)
            .filter(|approval| approval.date > last_push)
            .filter_map(|approval| approval.user.account_id)
            .collect();
        let writers = writers(api).await?;
        let mut names = Vec::new();
        for Participant { user, state } in pull(api, number).await?.participants {
            let Some(id) = user.account_id.filter(|id| writers.contains(id)) else {
                continue;
            };
            match state.as_deref() {
                Some("changes_requested") => return Ok(Vec::new()),
                Some("approved") if approved_since.contains(&id) => names.push(id),
                _ => {}
            }
        }
        Ok(names)
    }

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>> {
        let url = format!("{}/pullrequests/{number}/comments?pagelen=100", api.url);
        let comments = list::<PullComment>(api, url).await?.items.into_iter();
        Ok(comments
            .map(|comment| Comment {
                id: comment.id,
                text: comment.content.raw.unwrap_or_default(),
            })
            .collect())
    }

    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64> {
        let path = format!("/pullrequests/{number}/comments");
        let body = json!({"content": {"raw": text}});
        let added: Numbered = api.write(Method::POST, &path, &body).await?;
        Ok(added.id)
    }

    async fn edit_comment(&self, api: &Api, number: u64, id: u64, text: &str) -> Result<()> {
        let path = format!("/pullrequests/{number}/comments/{id}");
        let body = json!({"content": {"raw": text}});
        api.write::<IgnoredAny>(Method::PUT, &path, &body).await?;
        Ok(())
    }

    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool> {
        let state = match status.state {
            CommitState::Pending => "INPROGRESS",
            CommitState::Success => "SUCCESSFUL",
            CommitState::Failure => "FAILED",
        };
        // A status must link somewhere.
        let commit_page = format!(
            "https://bitbucket.org/{}/commits/{}",
            api.repository, status.commit
        );
        let mut body = json!({
            "key": status_key(status.name),
            "name": status.name,
            "state": state,
            "description": status.short_description(),
            "url": status.url.as_ref().unwrap_or(&commit_page),
        });
        // The branch is what ties a status to a pull request.
        if let Some(number) = status.pull_request {
            body["refname"] = pull(api, number).await?.source.branch.name.into();
        }
        let path = format!("/commit/{}/statuses/build", status.commit);
        api.write::<IgnoredAny>(Method::POST, &path, &body).await?;
        Ok(true)
    }
}
