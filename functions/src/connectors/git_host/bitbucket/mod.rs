//! Bitbucket Cloud. A user goes by their account id, since nicknames are not unique.

mod events;
mod objects;

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_api::review::comment::CommitState;
use plangate_base::{Digest, Failure, Secret, pattern::fits};
use plangate_pipeline::git_host;
use plangate_run::records::outbox::MessageKind;
use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use self::objects::{
    Activity, Build, Commit, DiffStat, Head, Merge, Numbered, Page, Permission, Pull, PullComment,
    Repository, Restriction, Update,
};
use super::{
    api::{Api, Listing, MOST_ITEMS, escaped},
    host::{
        self, BranchHead, Comment, CommitStatus, Found, Host, ListedPullRequest, Objection,
        Protections, PullRequest, first_objection, is_apply_status,
    },
    webhook::WebhookRequest,
};
use crate::control::errors::refusal;

const LONGEST_STATUS_KEY: usize = 40;

pub struct Bitbucket;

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
async fn writers(api: &Api) -> Result<Option<BTreeSet<String>>> {
    let (workspace, name) = api.repository.split_once('/').unwrap_or_default();
    let url = format!(
        "{}/workspaces/{workspace}/permissions/repositories/{name}?pagelen=100",
        api.root
    );
    let listing = refusal(list::<Permission>(api, url).await)?.ok();
    Ok(listing.map(|listing| {
        let writers = listing
            .items
            .into_iter()
            .filter(|one| ["write", "admin"].contains(&one.permission.as_str()));
        writers.filter_map(|one| one.user.account_id).collect()
    }))
}

impl Restriction {
    /// Whether a pull request meets it. One that cannot be checked here is not met.
    fn is_met(&self, pull: &Pull, approvals: usize, builds: &[Build]) -> bool {
        let least = self.value.unwrap_or(1);
        match self.kind.as_str() {
            "require_approvals_to_merge" => approvals >= least,
            "require_passing_builds_to_merge" => {
                builds.len() >= least && builds.iter().all(|build| build.state == "SUCCESSFUL")
            }
            "require_tasks_to_be_completed" => pull.task_count == 0,
            // No approval counts while changes are asked for, and only a head that contains its base is applied.
            "require_no_changes_requested" | "require_commits_behind" => true,
            other => !other.starts_with("require_"),
        }
    }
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

    fn event_header(&self) -> &'static str {
        "x-event-key"
    }

    fn repository_in(
        &self,
        request: &WebhookRequest<'_>,
    ) -> Result<Option<git_host::Repository>, Failure> {
        events::repository_in(request)
    }

    fn read_webhook(
        &self,
        request: &WebhookRequest<'_>,
        repository: git_host::Repository,
    ) -> Result<Vec<MessageKind>, Failure> {
        events::read_event(request.header(self.event_header()), request, repository)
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

    fn can_fold(&self) -> bool {
        false
    }

    fn probe_path(&self, owner: &str) -> String {
        format!("/repositories/{owner}?pagelen=1")
    }

    async fn repository(&self, api: &Api) -> Result<Found> {
        let repository: Repository = api.get("").await?;
        Ok(Found {
            id: repository.uuid,
            default_branch: repository.mainbranch.map(|branch| branch.name),
        })
    }

    async fn head(&self, api: &Api, branch: &str) -> Result<BranchHead> {
        let Head { target } = api
            .get(&format!("/refs/branches/{}", escaped(branch)))
            .await?;
        Ok(BranchHead {
            commit: target.hash,
            author: target.author.and_then(|author| author.user?.account_id),
        })
    }

    async fn open_pull_requests(&self, api: &Api) -> Result<Vec<ListedPullRequest>> {
        let url = format!("{}/pullrequests?state=OPEN&sort=-id&pagelen=50", api.url);
        let listed =
            list::<Pull>(api, url)
                .await?
                .items
                .into_iter()
                .map(|pull| ListedPullRequest {
                    number: pull.id,
                    draft: pull.draft,
                    head: pull.source.short_commit().to_owned(),
                    base: pull.destination.branch.name,
                });
        Ok(listed.collect())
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
            merged: pull.state == "MERGED",
            draft: pull.draft,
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
    async fn approvals(&self, api: &Api, request: &PullRequest) -> Result<Vec<host::Approval>> {
        let number = request.number;
        let url = format!("{}/pullrequests/{number}/activity?pagelen=50", api.url);
        let activity = list::<Activity>(api, url).await?;
        let last_push = at_head_since(&activity.items, &request.head).filter(|_| activity.is_whole);
        let writers = writers(api).await?;
        let can_write = |id: &String| writers.as_ref().is_some_and(|writers| writers.contains(id));
        let participants = pull(api, number).await?.participants;
        let with_verdict = |verdict: &'static str| {
            let fitting = participants
                .iter()
                .filter(move |one| one.state.as_deref() == Some(verdict));
            fitting.filter_map(|one| one.user.account_id.as_ref())
        };
        let is_blocked = with_verdict("changes_requested").any(can_write);
        let approvals = with_verdict("approved").map(|id| {
            let given = activity.items.iter().flat_map(|one| &one.approval);
            let own = given.filter(|approval| approval.user.account_id.as_ref() == Some(id));
            let at = own.map(|approval| approval.date).max();
            host::Approval {
                user: id.clone(),
                at,
                objection: first_objection([
                    (writers.is_none(), Objection::WritersUnknown),
                    (!can_write(id), Objection::CannotWrite),
                    (at.is_none() || last_push.is_none(), Objection::Undated),
                    (at <= last_push, Objection::EarlierCommit),
                    (is_blocked, Objection::ChangesRequested),
                ]),
            }
        });
        Ok(approvals.collect())
    }

    /// Bitbucket gives no verdict, so the merge checks are worked out here. One for a type of branch is taken to hold.
    async fn protections(
        &self,
        api: &Api,
        request: &PullRequest,
        approvals: usize,
    ) -> Result<Protections> {
        let restrictions =
            list::<Restriction>(api, format!("{}/branch-restrictions?pagelen=100", api.url))
                .await?;
        let mut builds = list::<Build>(
            api,
            format!("{}/commit/{}/statuses?pagelen=100", api.url, request.head),
        )
        .await?;
        builds
            .items
            .retain(|build| !build.name.as_deref().is_some_and(is_apply_status));
        let pull = pull(api, request.number).await?;
        let mut of_base = restrictions
            .items
            .iter()
            .filter(|one| one.branch_match_kind != "glob" || fits(&one.pattern, &request.base));
        Ok(
            match of_base.find(|one| !one.is_met(&pull, approvals, &builds.items)) {
                Some(unmet) => Protections::Unmet(format!(
                    "the merge check `{}` is not known to be met",
                    unmet.kind
                )),
                None => Protections::Passed,
            },
        )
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
