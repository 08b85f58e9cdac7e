//! The project file: what admins decide for the whole deployment.

mod connectors;
mod freezes;
mod gates;
mod hosts;
mod identity;
mod people;
mod repositories;
mod rights;
mod secrets;
mod uses;

use std::collections::BTreeMap;

use plangate_base::{Digest, text::suggest};
use plangate_plan::checks::Checks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    syntax::{Federation, Roles},
    yaml::{self, Fault, Place, Problem},
};

pub use self::{
    connectors::{App, Connector},
    freezes::{Freeze, Frozen},
    gates::{ProjectGate, Subject},
    hosts::{Channel, Engines, Pool, Registry, Releases, Tool, Topic},
    identity::{Identity, Principal},
    repositories::PipelineRepository,
    rights::Right,
    secrets::SecretName,
    uses::find,
};
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Groups, besides the template's `Admins`.
    #[serde(deserialize_with = "yaml::or_default")]
    pub admins: Vec<String>,
    /// Groups that may read the audit trail and view everything, and change nothing.
    #[serde(deserialize_with = "yaml::or_default")]
    pub auditors: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub groups: BTreeMap<String, Vec<Member>>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub sign_in: SignIn,
    /// Roles whose trust policy pins the session's name to the person.
    #[serde(deserialize_with = "yaml::or_default")]
    pub personal_roles: Vec<String>,
    /// Each person's accounts.
    #[serde(deserialize_with = "yaml::or_default")]
    pub people: BTreeMap<String, Vec<String>>,
    /// A team's keys, for the pipelines that have no team.
    #[serde(deserialize_with = "yaml::or_default")]
    pub access: Team,
    #[serde(deserialize_with = "yaml::or_default")]
    pub teams: BTreeMap<String, Team>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub gates: Vec<ProjectGate>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub connectors: BTreeMap<String, Connector>,
    /// A folder of Rego, relative to the file.
    pub policies: Option<String>,
    /// A folder of JSON and YAML that policies find under `data`, relative to the file.
    pub policy_data: Option<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub checks: Checks,
    /// By host.
    #[serde(deserialize_with = "yaml::or_default")]
    pub registries: BTreeMap<String, Registry>,
    /// A file of certificates in PEM, relative to the file.
    pub ca_bundle: Option<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub tools: BTreeMap<String, Tool>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub engines: Engines,
    /// Pipelines that are read from git, and can be changed nowhere else.
    #[serde(deserialize_with = "yaml::or_default")]
    pub repositories: BTreeMap<String, PipelineRepository>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub freezes: BTreeMap<String, Freeze>,
    /// Folders of Rego for policy steps, by name.
    #[serde(deserialize_with = "yaml::or_default")]
    pub policy_sets: BTreeMap<String, String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub selectors: BTreeMap<String, Selector>,
    /// By name, what outputs mean to the steps that deploy.
    #[serde(deserialize_with = "yaml::or_default")]
    pub infrastructure: BTreeMap<String, BTreeMap<String, Value>>,
    pub variables: Value,
    #[serde(deserialize_with = "yaml::or_default")]
    pub notifications: BTreeMap<String, Channel>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub pools: BTreeMap<String, Pool>,
    /// Resource types that `runner: auto` takes for slow, besides those it knows.
    #[serde(deserialize_with = "yaml::or_default")]
    pub slow_types: Vec<String>,
}

/// Which claims of an ID token say what.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignIn {
    /// Names the person, in the place of a verified `email` or else `sub`.
    pub identity_claim: Option<String>,
    /// What `groups` means under `signed_in`.
    pub groups_claim: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "an ARN pattern, or {claims: {NAME: VALUE}} with each value in quotes if it is not text"
)]
pub enum Member {
    Arn(String),
    Token { claims: BTreeMap<String, String> },
    Person { signed_in: BTreeMap<String, String> },
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Team {
    /// Groups. They own the team's pipelines, and have every right over them.
    #[serde(deserialize_with = "yaml::or_default")]
    pub members: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub view: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub start: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub approve: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub read_sensitive: Vec<String>,
    /// What its pipelines may use. `*` matches any text.
    #[serde(deserialize_with = "yaml::or_default")]
    pub roles: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub secrets: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub connectors: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub deploy: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub registries: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub pools: Vec<String>,
    /// A pipeline that names one of these as its `project`, and no team, is this team's.
    #[serde(deserialize_with = "yaml::or_default")]
    pub projects: Vec<String>,
}

/// What the steps that name it are given, as a Harness delegate would have it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    pub runner: Option<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub tools: Vec<String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub env: BTreeMap<String, String>,
    /// For scripts.
    pub role: Option<String>,
    /// For plans and applies, as are the rest.
    pub roles: Option<Roles>,
    pub federation: Option<Federation>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub plan_env: BTreeMap<String, String>,
    #[serde(deserialize_with = "yaml::or_default")]
    pub apply_env: BTreeMap<String, String>,
    pub engine: Option<String>,
}

