//! What a push or a pull request touches of a pipeline.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{
    Digest, Failure, ProvisionerId,
    pattern::holds,
    urls::{git_url, is_same_repository, repository_of},
};
use plangate_spec::{Action, GitReference, Inputs, Origin, PlanSpec, RunSpec, Source, ValuesFile};

use crate::{
    definition::join,
    git_host::Repository,
    project::{Connector, PipelineRepository, Project},
    source_scan::Reads,
};

/// Whether any of the `changed` files is among `paths`. A submodule is one changed path, whatever changed inside it.
pub fn reads_any<'a>(paths: &[String], changed: impl IntoIterator<Item = &'a String>) -> bool {
    changed.into_iter().any(|file| {
        paths
            .iter()
            .any(|path| holds(path, file) || holds(file, path))
    })
}

impl Reads {
    pub fn include_any<'a>(&self, changed: impl IntoIterator<Item = &'a String>) -> bool {
        let changed = changed.into_iter();
        reads_any(
            &self.paths,
            changed.filter(|file| !self.unread.contains(file)),
        )
    }
}

impl Project {
    /// The repository at a whole `url`, under the connector that takes its webhooks if one does. `named` is tried first.
    pub fn repository_at(&self, url: &str, named: Option<&str>) -> Repository {
        let (_, path) = repository_of(url);
        let at = |(name, connector): (&String, &Connector)| {
            // A host that is served under a path has its API there too.
            let api_path = connector
                .api
                .as_ref()
                .map(|api| repository_of(api).1)
                .unwrap_or_default();
            let prefix = api_path
                .split_once("/api/v")
                .map_or("", |(prefix, _)| prefix);
            let repository = Repository {
                connector: name.clone(),
                path: path
                    .strip_prefix(&format!("{prefix}/"))
                    .unwrap_or(&path)
                    .to_owned(),
                ..Repository::default()
            };
            let is_its = connector.host.is_some()
                && connector.webhook_secret.is_some()
                && holds(&repository_of(&connector.url).1, &path)
                && repository.is_at(&connector.url, connector.api.as_deref(), url);
            is_its.then_some(repository)
        };
        let first = named.and_then(|name| self.connectors.get_key_value(name));
        let hosted = first.into_iter().chain(&self.connectors).find_map(at);
        hosted.unwrap_or_else(|| Repository {
            path: url.to_owned(),
            ..Repository::default()
        })
    }

    /// The same for every way to a branch. Two git hosts on one machine differ only in their ports.
    pub fn branch_name(
        &self,
        url: &str,
        connector: Option<&str>,
        branch: &str,
    ) -> Result<String, Failure> {
        let url = self.whole_url(url, connector)?;
        let host = self
            .connectors
            .get(&self.repository_at(&url, connector).connector);
        let port = host
            .and_then(|host| git_url(&host.url))
            .filter(|base| base.scheme().starts_with("http"))
            .and_then(|base| base.port());
        let name = format!("{:?} {port:?} {branch}", repository_of(&url));
        Ok(Digest::of(name).hex())
    }

    /// The repository and the branch that a source follows, if it follows one. The default branch has an empty name.
    pub fn branch_of(&self, source: &Source) -> Option<(Repository, String)> {
        let Source::Git {
            url,
            reference,
            connector,
        } = source
        else {
            return None;
        };
        let name = match reference {
            GitReference::Branch(name) => name.clone(),
            GitReference::DefaultBranch => String::new(),
            _ => return None,
        };
        let url = self.whole_url(url, connector.as_deref()).ok()?;
        Some((self.repository_at(&url, connector.as_deref()), name))
    }
}

/// One branch of one repository.
pub struct Branch<'a> {
    pub project: &'a Project,
    pub repository: &'a Repository,
    pub name: &'a str,
}

impl<'a> Branch<'a> {
    /// Its entries under the project file's `repositories`.
    pub fn entries(&self) -> impl Iterator<Item = (&'a String, &'a PipelineRepository)> {
        self.project
            .repositories
            .iter()
            .filter(|(name, entry)| self.feeds(&entry.origin(name, "").source()))
    }

