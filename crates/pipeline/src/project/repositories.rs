//! The repositories that pipelines are read from.

use plangate_base::{
    Failure,
    ids::{is_name, is_ref_name},
    pattern::PathPatterns,
    text::suggest,
    urls::within,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Project, secrets::OnFault};
use crate::{
    definition::GitOrigin,
    yaml::{OneOrMore, Place},
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PipelineRepository {
    pub git: String,
    /// Whoever can push to it decides what its pipelines do.
    #[serde(default = "main")]
    pub branch: String,
    pub connector: Option<String>,
    /// The team of all its pipelines.
    pub team: Option<String>,
    /// Patterns for the files.
    pub pipelines: OneOrMore,
}

fn main() -> String {
    "main".to_owned()
}

impl PipelineRepository {
    /// Those of its pipeline files.
    pub fn patterns(&self) -> Result<PathPatterns, Failure> {
        PathPatterns::new(&self.pipelines.0)
    }

    /// `name` is the repository's own.
    pub fn origin(&self, name: &str, file: &str) -> GitOrigin {
        GitOrigin {
            repository: name.to_owned(),
            url: self.git.clone(),
            connector: self.connector.clone(),
            branch: self.branch.clone(),
            file: file.to_owned(),
        }
    }
}

impl Project {
    /// A source's URL, which may be relative to its connector's.
    pub fn whole_url(&self, url: &str, connector: Option<&str>) -> Result<String, Failure> {
        connector.map_or(Ok(url.to_owned()), |name| {
            within(&self.connector(name)?.url, url)
        })
    }

    pub(super) fn check_repositories(&self, fault: OnFault<'_>) {
        for (name, repository) in &self.repositories {
            let place = Place::default().at("repositories").at(name);
            let PipelineRepository {
                git,
                branch,
                connector,
                team,
                pipelines,
            } = repository;
            if !is_name(name) || name.len() > 64 {
                fault(
                    place.clone(),
                    "this cannot name a repository",
                    "use up to 64 letters, digits, `_` and `-`",
                );
            }
            self.check_under(connector.as_deref(), git, &place, fault);
            if let Ok(Err((message, hint))) = self
                .whole_url(git, connector.as_deref())
                .map(|url| crate::git_host::check_git_url(&url))
            {
                fault(place.at("git"), message, hint);
            }
            if !is_ref_name(branch) {
                fault(
                    place.at("branch"),
                    "git does not allow this name for a branch",
                    "leave out spaces, `..` and any of ~^:?*[\\",
                );
            }
            if pipelines.0.is_empty() {
                fault(
                    place.at("pipelines"),
                    "`pipelines` names no file",
                    "write it like [\"pipelines/*.yaml\"]",
                );
            }
            if let Some(team) = team.as_ref().filter(|team| !self.teams.contains_key(*team)) {
                fault(
                    place.at("team"),
                    &format!("there is no team `{team}`"),
                    &suggest(team, "teams", self.teams.keys()),
                );
            } else if let Some(Err(failure)) = connector
                .as_ref()
                .filter(|name| self.connectors.contains_key(*name))
                .map(|name| self.granted_connector(team.as_deref(), name))
            {
                fault(place.at("connector"), &failure.message, &failure.hint);
            }
        }
    }
}
