//! Reads GitLab's webhooks.

use plangate_base::Failure;
use plangate_pipeline::{
    comment_command::Verb,
    git_host::{HostKind, Repository},
};
use plangate_run::records::outbox::MessageKind;
use serde::Deserialize;

use crate::connectors::git_host::webhook::{self, WebhookRequest};

#[derive(Deserialize)]
struct AnyEvent {
    #[serde(default)]
    object_kind: String,
    project: Option<NamedProject>,
}

#[derive(Deserialize)]
struct MergeRequestEvent {
    object_attributes: Attributes,
}

#[derive(Deserialize)]
struct NoteEvent {
    object_attributes: NoteAttributes,
    user: NamedUser,
    /// A note on an issue or a commit has none.
    merge_request: Option<Attributes>,
}

#[derive(Deserialize)]
struct NoteAttributes {
    note: String,
    /// Older versions of GitLab do not say, and tell only of new notes.
    action: Option<String>,
    #[serde(default)]
    system: bool,
}

#[derive(Deserialize)]
struct NamedUser {
    username: String,
}

impl NamedUser {
    /// The user of an access token is `project_ID_bot_RANDOM` or `group_ID_bot_RANDOM`. A webhook says no more.
    fn is_a_bot(&self) -> bool {
        let words: Vec<&str> = self.username.split('_').collect();
        matches!(words[..], ["project" | "group", _, last, ..] if last.starts_with("bot"))
            || self.username.starts_with("service_account_")
    }
}

#[derive(Deserialize)]
struct Attributes {
    iid: u64,
}

/// It does not say that a push was forced, so its lists of files are not read.
#[derive(Deserialize)]
struct PushEvent {
    r#ref: String,
    after: String,
    user_username: String,
}

#[derive(Deserialize)]
struct NamedProject {
    id: Option<u64>,
    path_with_namespace: String,
    default_branch: Option<String>,
}

pub fn repository_in(request: &WebhookRequest<'_>) -> Result<Option<Repository>, Failure> {
    let named = request.json::<AnyEvent>()?.project;
    named
        .map(|named| request.repository(named.id, &named.path_with_namespace, named.default_branch))
        .transpose()
}

pub fn read_event(
    request: &WebhookRequest<'_>,
    repository: Repository,
) -> Result<Vec<MessageKind>, Failure> {
    let work = match request.json::<AnyEvent>()?.object_kind.as_str() {
        "merge_request" => {
            let event: MergeRequestEvent = request.json()?;
            Some(webhook::pull_request(
                repository,
                event.object_attributes.iid,
            ))
        }
        "push" => {
            let event: PushEvent = request.json()?;
            let by = HostKind::GitLab.account(&event.user_username);
            webhook::push(repository, &event.r#ref, event.after, by, None)
        }
        "note" => {
            let NoteEvent {
                object_attributes: note,
                user,
                merge_request,
            } = request.json()?;
            let is_new = note.action.is_none_or(|action| action == "create");
            let verb =
                Verb::read(&note.note).filter(|_| is_new && !note.system && !user.is_a_bot());
            let by = HostKind::GitLab.account(&user.username);
            verb.zip(merge_request).map(|(verb, on)| {
                webhook::command(repository, on.iid, by, verb, request.received_at)
            })
        }
        _ => None,
    };
    Ok(Vec::from_iter(work))
}
