//! Gitea. Its webhooks, comments and statuses are GitHub's; its reviews and its paging are not.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_base::{Failure, Secret, pattern::fits};
use plangate_pipeline::git_host::{HostKind, Repository};
use plangate_run::records::outbox::MessageKind;
use serde::Deserialize;

use super::{
    api::{Api, escaped},
    github::{GitHub, events::read_event, files_at},
    host::{
        Approval, BranchHead, Comment, CommitStatus, Host, ListedPullRequest, Objection,
        Protections, PullRequest, first_objection, is_apply_status,
    },
    webhook::WebhookRequest,
};
use crate::control::http::if_found;

pub struct Gitea;

#[derive(Deserialize)]
struct Commit {
    id: String,
    author: Option<Author>,
}

#[derive(Deserialize)]
struct Author {
    /// It is empty if no account has the commit's address.
    username: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
    merged: bool,
    #[serde(default)]
    draft: bool,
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
struct Review {
    state: String,
    /// A request for a team's review has none.
    user: Option<User>,
    commit_id: String,
    /// Set on the last verdict of each person who can write, or whom the branch's protection lets approve.
    official: bool,
    dismissed: bool,
    submitted_at: Option<Timestamp>,
}

/// What anyone who can read may see of a branch and its protection.
#[derive(Deserialize)]
struct Branch {
    commit: Commit,
    required_approvals: usize,
    enable_status_check: bool,
    /// Patterns. With none, every status must pass.
    status_check_contexts: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    status: String,
}

/// The first of the `required` patterns that no status fits, or whose statuses have not all passed.
fn unmet_check(mut statuses: Vec<Status>, required: Vec<String>) -> Option<String> {
    statuses.retain(|status| !is_apply_status(&status.context));
    statuses.sort_by_key(|status| status.id);
    let latest: BTreeMap<String, String> = statuses
        .into_iter()
        .map(|one| (one.context, one.status))
        .collect();
    let required = if required.is_empty() {
        vec!["*".to_owned()]
    } else {
        required
    };
    required.into_iter().find(|pattern| {
        let mut fitting = latest
            .iter()
            .filter(|(context, _)| fits(pattern, context))
            .peekable();
        fitting.peek().is_none()
            || fitting.any(|(_, status)| !["success", "skipped"].contains(&status.as_str()))
    })
}

#[async_trait]
impl Host for Gitea {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool {
        request.has_hmac_in("x-hub-signature-256", secret)
    }

    fn event_header(&self) -> &'static str {
        "x-gitea-event"
    }

    fn repository_in(&self, request: &WebhookRequest<'_>) -> Result<Option<Repository>, Failure> {
        GitHub.repository_in(request)
    }

    fn read_webhook(
        &self,
        request: &WebhookRequest<'_>,
        repository: Repository,
    ) -> Result<Vec<MessageKind>, Failure> {
        let event = request.header(self.event_header());
        read_event(HostKind::Gitea, event, request, repository).map(Vec::from_iter)
    }

    fn probe_path(&self, _owner: &str) -> String {
        "/version".to_owned()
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

    async fn head(&self, api: &Api, branch: &str) -> Result<BranchHead> {
        let Branch { commit, .. } = api.get(&format!("/branches/{}", escaped(branch))).await?;
        Ok(BranchHead {
            commit: commit.id,
            author: commit.author.map(|author| author.username),
        })
    }

    async fn open_pull_requests(&self, api: &Api) -> Result<Vec<ListedPullRequest>> {
        let pulls = api.list::<Pull>("/pulls?state=open&limit=50").await?;
        let listed = pulls.items.into_iter().map(|pull| ListedPullRequest {
            number: pull.number,
            draft: pull.draft,
            base: pull.base.r#ref,
            head: pull.head.sha,
        });
        Ok(listed.collect())
    }

    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>> {
        let pull: Pull = api.get(&format!("/pulls/{number}")).await?;
        Ok(Some(PullRequest {
            number,
            open: pull.state == "open",
            merged: pull.merged,
            draft: pull.draft,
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
        files_at(api, &format!("/pulls/{number}/files?limit=50")).await
    }

    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>> {
        let pull = if_found(api.get::<Pull>(&format!("/commits/{commit}/pull")).await)?;
        Ok(pull.map(|pull| pull.number))
    }

    /// While someone asks for changes, no approval counts.
    async fn approvals(&self, api: &Api, request: &PullRequest) -> Result<Vec<Approval>> {
        let path = format!("/pulls/{}/reviews?limit=50", request.number);
        let reviews = api.list::<Review>(&path).await?;
        let is_blocked = reviews.items.iter().any(|review| {
            review.state == "REQUEST_CHANGES" && review.official && !review.dismissed
        });
        let mut last_verdicts = BTreeMap::new();
        for review in &reviews.items {
            if let Some(user) = &review.user
                && ["APPROVED", "REQUEST_CHANGES"].contains(&review.state.as_str())
            {
                last_verdicts.insert(&user.login, review);
            }
        }
        last_verdicts.retain(|_, review| review.state == "APPROVED");
        let approvals = last_verdicts.into_iter().map(|(name, review)| Approval {
            user: name.clone(),
            at: review.submitted_at,
            objection: first_objection([
                (review.dismissed, Objection::Dismissed),
                (!review.official, Objection::CannotWrite),
                (!reviews.is_whole, Objection::Undated),
                // Gitea's own `stale` stays false through a rebase, so the commit is compared.
                (review.commit_id != request.head, Objection::EarlierCommit),
                (is_blocked, Objection::ChangesRequested),
            ]),
        });
        Ok(approvals.collect())
    }

    /// A pull request's `mergeable` is only about conflicts, so the branch's rules are checked here.
    async fn protections(
        &self,
        api: &Api,
        request: &PullRequest,
        approvals: usize,
    ) -> Result<Protections> {
        let branch: Branch = api
            .get(&format!("/branches/{}", escaped(&request.base)))
            .await?;
        if approvals < branch.required_approvals {
            let needed = branch.required_approvals;
            return Ok(Protections::Unmet(format!(
                "its branch needs {needed} approvals, and {approvals} count"
            )));
        }
        if !branch.enable_status_check {
            return Ok(Protections::Passed);
        }
        let statuses = api
            .list(&format!("/commits/{}/statuses?limit=50", request.head))
            .await?;
        let unmet = unmet_check(
            statuses.items,
            branch.status_check_contexts.unwrap_or_default(),
        );
        Ok(match unmet {
            Some(check) => {
                Protections::Unmet(format!("the required check `{check}` has not passed"))
            }
            None if statuses.is_whole => Protections::Passed,
            None => Protections::Unmet("its commit has too many statuses to read".to_owned()),
        })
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
