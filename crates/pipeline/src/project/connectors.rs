//! A connector: a URL, with the credentials for all that is under it.

use plangate_base::{
    pattern::fits,
    urls::{is_secure, repository_of, ssh_host},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::secrets::{OnFault, SecretName, check_secret};
use crate::{
    git_host::{HostKind, Repository},
    yaml::Place,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connector {
    pub url: String,
    /// With it the token is a password; without it, a bearer token.
    pub username: Option<String>,
    pub token: Option<SecretName>,
    pub ssh_key: Option<SecretName>,
    /// Lines as `ssh-keyscan` prints them.
    pub known_hosts: Option<String>,
    /// For an `s3://` URL.
    pub role: Option<String>,
    /// In the place of `token`.
    pub app: Option<App>,
    /// With `webhook_secret`, it takes webhooks, and comments on pull requests.
    pub host: Option<HostKind>,
    pub webhook_secret: Option<SecretName>,
    /// Where the host's API is, if not in the usual place.
    pub api: Option<String>,
    /// Patterns for the repositories, such as `acme/infra`, whose pull requests may be applied before they are merged.
    #[serde(default)]
    pub apply_before_merge: Vec<String>,
    /// Patterns for the tickets, such as a standing change, that may approve any number of runs.
    #[serde(default)]
    pub reusable_tickets: Vec<String>,
}

/// A GitHub App.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub id: u64,
    /// Its private key, in PEM.
    pub key: SecretName,
}

impl Connector {
    /// Bitbucket takes an access token from git only under this name.
    pub fn username(&self) -> Option<String> {
        let is_bitbucket = self.host == Some(HostKind::Bitbucket);
        let usual = is_bitbucket.then(|| "x-token-auth".to_owned());
        self.username.clone().or(usual)
    }

    /// The account or organisation that its URL names, and the repository if it names one.
    pub fn owner_and_repository(&self) -> Option<(String, Option<String>)> {
        let (_, path) = repository_of(&self.url);
        let mut names = path
            .split('/')
            .filter(|name| !name.is_empty())
            .map(str::to_owned);
        Some((names.next()?, names.next()))
    }

    pub fn lets_apply_before_merge(&self, repository: &Repository) -> bool {
        let path = repository.path.to_lowercase();
        let mut patterns = self.apply_before_merge.iter();
        patterns.any(|pattern| fits(&pattern.to_lowercase(), &path))
    }

    pub fn lets_reuse(&self, ticket: &str) -> bool {
        let mut patterns = self.reusable_tickets.iter();
        patterns.any(|pattern| fits(&pattern.to_uppercase(), &ticket.to_uppercase()))
    }

    fn check_host(&self, place: &Place, fault: OnFault<'_>) {
        check_secret(&self.webhook_secret, place.at("webhook_secret"), fault);
        let has_credentials = self.token.is_some() || self.app.is_some();
        if self.host.is_some() && !has_credentials {
            fault(
                place.clone(),
                "`host` needs a `token` or an `app`",
                "add one of them",
            );
        }
        if self.host.is_none()
            && (self.webhook_secret.is_some() || !self.apply_before_merge.is_empty())
        {
            fault(
                place.clone(),
                "`webhook_secret` and `apply_before_merge` go with `host`",
                "add `host: github`, or gitlab, gitea or bitbucket",
            );
        }
        let Some(app) = &self.app else { return };
        check_secret(&Some(app.key.clone()), place.at("app").at("key"), fault);
        if self.host != Some(HostKind::GitHub) || self.token.is_some() {
            fault(
                place.at("app"),
                "`app` goes with `host: github`, in the place of `token`",
                "keep one of the two",
            );
        }
        if self.owner_and_repository().is_none() {
            fault(
                place.at("url"),
                "an App is installed in an organisation or account, and the URL names none",
                "write it like https://github.com/acme",
            );
        }
    }

    pub(super) fn check(&self, place: &Place, fault: OnFault<'_>) {
        check_secret(&self.token, place.at("token"), fault);
        check_secret(&self.ssh_key, place.at("ssh_key"), fault);
        if (self.token.is_some() || self.app.is_some()) && !is_secure(&self.url) {
            fault(
                place.at("url"),
                "the token would be sent in the clear",
                "use an https:// URL",
            );
        }
        if self.url.starts_with('-') || self.url.contains(char::is_control) {
            fault(place.at("url"), "this is not a URL", "write it on one line");
        }
        if self.ssh_key.is_some() && ssh_host(&self.url).is_none() {
            fault(
                place.at("url"),
                "`ssh_key` goes with an SSH URL",
                "write ssh://git@HOST/PATH or git@HOST:PATH",
            );
        }
        if self.ssh_key.is_some() && self.known_hosts.is_none() {
            let hint =
                "add `known_hosts`, with the host's published key as `ssh-keyscan HOST` prints it";
            fault(
                place.clone(),
                "without the host's key, anyone could serve the source",
                hint,
            );
        }
        self.check_host(place, fault);
        if self.api.as_ref().is_some_and(|url| !is_secure(url)) {
            fault(
                place.at("api"),
                "the token would be sent in the clear",
                "use an https:// URL",
            );
        }
        if self.role.is_some() && !self.url.starts_with("s3://") {
            fault(
                place.at("role"),
                "`role` goes with an S3 URL",
                "write `url: s3://BUCKET`",
            );
        }
    }
}
