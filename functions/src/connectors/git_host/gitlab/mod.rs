//! GitLab.

mod events;
mod objects;

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use plangate_api::review::comment::CommitState;
use plangate_base::{Failure, Secret, signature};
use plangate_pipeline::git_host::Repository;
use plangate_run::records::outbox::MessageKind;
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use self::objects::{
    Approval, Approvals, Branch, Commit, Diff, Member, Merge, MergeRequest, Note, Pipeline,
    Project, User, Version,
};
use super::{
    api::{Api, escaped},
    host::{
        self, BranchHead, Comment, CommitStatus, Host, ListedPullRequest, Objection, Protections,
        PullRequest, first_objection, is_apply_status,
    },
    webhook::WebhookRequest,
};
use crate::control::{errors::refusal, http::if_found};

const DEVELOPER: u64 = 30;

pub struct GitLab;

async fn merge_request(api: &Api, number: u64) -> Result<MergeRequest> {
    api.get(&format!("/merge_requests/{number}")).await
}

async fn notes(api: &Api, number: u64) -> Result<Vec<Note>> {
    let path = format!("/merge_requests/{number}/notes?per_page=100");
    Ok(api.list(&path).await?.items)
}

/// When `user` last approved, by the note that GitLab leaves each time.
fn noted_approval(notes: &[Note], user: &User) -> Option<Timestamp> {
    let is_theirs = |note: &&Note| {
        note.system
            && note.body.as_deref() == Some("approved this merge request")
            && note.author.as_ref().map(|author| author.id) == Some(user.id)
    };
    let approvals = notes.iter().filter(is_theirs);
    approvals.map(|note| note.created_at).max()
}

/// The newest pipeline of the project's own CI for the status's commit.
async fn ci_pipeline(api: &Api, status: &CommitStatus<'_>) -> Result<Option<Pipeline>> {
    if let Some(number) = status.pull_request
        && let Some(pipeline) = merge_request(api, number).await?.head_pipeline
        && pipeline.r#ref == format!("refs/merge-requests/{number}/merge")
    {
        // A merged results pipeline runs on a merge that GitLab makes. It may be of an earlier commit.
        let merge: Commit = api
            .get(&format!("/repository/commits/{}", pipeline.sha))
            .await?;
        if merge.parent_ids.iter().any(|id| id == status.commit) {
            return Ok(Some(pipeline));
        }
    }
    let path = format!("/pipelines?sha={}&per_page=100", status.commit);
    // A project that has turned CI off refuses the list.
    let pipelines: Vec<Pipeline> = refusal(api.get(&path).await)?.unwrap_or_default();
    Ok(pipelines
        .into_iter()
        .filter(|pipeline| pipeline.source.as_deref() != Some("external"))
        .max_by_key(|pipeline| pipeline.id))
}

/// A failed status of ours fails the pipeline that it is in. Posts such as skipped, and returns whether there were any.
async fn withdraw_failed_applies(api: &Api, request: &MergeRequest) -> Result<bool> {
    #[derive(Deserialize)]
    struct Status {
        name: String,
        status: String,
    }
    let Some(pipeline) = &request.head_pipeline else {
        return Ok(false);
    };
    let path = format!("/repository/commits/{}/statuses?per_page=100", pipeline.sha);
    let mut failed = api.list::<Status>(&path).await?.items;
    failed.retain(|one| one.status == "failed" && is_apply_status(&one.name));
    for Status { name, .. } in &failed {
        let body = json!({
            "state": "skipped", "context": name, "description": "It failed, and has been asked for again",
            "pipeline_id": pipeline.id, "ref": pipeline.r#ref,
        });
        api.write::<IgnoredAny>(Method::POST, &format!("/statuses/{}", pipeline.sha), &body)
            .await?;
    }
    Ok(!failed.is_empty())
}

/// Whether the project has CI, and lets nothing be merged until a pipeline has succeeded.
async fn merges_wait_for_ci(api: &Api) -> Result<bool> {
    let project: Project = api.get("").await?;
    if project.only_allow_merge_if_pipeline_succeeds != Some(true) {
        return Ok(false);
    }
    let usual_file = "/repository/files/.gitlab-ci.yml?ref=HEAD";
    Ok(project.ci_config_path.is_some_and(|path| !path.is_empty())
        || project.auto_devops_enabled == Some(true)
        || if_found(api.get::<IgnoredAny>(usual_file).await)?.is_some())
}

