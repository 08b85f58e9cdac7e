//! Reads Bitbucket Cloud's webhooks.

use plangate_base::Failure;
use plangate_pipeline::{
    comment_command::Verb,
    git_host::{self, HostKind},
};
use plangate_run::records::outbox::MessageKind;
use serde::Deserialize;

use super::objects::{Account, Commit, Numbered, PullComment, Repository};
use crate::connectors::git_host::webhook::{self, WebhookRequest};

#[derive(Deserialize)]
struct AnyEvent {
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct PullEvent {
    pullrequest: Numbered,
}

#[derive(Deserialize)]
struct CommentEvent {
    actor: Account,
    comment: PullComment,
    pullrequest: Numbered,
}

#[derive(Deserialize)]
struct PushEvent {
    actor: Account,
    push: Changes,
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

pub fn repository_in(
    request: &WebhookRequest<'_>,
) -> Result<Option<git_host::Repository>, Failure> {
    let named = request.json::<AnyEvent>()?.repository;
    named
        .map(|named| request.repository(named.uuid, &named.full_name, None))
        .transpose()
}

pub fn read_event(
    event: &str,
    request: &WebhookRequest<'_>,
    repository: git_host::Repository,
) -> Result<Vec<MessageKind>, Failure> {
    match event {
        "pullrequest:created"
        | "pullrequest:updated"
        | "pullrequest:fulfilled"
        | "pullrequest:rejected" => {
            let event: PullEvent = request.json()?;
            Ok(vec![webhook::pull_request(
                repository,
                event.pullrequest.id,
            )])
        }
        "pullrequest:comment_created" => {
            let CommentEvent {
                actor,
                comment,
                pullrequest,
            } = request.json()?;
            let person = actor
                .account_id
                .filter(|_| actor.r#type.as_deref() == Some("user"));
            let verb = comment.content.raw.as_deref().and_then(Verb::read);
            let command = person.zip(verb).map(|(id, verb)| {
                webhook::command(
                    repository,
                    pullrequest.id,
                    HostKind::Bitbucket.account(&id),
                    verb,
                    request.received_at,
                )
            });
            Ok(Vec::from_iter(command))
        }
        "repo:push" => {
            let event: PushEvent = request.json()?;
            let by = HostKind::Bitbucket.account(&event.actor.account_id.unwrap_or_default());
            let references = event.push.changes.into_iter().flat_map(|change| change.new);
            let pushes = references
                .filter(|reference| reference.r#type == "branch")
                .filter_map(|branch| {
                    let name = format!("refs/heads/{}", branch.name);
                    webhook::push(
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
