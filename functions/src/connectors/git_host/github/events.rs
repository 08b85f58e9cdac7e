//! Reads GitHub's webhooks.

use std::collections::BTreeSet;

use plangate_base::Failure;
use plangate_pipeline::{
    comment_command::Verb,
    git_host::{self, HostKind, PullRequestKey, QueuedMerge, is_commit},
};
use plangate_run::records::outbox::MessageKind;
use serde::{Deserialize, de::IgnoredAny};

use super::objects::{CheckRun, IssueComment, Numbered, Repository, User};
use crate::connectors::git_host::webhook::{self, WebhookRequest};

#[derive(Deserialize)]
struct AnyEvent {
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct PushEvent {
    r#ref: String,
    after: String,
    /// Gitea does not say.
    forced: Option<bool>,
    commits: Option<Vec<PushedCommit>>,
    sender: User,
}

#[derive(Deserialize)]
struct PushedCommit {
    added: Option<Vec<String>>,
    modified: Option<Vec<String>>,
    removed: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct CommentEvent {
    action: String,
    issue: Issue,
    comment: IssueComment,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    /// A plain issue has none.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct MergeGroupEvent {
    action: String,
    merge_group: MergeGroup,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_sha: String,
    /// `refs/heads/gh-readonly-queue/BASE/pr-NUMBER-COMMIT`
    head_ref: String,
}

#[derive(Deserialize)]
struct CheckRunEvent {
    action: String,
    check_run: CheckRun,
    sender: User,
}

impl PushEvent {
    /// A long list of commits is cut short, and that of a forced push leaves out what was dropped.
    fn paths(&self) -> Option<BTreeSet<String>> {
        let commits = self.commits.as_ref()?;
        if !(1..20).contains(&commits.len()) || self.forced != Some(false) {
            return None;
        }
        let lists = commits
            .iter()
            .flat_map(|commit| [&commit.added, &commit.modified, &commit.removed]);
        let paths: BTreeSet<String> = lists.flatten().flatten().cloned().collect();
        let size: usize = paths.iter().map(String::len).sum();
        (size < 100_000).then_some(paths)
    }
}

impl MergeGroup {
    fn pull_request(&self) -> Option<u64> {
        let (_, last) = self.head_ref.rsplit_once("/pr-")?;
        last.split('-').next()?.parse().ok()
    }
}

/// Gitea's webhooks have the same form.
pub fn read_event(
    kind: HostKind,
    event: &str,
    request: &WebhookRequest<'_>,
    repository: git_host::Repository,
) -> Result<Option<MessageKind>, Failure> {
    let command = |number: u64, user: User, verb: Verb| {
        let by = kind.account(&user.login);
        (!user.is_a_bot())
            .then(|| webhook::command(repository.clone(), number, by, verb, request.received_at))
    };
    Ok(match event {
        "pull_request" => Some(webhook::pull_request(
            repository,
            request.json::<Numbered>()?.number,
        )),
        "push" => {
            let event: PushEvent = request.json()?;
            let (paths, by) = (event.paths(), kind.account(&event.sender.login));
            webhook::push(repository, &event.r#ref, event.after, by, paths)
        }
        "issue_comment" => {
            let CommentEvent {
                action,
                issue,
                comment,
            } = request.json()?;
            let is_new = action == "created" && issue.pull_request.is_some();
            let verb = comment
                .body
                .as_deref()
                .and_then(Verb::read)
                .filter(|_| is_new);
            verb.zip(comment.user)
                .and_then(|(verb, user)| command(issue.number, user, verb))
        }
        // A check run's "Re-run" button. It applies nothing, whichever check it is of.
        "check_run" => {
            let CheckRunEvent {
                action,
                check_run,
                sender,
            } = request.json()?;
            let is_ours = action == "rerequested" && check_run.name.starts_with("plangate/");
            let pull = check_run.pull_requests.first().filter(|_| is_ours);
            pull.and_then(|pull| command(pull.number, sender, Verb::Plan(BTreeSet::new())))
        }
        "merge_group" => {
            let MergeGroupEvent {
                action,
                merge_group,
            } = request.json()?;
            let is_new = action == "checks_requested" && is_commit(&merge_group.head_sha);
            merge_group.pull_request().filter(|_| is_new).map(|number| {
                MessageKind::PreviewQueued(QueuedMerge {
                    pull_request: PullRequestKey { repository, number },
                    commit: merge_group.head_sha,
                })
            })
        }
        _ => None,
    })
}

pub fn repository_in(
    request: &WebhookRequest<'_>,
) -> Result<Option<git_host::Repository>, Failure> {
    let named = request.json::<AnyEvent>()?.repository;
    named
        .map(|named| request.repository(named.id, &named.full_name, named.default_branch))
        .transpose()
}