#[async_trait]
impl Host for GitLab {
    fn is_signed(&self, request: &WebhookRequest<'_>, secret: &Secret) -> bool {
        let given = request.header("webhook-signature");
        if given.is_empty() {
            return signature::same(request.header("x-gitlab-token"), secret.expose());
        }
        let expected = signature::standard(
            secret,
            request.header("webhook-id"),
            request.header("webhook-timestamp"),
            request.body,
        );
        given.split(' ').any(|one| signature::same(one, &expected))
    }

    fn event_header(&self) -> &'static str {
        "x-gitlab-event"
    }

    fn repository_in(&self, request: &WebhookRequest<'_>) -> Result<Option<Repository>, Failure> {
        events::repository_in(request)
    }

    fn read_webhook(
        &self,
        request: &WebhookRequest<'_>,
        repository: Repository,
    ) -> Result<Vec<MessageKind>, Failure> {
        events::read_event(request, repository)
    }

    fn probe_path(&self, _owner: &str) -> String {
        "/user".to_owned()
    }

    fn api_url(&self, origin: &str) -> String {
        format!("{origin}/api/v4")
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("/projects/{}", repository.replace('/', "%2F"))
    }

    fn comment_limit(&self) -> usize {
        1_000_000
    }

    /// A commit has only its author's address, and no account.
    async fn head(&self, api: &Api, branch: &str) -> Result<BranchHead> {
        let path = format!(
            "/repository/branches/{}",
            escaped(branch).replace('/', "%2F")
        );
        let Branch { commit } = api.get(&path).await?;
        Ok(BranchHead {
            commit: commit.id,
            author: None,
        })
    }

    async fn open_pull_requests(&self, api: &Api) -> Result<Vec<ListedPullRequest>> {
        let requests = api
            .list::<MergeRequest>("/merge_requests?state=opened&per_page=100")
            .await?;
        let listed = requests.items.into_iter().map(|request| ListedPullRequest {
            number: request.iid,
            draft: request.draft,
            base: request.target_branch,
            head: request.sha.unwrap_or_default(),
        });
        Ok(listed.collect())
    }

    async fn pull_request(&self, api: &Api, number: u64) -> Result<Option<PullRequest>> {
        let request = merge_request(api, number).await?;
        Ok(Some(PullRequest {
            number,
            // It is locked while it is being merged, and opens again if that fails.
            open: ["opened", "locked"].contains(&request.state.as_str()),
            merged: request.state == "merged",
            draft: request.draft,
            fork: request.source_project_id != Some(request.target_project_id),
            author: request
                .author
                .map(|author| author.username)
                .unwrap_or_default(),
            base: request.target_branch,
            head: request.sha.unwrap_or_default(),
        }))
    }

    async fn changed_files(
        &self,
        api: &Api,
        request: &PullRequest,
    ) -> Result<Option<BTreeSet<String>>> {
        let count = merge_request(api, request.number).await?.changes_count;
        // Some versions of GitLab fail on longer pages of diffs.
        let path = format!("/merge_requests/{}/diffs?per_page=30", request.number);
        let diffs = api.list::<Diff>(&path).await?;
        let is_whole = diffs.is_whole && count == Some(diffs.items.len().to_string());
        let paths = diffs
            .items
            .into_iter()
            .flat_map(|diff| [diff.old_path, diff.new_path]);
        Ok(is_whole.then(|| paths.collect()))
    }

    async fn merged_as(&self, api: &Api, commit: &str) -> Result<Option<u64>> {
        let path = format!("/repository/commits/{commit}/merge_requests?per_page=100");
        let merges = api.list::<Merge>(&path).await?;
        let made_it = |merge: &&Merge| {
            // A fast-forward leaves no commit but the request's own.
            let commits = [
                &merge.merge_commit_sha,
                &merge.squash_commit_sha,
                &merge.sha,
            ];
            merge.state == "merged" && commits.iter().any(|made| made.as_deref() == Some(commit))
        };
        Ok(merges.items.iter().find(made_it).map(|merge| merge.iid))
    }

    /// An approval names no commit, so it counts only if it was given after the last push.
    async fn approvals(&self, api: &Api, request: &PullRequest) -> Result<Vec<host::Approval>> {
        let number = request.number;
        let Approvals { approved_by } = api
            .get(&format!("/merge_requests/{number}/approvals"))
            .await?;
        let versions: Vec<Version> = api
            .get(&format!("/merge_requests/{number}/versions"))
            .await?;
        let last_push = versions.iter().map(|version| version.created_at).max();
        let notes = match approved_by.iter().all(|one| one.approved_at.is_some()) {
            true => Vec::new(),
            false => notes(api, number).await?,
        };
        let mut approvals = Vec::new();
        for Approval { user, approved_at } in approved_by {
            let approved_at = approved_at.or_else(|| noted_approval(&notes, &user));
            let path = format!("/members/all/{}", user.id);
            let member = refusal(api.get::<Member>(&path).await)?;
            let can_write = member.is_ok_and(|member| member.access_level >= DEVELOPER);
            approvals.push(host::Approval {
                user: user.username,
                at: approved_at,
                objection: first_objection([
                    (!can_write, Objection::CannotWrite),
                    (
                        approved_at.is_none() || last_push.is_none(),
                        Objection::Undated,
                    ),
                    (approved_at <= last_push, Objection::EarlierCommit),
                ]),
            });
        }
        Ok(approvals)
    }

    async fn protections(
        &self,
        api: &Api,
        request: &PullRequest,
        _approvals: usize,
    ) -> Result<Protections> {
        let now = merge_request(api, request.number).await?;
        Ok(match now.detailed_merge_status.as_deref() {
            _ if now.sha.as_ref() != Some(&request.head) => Protections::Undecided,
            Some("mergeable") => Protections::Passed,
            Some("ci_must_pass") if withdraw_failed_applies(api, &now).await? => {
                Protections::Undecided
            }
            Some("unchecked" | "checking" | "preparing" | "approvals_syncing") => {
                Protections::Undecided
            }
            Some(status) => {
                Protections::Unmet(format!("GitLab says that its merge status is `{status}`"))
            }
            None => Protections::Unmet(
                "a GitLab before 15.6 does not say whether it could be merged".to_owned(),
            ),
        })
    }

    async fn comments(&self, api: &Api, number: u64) -> Result<Vec<Comment>> {
        let notes = notes(api, number).await?.into_iter();
        Ok(notes
            .map(|note| Comment {
                id: note.id,
                text: note.body.unwrap_or_default(),
            })
            .collect())
    }

    async fn add_comment(&self, api: &Api, number: u64, text: &str) -> Result<u64> {
        let path = format!("/merge_requests/{number}/notes");
        let added: Note = api
            .write(Method::POST, &path, &json!({"body": text}))
            .await?;
        Ok(added.id)
    }

    async fn edit_comment(&self, api: &Api, number: u64, id: u64, text: &str) -> Result<()> {
        let path = format!("/merge_requests/{number}/notes/{id}");
        api.write::<IgnoredAny>(Method::PUT, &path, &json!({"body": text}))
            .await?;
        Ok(())
    }

    /// A status that joins no pipeline makes one of its own, which would meet "Pipelines must succeed" in the place of
    /// the project's CI.
    async fn post_status(&self, api: &Api, status: &CommitStatus<'_>) -> Result<bool> {
        let state = match status.state {
            CommitState::Pending => "pending",
            CommitState::Success => "success",
            CommitState::Failure => "failed",
        };
        let mut body = json!({
            "state": state,
            "context": status.name,
            "description": status.short_description(),
        });
        if let Some(url) = &status.url {
            body["target_url"] = url.as_str().into();
        }
        let commit = match ci_pipeline(api, status).await? {
            Some(pipeline) => {
                body["pipeline_id"] = pipeline.id.into();
                body["ref"] = pipeline.r#ref.into();
                pipeline.sha
            }
            None if merges_wait_for_ci(api).await? => return Ok(false),
            None => status.commit.to_owned(),
        };
        let path = format!("/statuses/{commit}");
        let mut posted = api.write::<IgnoredAny>(Method::POST, &path, &body).await;
        // A fork's commit is on no branch of the repository.
        let has_no_branch =
            |error: &anyhow::Error| error.to_string().contains("References for commit");
        if let Some(number) = status.pull_request
            && posted.as_ref().is_err_and(has_no_branch)
        {
            body["ref"] = format!("refs/merge-requests/{number}/head").into();
            posted = api.write(Method::POST, &path, &body).await;
        }
        match posted {
            // GitLab refuses a state that the status has already.
            Err(error) if error.to_string().contains("Cannot transition status") => Ok(true),
            posted => posted.map(|_| true),
        }
    }
}
