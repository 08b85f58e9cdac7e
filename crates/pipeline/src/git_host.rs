//! GitHub and GitLab: what their webhooks say.

use std::collections::BTreeSet;

use plangate_base::{Code, Failure, Secret, signature, urls::git_url};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    GitHub,
    GitLab,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Repository {
    /// The connector whose webhook told of it.
    pub connector: String,
    /// Such as `acme/infra`.
    pub path: String,
    pub default_branch: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PullRequestKey {
    pub repository: Repository,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    pub repository: Repository,
    pub branch: String,
    pub commit: String,
    pub by: String,
    /// `None` if the webhook does not list them all.
    pub paths: Option<BTreeSet<String>>,
}

/// What a webhook tells of.
pub enum Webhook {
    PullRequest(PullRequestKey),
    Push(Push),
}

/// A pull request as its host has it now.
pub struct PullRequest {
    pub open: bool,
    pub fork: bool,
    pub author: String,
    pub base: String,
    pub head: String,
}

impl Repository {
    /// Whether `url` is this repository on the host of `base`, over HTTPS or SSH.
    pub fn is_at(&self, base: &str, url: &str) -> bool {
        let (Some(base), Some(url)) = (git_url(base), git_url(url)) else {
            return false;
        };
        let host = |url: &Url| url.host_str().map(str::to_lowercase);
        // Only SSH has a port of its own.
        let is_same_port = !url.scheme().starts_with("http") || url.port() == base.port();
        let path = url.path().trim_matches('/').trim_end_matches(".git");
        host(&url) == host(&base) && is_same_port && path.eq_ignore_ascii_case(&self.path)
    }
}

/// It goes into the paths of API calls.
fn is_plain_path(path: &str) -> bool {
    let plain = |part: &str| {
        !["", ".", ".."].contains(&part)
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    path.split('/').all(plain)
}

pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Host {
    pub fn name(self) -> &'static str {
        if self == Self::GitHub {
            "github"
        } else {
            "gitlab"
        }
    }

    /// Where the API is, for a connector at `url`.
    pub fn api(self, url: &str) -> String {
        let origin = Url::parse(url)
            .map(|url| url.origin().ascii_serialization())
            .unwrap_or_default();
        match (self, origin.as_str()) {
            (Self::GitHub, "https://github.com") => "https://api.github.com".to_owned(),
            (Self::GitHub, _) => format!("{origin}/api/v3"),
            (Self::GitLab, _) => format!("{origin}/api/v4"),
        }
    }

    /// The most bytes of a comment. Both hosts count characters, which are never more.
    pub fn comment_limit(self) -> usize {
        if self == Self::GitHub {
            65_536
        } else {
            1_000_000
        }
    }

    pub fn is_signed(self, secret: &Secret, header: &dyn Fn(&str) -> String, body: &[u8]) -> bool {
        match (self, header("webhook-signature")) {
            (Self::GitHub, _) => signature::same(
                &header("x-hub-signature-256"),
                &signature::of_github(secret, body),
            ),
            (Self::GitLab, given) if given.is_empty() => {
                signature::same(&header("x-gitlab-token"), secret.expose())
            }
            (Self::GitLab, given) => {
                let expected = signature::standard(
                    secret,
                    &header("webhook-id"),
                    &header("webhook-timestamp"),
                    body,
                );
                given.split(' ').any(|one| signature::same(one, &expected))
            }
        }
    }

    /// What a webhook calls for, if anything. Of a pull request only the number is taken: the rest may be stale by now.
    pub fn read(
        self,
        connector: &str,
        header: &dyn Fn(&str) -> String,
        body: &[u8],
    ) -> Result<Option<Webhook>, Failure> {
        let malformed = || {
            Failure::new(
                Code::InvalidRequest,
                "the webhook's body is not the JSON that its host sends",
                "set its content type to application/json",
            )
        };
        let body: Value = serde_json::from_slice(body).map_err(|_| malformed())?;
        let text = |pointer: &str| {
            body.pointer(pointer)
                .and_then(Value::as_str)
                .map(str::to_owned)
                .ok_or_else(malformed)
        };
        let (event, holder, path, number, sender) = match self {
            Self::GitHub => (
                header("x-github-event"),
                "/repository",
                "full_name",
                "/number",
                "/sender/login",
            ),
            Self::GitLab => (
                text("/object_kind").unwrap_or_default(),
                "/project",
                "path_with_namespace",
                "/object_attributes/iid",
                "/user_username",
            ),
        };
        let repository = || {
            let path = Some(text(&format!("{holder}/{path}"))?)
                .filter(|path| is_plain_path(path))
                .ok_or_else(malformed)?;
            Ok::<_, Failure>(Repository {
                connector: connector.to_owned(),
                path,
                default_branch: text(&format!("{holder}/default_branch"))?,
            })
        };
        Ok(match event.as_str() {
            "pull_request" | "merge_request" => {
                let number = body
                    .pointer(number)
                    .and_then(Value::as_u64)
                    .ok_or_else(malformed)?;
                Some(Webhook::PullRequest(PullRequestKey {
                    repository: repository()?,
                    number,
                }))
            }
            "push" => match (text("/ref")?.strip_prefix("refs/heads/"), text("/after")?) {
                // All zeros means that the branch was deleted.
                (Some(branch), commit)
                    if is_commit(&commit) && commit.contains(|digit| digit != '0') =>
                {
                    Some(Webhook::Push(Push {
                        repository: repository()?,
                        branch: branch.to_owned(),
                        commit,
                        by: format!("{}:{}", self.name(), text(sender)?),
                        paths: pushed_paths(&body),
                    }))
                }
                _ => None,
            },
            _ => None,
        })
    }
}

/// Both hosts cut a long list of commits short. GitLab does not say that a push was forced, so its lists are never trusted.
fn pushed_paths(body: &Value) -> Option<BTreeSet<String>> {
    let commits = body["commits"]
        .as_array()
        .filter(|commits| (1..20).contains(&commits.len()) && body["forced"] == false)?;
    let lists = commits
        .iter()
        .flat_map(|commit| ["added", "modified", "removed"].map(|key| commit[key].as_array()));
    let paths: BTreeSet<String> = lists
        .flatten()
        .flatten()
        .filter_map(|path| Some(path.as_str()?.to_owned()))
        .collect();
    Some(paths).filter(|paths| paths.iter().map(String::len).sum::<usize>() < 100_000)
}

/// The error is a message and a hint.
pub fn check_git_url(url: &str) -> Result<(), (&'static str, &'static str)> {
    let known = match url.split_once("://") {
        Some((scheme, _)) => ["https", "http", "ssh", "git", "file"].contains(&scheme),
        None => {
            url.starts_with('/') || url.contains('@') && url.contains(':') && !url.contains("::")
        }
    };
    if known && !url.starts_with('-') && !url.contains(char::is_control) {
        return Ok(());
    }
    Err((
        "this is not a git URL",
        "write it as https://host/path, ssh://host/path or user@host:path",
    ))
}