/// What an admin sends.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Configuration {
    /// The project file.
    pub text: String,
    /// Rego sources by path.
    #[serde(default)]
    pub policies: BTreeMap<String, String>,
    /// The same for each policy set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub policy_sets: BTreeMap<String, BTreeMap<String, String>>,
    /// The files of `policy_data`, by their paths in it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub policy_data: BTreeMap<String, String>,
    /// The content of the file that `ca_bundle` names.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ca_bundle: String,
}

/// Which configuration is in force. It is in the bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InForce {
    pub digest: Option<Digest>,
}

impl Project {
    pub fn read(text: &str) -> Result<Self, Vec<Problem>> {
        let mut project: Self = yaml::read::<Option<Self>>(text)
            .map_err(|problem| vec![problem])?
            .unwrap_or_default();
        let (top, mut faults) = (Place::default(), Vec::new());
        let numbers = yaml::Numbers::of(text);
        project.variables = numbers.restore(&top.at("variables"), &project.variables);
        for (name, definition) in &mut project.infrastructure {
            definition.iter_mut().for_each(|(key, value)| {
                *value = numbers.restore(&top.at("infrastructure").at(name).at(key), value)
            });
        }
        let mut fault = |place: Place, message: &str, hint: &str| {
            faults.push(Fault {
                place,
                message: message.to_owned(),
                hint: hint.to_owned(),
            })
        };
        if !project.access.projects.is_empty() {
            fault(
                top.at("access").at("projects"),
                "`projects` gives pipelines to a team, and `access` is for those that have none",
                "move it to a team",
            );
        }
        let teams = (project.teams.iter()).map(|(name, team)| (top.at("teams").at(name), team));
        let teams = teams.chain([(top.at("access"), &project.access)]);
        let rights = teams.flat_map(|(place, team)| {
            let lists = [
                ("members", &team.members),
                ("view", &team.view),
                ("start", &team.start),
                ("approve", &team.approve),
                ("read_sensitive", &team.read_sensitive),
            ];
            lists.map(|(key, groups)| (place.at(key), groups))
        });
        for (place, groups) in rights.chain([
            (top.at("admins"), &project.admins),
            (top.at("auditors"), &project.auditors),
        ]) {
            for group in groups
                .iter()
                .filter(|group| !project.groups.contains_key(*group))
            {
                fault(
                    place.clone(),
                    &format!("there is no group `{group}`"),
                    &suggest(group, "groups", project.groups.keys()),
                );
            }
        }
        for (name, members) in &project.groups {
            for (index, member) in members.iter().enumerate() {
                let place = top.at("groups").at(name).at(index);
                match member {
                    Member::Arn(pattern)
                        if !pattern.starts_with("arn:")
                            && !crate::git_host::HostKind::has_account(pattern) =>
                    {
                        fault(
                            place,
                            "a member is an ARN pattern, {claims: ...}, {signed_in: ...}, github:NAME, gitlab:NAME, gitea:NAME or bitbucket:ACCOUNT_ID",
                            "write arn:aws:iam::*:user/NAME",
                        )
                    }
                    Member::Token { claims } | Member::Person { signed_in: claims }
                        if claims.is_empty() =>
                    {
                        fault(
                            place,
                            "with no claims, every token of the issuer would match",
                            "name at least one claim",
                        )
                    }
                    _ => {}
                }
            }
        }
        project.check_hosts(&mut fault);
        project.check_people(&mut fault);
        project.check_gates(&mut fault);
        project.check_repositories(&mut fault);
        project.check_freezes(&mut fault);
        if faults.is_empty() {
            Ok(project)
        } else {
            Err(yaml::locate(text, faults))
        }
    }
}