    pub fn feeds(&self, source: &Source) -> bool {
        let Source::Git {
            url,
            reference,
            connector,
        } = source
        else {
            return false;
        };
        let named = |name: &str| self.project.connectors.get(name);
        let whole = self.project.whole_url(url, connector.as_deref()).ok();
        let follows = match reference {
            GitReference::Branch(name) => name == self.name,
            GitReference::DefaultBranch => self.repository.default_branch == self.name,
            _ => false,
        };
        let is_here = |url: String| match named(&self.repository.connector) {
            Some(host) => self.repository.is_at(&host.url, host.api.as_deref(), &url),
            None => {
                is_same_repository(&self.repository.path, &url)
                    && !self
                        .project
                        .repository_at(&url, connector.as_deref())
                        .has_host()
            }
        };
        follows && whole.is_some_and(is_here)
    }

    /// The folders and files of this branch that a plan reads. `reached` are those that its configuration does, if that is known.
    pub fn paths(&self, inputs: &Inputs, reached: Option<&Vec<String>>) -> Vec<String> {
        let mut paths = Vec::new();
        if self.feeds(&inputs.source) {
            paths.extend(reached.cloned().unwrap_or(vec![String::new()]));
            paths.push(inputs.folder.clone());
        }
        for file in inputs.files() {
            match file {
                ValuesFile::Local { path, .. } if self.feeds(&inputs.source) => {
                    paths.extend(join(&inputs.folder, path))
                }
                ValuesFile::Remote {
                    source, paths: own, ..
                } if self.feeds(source) => paths.extend(own.clone()),
                _ => {}
            }
        }
        paths
    }

    /// The provisioners that follow this branch, each with whether it reads any of `changed`. `None` is all files.
    pub fn touched(
        &self,
        spec: &RunSpec,
        reads_of: impl Fn(&ProvisionerId, &Inputs) -> Reads,
        changed: Option<&BTreeSet<String>>,
    ) -> BTreeMap<ProvisionerId, bool> {
        let mut touched = BTreeMap::new();
        for (id, inputs) in spec
            .plans()
            .filter(|(_, inputs)| inputs.sources().any(|source| self.feeds(source)))
        {
            *touched.entry(id.clone()).or_default() |=
                changed.is_none_or(|files| reads_of(id, inputs).include_any(files));
        }
        touched
    }

    /// Has the spec's plans take `reference` in the place of this branch.
    pub fn replace(&self, spec: &mut RunSpec, reference: &GitReference) {
        let sources = spec.inputs_mut().flat_map(Inputs::sources_mut);
        for source in sources.filter(|source| self.feeds(source)) {
            source.point_to(reference.clone());
        }
    }

    /// Makes a preview's spec plan only `provisioners`, side by side, with `reference` in the place of this branch.
    pub fn preview(
        &self,
        spec: &mut RunSpec,
        reference: &GitReference,
        provisioners: &BTreeSet<ProvisionerId>,
    ) {
        let mut stages: Vec<_> = std::mem::take(&mut spec.waves)
            .into_iter()
            .flatten()
            .collect();
        for stage in &mut stages {
            stage.steps.retain(|step| match &step.action {
                Action::Plan(PlanSpec {
                    provisioner,
                    origin: Origin::Inputs(_),
                    destroy: false,
                }) => provisioners.contains(provisioner),
                _ => false,
            });
        }
        stages.retain(|stage| !stage.steps.is_empty());
        spec.waves = vec![stages];
        self.replace(spec, reference);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hosts_on_one_machine_have_branches_of_their_own_over_https_and_ssh_alike() {
        let secret = "\"<+secrets.getValue('s')>\"";
        let connector = |port: u16| {
            format!(
                "{{url: 'https://example.com:{port}/acme', host: gitea, token: {secret}, webhook_secret: {secret}}}"
            )
        };
        let text = format!(
            "connectors: {{a: {}, b: {}}}",
            connector(3000),
            connector(4000)
        );
        let project = Project::read(&text).unwrap();
        let name = |url: &str, connector| project.branch_name(url, connector, "main").unwrap();
        assert_ne!(name("infra", Some("a")), name("infra", Some("b")));
        assert_eq!(
            name("infra", Some("a")),
            name("ssh://git@example.com:22/acme/infra.git", None)
        );
    }
}
