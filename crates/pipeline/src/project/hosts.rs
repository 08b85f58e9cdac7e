//! What the project file says of other hosts: registries, pools, channels, and where tools and engines come from.

use std::collections::BTreeMap;

use plangate_base::{
    Digest,
    ids::is_name,
    text::suggest,
    urls::{is_secure, within},
};
use plangate_spec::{
    engine::{Choice, EngineName, Release},
    placement::RunnerKind,
    terragrunt,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Project,
    secrets::{OnFault, SecretName, check_secret},
};
use crate::yaml::Place;

/// Hosts of the user's own that run jobs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub token: SecretName,
    /// The pool that takes its previews, whose code may be anyone's. It may name itself.
    pub previews: Option<String>,
}

/// Where notices go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    /// The URL of an incoming webhook, which is a secret.
    pub slack: Option<SecretName>,
    pub webhook: Option<String>,
    /// Signs what goes to `webhook`.
    pub secret: Option<SecretName>,
    /// All but `run`, unless given.
    pub on: Option<Vec<Topic>>,
    pub teams: Option<Vec<String>>,
}

impl Channel {
    /// `team` is that of the run or provisioner that the notice is about.
    pub fn wants(&self, topic: Topic, team: Option<&String>) -> bool {
        let has_topic = match &self.on {
            Some(topics) => topics.contains(&topic),
            None => topic != Topic::Run,
        };
        has_topic && self.serves(team)
    }

    pub fn serves(&self, team: Option<&String>) -> bool {
        self.teams
            .as_ref()
            .is_none_or(|teams| team.is_some_and(|team| teams.contains(team)))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    pub token: Option<SecretName>,
    /// A network mirror that serves this host's providers in its place.
    pub mirror: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub url: String,
    pub sha256: String,
    /// The archive's folder that goes on the PATH.
    #[serde(default)]
    pub bin: String,
    pub connector: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Releases {
    /// For a provisioner that names no version.
    pub default: Option<String>,
    /// A site with the layout of the makers' own.
    pub mirror: Option<String>,
    pub connector: Option<String>,
    /// By version. They stand in the place of the published ones.
    pub checksums: BTreeMap<String, String>,
    /// Who must have signed the published checksums: `makers`, or an OpenPGP public key in ASCII armor.
    pub signed_by: Option<String>,
}

const MAKERS: &str = "makers";

impl Releases {
    /// The key that must have signed the checksums, given the makers' if plangate has it. A mirror need not carry signatures.
    pub fn signing_key<'a>(&'a self, of_makers: Option<&'a str>) -> Option<&'a str> {
        match self.signed_by.as_deref() {
            Some(MAKERS) => of_makers,
            Some(key) => Some(key),
            None => of_makers.filter(|_| self.mirror.is_none()),
        }
    }
}

/// Where the programs come from that are fetched by their version.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Engines {
    pub opentofu: Releases,
    pub terraform: Releases,
    pub terragrunt: Releases,
}

impl Engines {
    pub fn of(&self, name: EngineName) -> &Releases {
        match name {
            EngineName::OpenTofu => &self.opentofu,
            EngineName::Terraform => &self.terraform,
        }
    }
}

fn check_checksum(text: &str, place: Place, fault: OnFault<'_>) {
    if Digest::from_hex(text).is_none() {
        fault(
            place,
            "this is not a SHA-256 checksum",
            "give the 64 digits that `sha256sum` prints",
        );
    }
}

impl Project {
    pub(super) fn check_hosts(&self, fault: OnFault<'_>) {
        let top = Place::default();
        for (name, connector) in &self.connectors {
            connector.check(&top.at("connectors").at(name), fault);
        }
        self.check_registries(fault);
        self.check_channels(fault);
        self.check_pools(fault);
        self.check_tool_downloads(fault);
        self.check_engines(fault);
    }

    fn check_registries(&self, fault: OnFault<'_>) {
        for (host, Registry { token, mirror }) in &self.registries {
            let place = Place::default().at("registries").at(host);
            check_secret(token, place.at("token"), fault);
            if !is_name(&host.replace(['.', ':'], "")) {
                fault(
                    place.clone(),
                    "a registry goes by its host",
                    "write it like registry.example.com",
                );
            }
            if mirror
                .as_ref()
                .is_some_and(|url| !url.starts_with("https://"))
            {
                fault(
                    place.at("mirror"),
                    "the engines take only an https:// mirror",
                    "add its CA with `ca_bundle`",
                );
            }
        }
    }

    fn check_channels(&self, fault: OnFault<'_>) {
        for (name, channel) in &self.notifications {
            let Channel {
                slack,
                webhook,
                secret,
                teams,
                ..
            } = channel;
            let place = Place::default().at("notifications").at(name);
            check_secret(slack, place.at("slack"), fault);
            check_secret(secret, place.at("secret"), fault);
            if slack.is_some() == webhook.is_some()
                || webhook.is_some() != secret.is_some()
                || webhook.as_ref().is_some_and(|url| !is_secure(url))
            {
                fault(
                    place.clone(),
                    "a channel has `slack`, or an https:// `webhook` with its `secret`",
                    "write a channel for each",
                );
            }
            for team in teams
                .iter()
                .flatten()
                .filter(|team| !self.teams.contains_key(*team))
            {
                fault(
                    place.at("teams"),
                    &format!("there is no team `{team}`"),
                    &suggest(team, "teams", self.teams.keys()),
                );
            }
        }
    }

