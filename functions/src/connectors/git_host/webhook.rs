//! A webhook as it arrives, and what it can tell of.

use std::collections::BTreeSet;

use plangate_base::{Code, Failure, Secret, Time, signature, text::shorten};
use plangate_pipeline::{
    comment_command::{CommentCommand, Verb},
    git_host::{PullRequestKey, Push, Repository, is_commit},
};
use plangate_run::records::outbox::MessageKind;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;

/// Of a pull request only the number is taken: the rest may be stale by now.
pub fn pull_request(repository: Repository, number: u64) -> MessageKind {
    MessageKind::Preview(PullRequestKey { repository, number })
}

/// `by` is an account, such as `github:ada`.
pub fn command(
    repository: Repository,
    number: u64,
    by: String,
    verb: Verb,
    at: Time,
) -> MessageKind {
    MessageKind::Command(CommentCommand {
        pull_request: PullRequestKey { repository, number },
        by,
        at,
        verb,
    })
}

/// `None` unless `reference` is a branch, and is still there.
pub fn push(
    repository: Repository,
    reference: &str,
    commit: String,
    by: String,
    paths: Option<BTreeSet<String>>,
) -> Option<MessageKind> {
    let branch = reference.strip_prefix("refs/heads/")?.to_owned();
    let was_deleted = commit.bytes().all(|digit| digit == b'0');
    (is_commit(&commit) && !was_deleted).then_some(MessageKind::Push(Push {
        repository,
        branch,
        commit,
        by,
        paths,
    }))
}

pub struct WebhookRequest<'a> {
    /// The connector that its URL names.
    pub connector: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub received_at: Time,
}

fn malformed() -> Failure {
    Failure::new(
        Code::InvalidRequest,
        "the webhook's body is not the JSON that its host sends",
        "set its content type to application/json",
    )
}

/// It goes into the paths of API calls.
fn is_plain_path(path: &str) -> bool {
    let is_plain = |part: &str| {
        !["", ".", ".."].contains(&part)
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    path.split('/').all(is_plain)
}

impl WebhookRequest<'_> {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name);
        value
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// Whether the header is `sha256=` and the body's HMAC.
    pub fn has_hmac_in(&self, header: &str, secret: &Secret) -> bool {
        signature::same(self.header(header), &signature::of_body(secret, self.body))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(self.body).map_err(|_| malformed())
    }

    pub fn repository(
        &self,
        id: Option<impl ToString>,
        path: &str,
        default_branch: Option<String>,
    ) -> Result<Repository, Failure> {
        if !is_plain_path(path) {
            return Err(malformed());
        }
        Ok(Repository {
            connector: self.connector.to_owned(),
            path: path.to_owned(),
            default_branch: default_branch.unwrap_or_default(),
            id: id.map(|id| shorten(&id.to_string(), 64)),
            former_paths: Vec::new(),
        })
    }
}
