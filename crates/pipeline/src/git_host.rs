//! Git hosts, and their repositories, pull requests and pushes as plangate records them.

use std::{collections::BTreeSet, fmt};

use plangate_base::urls::{git_url, repository_of, site_of};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostKind {
    GitHub,
    GitLab,
    Gitea,
    Bitbucket,
}

impl HostKind {
    const ALL: [Self; 4] = [Self::GitHub, Self::GitLab, Self::Gitea, Self::Bitbucket];

    pub fn name(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
            Self::Bitbucket => "bitbucket",
        }
    }

    /// What `groups` and `people` call one of its users.
    pub fn account(self, user: &str) -> String {
        format!("{}:{user}", self.name())
    }

    /// Whether `account` is that of a user of any git host.
    pub fn has_account(account: &str) -> bool {
        let prefix = account.split_once(':').map(|(prefix, _)| prefix);
        Self::ALL.iter().any(|kind| prefix == Some(kind.name()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Repository {
    /// The connector that has its host. With none it is empty, and `path` is the whole URL.
    pub connector: String,
    /// Such as `acme/infra`.
    pub path: String,
    /// Empty until the host has been asked, if its webhook does not say.
    pub default_branch: String,
    /// The host's own, which outlasts a rename.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The paths that it had before, and that no other repository has taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PullRequestKey {
    pub repository: Repository,
    pub number: u64,
}

impl PullRequestKey {
    /// Without what can be looked up again, for a record that lists many.
    pub fn brief(&self) -> Self {
        let repository = Repository {
            former_paths: Vec::new(),
            ..self.repository.clone()
        };
        Self {
            repository,
            number: self.number,
        }
    }

    /// The same for as long as the pull request exists.
    pub fn name(&self) -> String {
        let Repository {
            connector,
            path,
            id,
            ..
        } = &self.repository;
        format!(
            "{connector}#{}#{}",
            id.as_ref().unwrap_or(path),
            self.number
        )
    }
}

impl fmt::Display for PullRequestKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "pull request {} of {}",
            self.number, self.repository.path
        )
    }
}

/// The commit that a merge queue has made for a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedMerge {
    pub pull_request: PullRequestKey,
    pub commit: String,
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

impl Repository {
    pub fn has_host(&self) -> bool {
        !self.connector.is_empty()
    }

    /// Whether `url` is this repository, over HTTPS or SSH, on the host of the connector with the URLs `base` and `api`.
    pub fn is_at(&self, base: &str, api: Option<&str>, url: &str) -> bool {
        let (Some(base), Some(parsed)) = (git_url(base), git_url(url)) else {
            return false;
        };
        // Only SSH has a port of its own.
        let is_same_port = !parsed.scheme().starts_with("http") || parsed.port() == base.port();
        let (site, path) = repository_of(url);
        // A host that is served under a path has its repositories and its API there.
        let api_path = api.map(|api| repository_of(api).1).unwrap_or_default();
        let prefix = api_path.split_once("/api/v").map(|(prefix, _)| prefix);
        let is_same_path = self.former_paths.iter().chain([&self.path]).any(|own| {
            let under_prefix = prefix.map(|prefix| format!("{prefix}/{own}"));
            path.eq_ignore_ascii_case(own)
                || under_prefix.is_some_and(|whole| path.eq_ignore_ascii_case(&whole))
        });
        site == site_of(&base) && is_same_port && is_same_path
    }
}

pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn is_at(base: &str, api: Option<&str>, url: &str) -> bool {
        let repository = Repository {
            connector: "host".to_owned(),
            path: "acme/infra".to_owned(),
            former_paths: vec!["acme/terraform".to_owned()],
            ..Repository::default()
        };
        repository.is_at(base, api, url)
    }

    #[test]
    fn a_repository_is_known_however_its_url_is_spelt() {
        for url in [
            "https://github.com/Acme/Infra.git/",
            "https://someone@GitHub.com:443/acme/infra",
            "https://www.github.com/acme/infra",
            "git@github.com:acme/infra.git",
            "git@github.com:acme/terraform.git",
            "ssh://git@ssh.github.com:443/acme/infra.git",
        ] {
            assert!(is_at("https://github.com/acme", None, url), "{url}");
        }
        let over_443 = "ssh://git@altssh.gitlab.com:443/acme/infra.git";
        assert!(is_at("https://gitlab.com", None, over_443));
        let api = Some("https://example.com/git/api/v1");
        for url in [
            "https://example.com/git/acme/infra",
            "git@example.com:acme/infra.git",
        ] {
            assert!(is_at("https://example.com/git/acme", api, url), "{url}");
        }
    }

    #[test]
    fn another_site_port_or_path_is_another_repository() {
        for url in [
            "https://www.example.com/acme/infra",
            "https://example.com:8443/acme/infra",
            "https://example.com/group/acme/infra",
            "https://example.com/acme/infra-two",
        ] {
            let api = Some("https://example.com/api/v4");
            assert!(!is_at("https://example.com", api, url), "{url}");
        }
    }
}