    fn check_pools(&self, fault: OnFault<'_>) {
        for (name, Pool { token, previews }) in &self.pools {
            let place = Place::default().at("pools").at(name);
            check_secret(&Some(token.clone()), place.at("token"), fault);
            if !is_name(name)
                || RunnerKind::named(name).is_none_or(|runner_kind| runner_kind.pool().is_none())
            {
                fault(
                    place.clone(),
                    "this cannot name a pool",
                    "use letters, digits, `_` and `-`, and not auto, lambda or codebuild",
                );
            }
            if let Some(other) = previews
                .as_ref()
                .filter(|other| !self.pools.contains_key(*other))
            {
                fault(
                    place.at("previews"),
                    &format!("there is no pool `{other}`"),
                    &suggest(other, "pools", self.pools.keys()),
                );
            }
        }
    }

    fn check_tool_downloads(&self, fault: OnFault<'_>) {
        for (name, tool) in &self.tools {
            let place = Place::default().at("tools").at(name);
            check_checksum(&tool.sha256, place.at("sha256"), fault);
            self.check_under(tool.connector.as_deref(), &tool.url, &place, fault);
            if !is_name(name) || name.parse::<Choice>().is_ok() {
                fault(
                    place.clone(),
                    "this cannot name a tool",
                    "use letters, digits, `_` and `-`, and not an engine's name",
                );
            }
            if tool.bin.starts_with('/') || tool.bin.contains("..") || tool.bin.contains(':') {
                fault(
                    place.at("bin"),
                    "`bin` must be a folder inside the archive",
                    "write it like aws/dist",
                );
            }
        }
    }

    fn check_engines(&self, fault: OnFault<'_>) {
        let top = Place::default();
        let Engines {
            opentofu,
            terraform,
            terragrunt,
        } = &self.engines;
        if terragrunt
            .default
            .as_deref()
            .is_some_and(|version| !terragrunt::is_supported(version))
        {
            let place = top.at("engines").at(terragrunt::NAME).at("default");
            fault(
                place,
                "this is not a whole version of Terragrunt, from 1.0.0 on",
                "write it like 1.0.6",
            );
        }
        for (name, releases) in [
            (Some(EngineName::OpenTofu), opentofu),
            (Some(EngineName::Terraform), terraform),
            (None, terragrunt),
        ] {
            let place = top
                .at("engines")
                .at(name.map_or(terragrunt::NAME.to_owned(), |name| name.to_string()));
            for (version, checksum) in &releases.checksums {
                check_checksum(checksum, place.at("checksums").at(version), fault);
            }
            match releases.signed_by.as_deref() {
                Some(MAKERS) if name.is_some() => {}
                Some(key) if !key.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") => fault(
                    place.at("signed_by"),
                    "this is not an OpenPGP public key",
                    "give what `gpg --armor --export` prints, or for OpenTofu and Terraform write `makers`",
                ),
                _ => {}
            }
            if let Some(Err(failure)) = name
                .zip(releases.default.clone())
                .map(|(name, version)| Release { name, version }.check())
            {
                fault(place.at("default"), &failure.message, &failure.hint);
            }
            if releases
                .mirror
                .as_ref()
                .map_or(releases.connector.is_some(), |url| !is_secure(url))
            {
                fault(
                    place.at("mirror"),
                    "`mirror` must be an https:// URL",
                    "its checksums are trusted too",
                );
            }
            self.check_under(
                releases.connector.as_deref(),
                releases.mirror.as_deref().unwrap_or("."),
                &place,
                fault,
            );
        }
    }

    pub(super) fn check_under(
        &self,
        connector: Option<&str>,
        url: &str,
        place: &Place,
        fault: OnFault<'_>,
    ) {
        let Some(name) = connector else { return };
        match self
            .connectors
            .get(name)
            .map(|connector| within(&connector.url, url))
        {
            None => fault(
                place.at("connector"),
                &format!("there is no connector `{name}`"),
                &suggest(name, "connectors", self.connectors.keys()),
            ),
            Some(Err(failure)) => fault(place.clone(), &failure.message, &failure.hint),
            Some(Ok(_)) => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Approval,
    Failure,
    Drift,
    /// What a push or `sync` found wrong, where there is no run to tell of it.
    Pipeline,
    /// A provisioner is about to expire, or has and cannot be destroyed yet.
    Expiry,
    /// A run has started, has come to an approval, or has ended.
    Run,
}

impl Topic {
    /// The event's `detail-type`.
    pub fn event(self) -> &'static str {
        match self {
            Self::Approval => "Approval Requested",
            Self::Failure => "Run Failed",
            Self::Drift => "Drift Changed",
            Self::Pipeline => "Pipeline Problem",
            Self::Expiry => "Provisioner Expiring",
            Self::Run => "Run Status Changed",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_makers_site_is_always_held_to_their_key_and_a_mirror_if_it_says_so() {
        let key_for = |keys: &str| {
            let project = Project::read(&format!("engines: {{terraform: {{{keys}}}}}")).unwrap();
            let key = project.engines.terraform.signing_key(Some("theirs"));
            key.map(str::to_owned)
        };
        let mirror = "mirror: 'https://example.com'";
        assert_eq!(key_for("").unwrap(), "theirs");
        assert_eq!(key_for(mirror), None);
        assert_eq!(
            key_for(&format!("{mirror}, signed_by: makers")).unwrap(),
            "theirs"
        );
        for wrong in [
            "terraform: {signed_by: nobody}",
            "terragrunt: {signed_by: makers}",
        ] {
            assert!(
                Project::read(&format!("engines: {{{wrong}}}")).is_err(),
                "{wrong}"
            );
        }
    }
}
