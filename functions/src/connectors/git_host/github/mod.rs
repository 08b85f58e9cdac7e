//! GitHub, and GitHub Enterprise.

pub(super) mod events;
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use async_trait::async_trait;
use plangate_api::review::comment::CommitState;
use plangate_base::{Code, Failure, Secret};
use plangate_pipeline::git_host::{self, HostKind};
use plangate_run::records::outbox::MessageKind;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use self::objects::{
    Branch, CheckRun, CheckRuns, Collaborator, File, IssueComment, IssueEvent, ListedPull, Merge,
    Pull, Review,
};
use super::{
    api::{Api, escaped},
    host::{
        Approval, BranchHead, Comment, CommitStatus, Host, ListedPullRequest, Objection,
        Protections, PullRequest, first_objection,
    },
    webhook::WebhookRequest,
};
use crate::{access::github_app, control::errors::refusal};

pub struct GitHub;

/// `path` ends in a query, which sets the size of its pages.
pub(super) async fn files_at(api: &Api, path: &str) -> Result<Option<BTreeSet<String>>> {
    let files = match refusal(api.list::<File>(path).await)? {
        // GitHub answers 422 when a diff takes it too long.
        Err(failure) if failure.code == Code::InvalidRequest => return Ok(None),
        files => files?,
    };
    let paths = files
        .items
        .into_iter()
        .flat_map(|file| [Some(file.filename), file.previous_filename]);
    Ok(files.is_whole.then(|| paths.flatten().collect()))
}

/// A check run that has ended cannot begin again, so a new one takes its place.
async fn post_check_run(api: &Api, app: u64, status: &CommitStatus<'_>) -> Result<()> {
    let mut body = json!({
        "name": status.name,
        "status": if status.state == CommitState::Pending { "in_progress" } else { "completed" },
        "output": {"title": status.short_description(), "summary": "The pull request's comment has the plans."},
    });
    match status.state {
        CommitState::Pending => {}
        CommitState::Success => body["conclusion"] = "success".into(),
        CommitState::Failure => body["conclusion"] = "failure".into(),
    }
    if let Some(url) = &status.url {
        body["details_url"] = url.as_str().into();
    }
    let path = format!(
        "/commits/{}/check-runs?app_id={app}&check_name={}",
        status.commit, status.name
    );
    let CheckRuns { check_runs } = api.get(&path).await?;
    match check_runs.iter().find(|run| run.status != "completed") {
        Some(CheckRun { id, .. }) => {
            api.write::<IgnoredAny>(Method::PATCH, &format!("/check-runs/{id}"), &body)
                .await?
        }
        None => {
            body["head_sha"] = status.commit.into();
            api.write(Method::POST, "/check-runs", &body).await?
        }
    };
    Ok(())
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

    fn event_header(&self) -> &'static str {
        "x-github-event"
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
        let event = request.header(self.event_header());
        events::read_event(HostKind::GitHub, event, request, repository).map(Vec::from_iter)
    }

    fn api_url(&self, origin: &str) -> String {
        github_app::api_url(origin)
    }

    fn probe_path(&self, _owner: &str) -> String {
        "/meta".to_owned()
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("/repos/{repository}")
    }

    fn comment_limit(&self) -> usize {
        65_536
    }

    async fn head(&self, api: &Api, branch: &str) -> Result<BranchHead> {
        let Branch { commit } = api.get(&format!("/branches/{}", escaped(branch))).await?;
        Ok(BranchHead {
            commit: commit.sha,
            author: commit.author.and_then(|author| author.login),
        })
    }

    async fn open_pull_requests(&self, api: &Api) -> Result<Vec<ListedPullRequest>> {
        let pulls = api
            .list::<ListedPull>("/pulls?state=open&per_page=100")
            .await?;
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
        files_at(
            api,
            &format!("/pulls/{}/files?per_page=100", request.number),
        )
        .await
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
    async fn approvals(&self, api: &Api, request: &PullRequest) -> Result<Vec<Approval>> {
        let number = request.number;
        let reviews = api
            .list::<Review>(&format!("/pulls/{number}/reviews?per_page=100"))
            .await?;
        let events = api
            .list::<IssueEvent>(&format!("/issues/{number}/events?per_page=100"))
            .await?;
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
        let mut writers = BTreeSet::new();
        for name in last_verdicts.keys().copied().collect::<Vec<_>>() {
            writers.extend(can_write(api, name).await?.then_some(name));
        }
        let is_blocked = writers
            .iter()
            .any(|name| last_verdicts[name].state == "CHANGES_REQUESTED");
        last_verdicts.retain(|_, review| review.state == "APPROVED");
        let approvals = last_verdicts.into_iter().map(|(name, review)| {
            let is_of_head = review.commit_id.as_ref() == Some(&request.head)
                && review.submitted_at > last_rewrite;
            Approval {
                user: name.clone(),
                at: review.submitted_at,
                objection: first_objection([
                    (!writers.contains(name), Objection::CannotWrite),
                    (!reviews.is_whole || !events.is_whole, Objection::Undated),
                    (!is_of_head, Objection::EarlierCommit),
                    (is_blocked, Objection::ChangesRequested),
                ]),
            }
        });
        Ok(approvals.collect())
    }

    /// `unstable` is a check that has not passed, and is not required.
    async fn protections(
        &self,
        api: &Api,
        request: &PullRequest,
        _approvals: usize,
    ) -> Result<Protections> {
        let pull: Pull = api.get(&format!("/pulls/{}", request.number)).await?;
        Ok(match pull.mergeable_state.as_deref() {
            _ if pull.head.sha != request.head => Protections::Undecided,
            Some("clean" | "unstable" | "has_hooks") => Protections::Passed,
            Some("unknown") | None => Protections::Undecided,
            Some("blocked") => Protections::Unmet(
                "GitHub says that its merge is `blocked`: a required review or check is missing, \
                 or the branch restricts who may push and the connector's token is not among them"
                    .to_owned(),
            ),
            Some(state) => Protections::Unmet(format!("GitHub says that its merge is `{state}`")),
        })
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
        if let Some(app) = api.app {
            return post_check_run(api, app, status).await.map(|()| true);
        }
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
