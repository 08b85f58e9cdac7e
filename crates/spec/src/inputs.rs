//! Everything that a plan is made from. Revisions keep it, so a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Digest, Failure, ProvisionerId, Span, Workspace};
use plangate_expression::{Expression, Known, Producer, Template};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    engine::{Choice, EngineName},
    federation::Federation,
    flags::Flags,
    hooks::{Hook, Moment},
    placement::RunnerChoice,
    report::PlanFacts,
    terragrunt,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub source: Source,
    /// The root module's folder, relative to the top of the source.
    pub folder: String,
    #[serde(default)]
    pub engine: EngineName,
    /// `None` is the deployment's default.
    pub engine_version: Option<String>,
    /// The pipeline names no engine, so the configuration's files must not speak for another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_default_engine: bool,
    /// The engine may take over a state that the other one wrote.
    #[serde(default)]
    pub switch_engine: bool,
    pub workspace: Workspace,
    pub vars: BTreeMap<String, Expression>,
    /// A later one wins over an earlier, and `vars` over all.
    #[serde(default)]
    pub var_files: Vec<ValuesFile>,
    pub backend_config: BTreeMap<String, Expression>,
    #[serde(default)]
    pub backend_files: Vec<ValuesFile>,
    pub env: BTreeMap<String, Expression>,
    pub targets: Vec<String>,
    /// The provisioner's own `targets`, if a run has narrowed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_targets: Option<Vec<String>>,
    pub replace: Vec<String>,
    #[serde(default)]
    pub flags: Flags,
    #[serde(default)]
    pub tools: Vec<String>,
    /// For private modules, besides the source's own.
    #[serde(default)]
    pub connectors: Vec<String>,
    #[serde(default)]
    pub runner: RunnerChoice,
    #[serde(default)]
    pub export_text: bool,
    #[serde(default)]
    pub sensitive_outputs: bool,
    /// How long an apply waits for a lock that someone else holds in the configuration's own backend.
    pub lock_timeout: Span,
    pub plan: Access,
    pub apply: Access,
    /// The run's own ref, in the place of the source's.
    pub reference: Option<String>,
    /// In the order that they run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    #[serde(default, skip_serializing_if = "Links::is_empty")]
    pub links: Links,
    /// Those of `vars` with a number that YAML spells another way, such as `+44` or `0x1F`, with that number as text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vars_as_text: BTreeMap<String, Expression>,
    /// The state is managed even if the configuration has a backend.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub managed_state: bool,
}

/// The provisioners that one depends on, apart from those that its expressions name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Links {
    pub depends_on: BTreeSet<ProvisionerId>,
    /// By the name of the `terraform_remote_state` that is served their outputs.
    pub remote_state: BTreeMap<String, ProvisionerId>,
    /// Terragrunt's dependencies, by the way from this unit's folder to theirs.
    pub units: BTreeMap<String, ProvisionerId>,
}

impl Links {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Those whose outputs its jobs are given.
    pub fn served(&self) -> impl Iterator<Item = &ProvisionerId> {
        self.remote_state.values().chain(self.units.values())
    }

    /// Those that it comes after.
    pub fn all(&self) -> impl Iterator<Item = &ProvisionerId> {
        self.depends_on.iter().chain(self.remote_state.values())
    }

    pub fn rename(&mut self, from: &ProvisionerId, to: &ProvisionerId) {
        if self.depends_on.remove(from) {
            self.depends_on.insert(to.clone());
        }
        let served = self
            .remote_state
            .values_mut()
            .chain(self.units.values_mut());
        served
            .filter(|id| *id == from)
            .for_each(|id| *id = to.clone());
    }

    pub fn retain(&mut self, is_kept: impl Fn(&ProvisionerId) -> bool) {
        self.depends_on.retain(&is_kept);
        self.remote_state.retain(|_, id| is_kept(id));
        self.units.retain(|_, id| is_kept(id));
    }
}

/// What only one of plan and apply is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub role: Option<String>,
    pub env: BTreeMap<String, Expression>,
    #[serde(default, skip_serializing_if = "Federation::is_empty")]
    pub federation: Federation,
}

/// Variables, or a backend's settings, in HCL or JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValuesFile {
    /// Relative to the root module.
    Local {
        path: String,
        optional: bool,
    },
    Inline(Template),
    /// `paths` are relative to the top of `source`. With none, the source is itself the file.
    Remote {
        id: String,
        source: Source,
        paths: Vec<String>,
        optional: bool,
    },
}

/// A URL may be relative to its connector's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Upload(Digest),
    Git {
        url: String,
        reference: GitReference,
        connector: Option<String>,
    },
    /// One object, or all under a prefix that ends with a slash.
    S3 {
        archive: Archive,
        region: Option<String>,
    },
    Url(Archive),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub url: String,
    pub connector: Option<String>,
    pub sha256: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitReference {
    DefaultBranch,
    Branch(String),
    Tag(String),
    Commit(String),
    /// Two commits, merged in the runner. Only a preview has it.
    Merge {
        base: String,
        head: String,
    },
}

impl Source {
    /// Makes a git source give this commit, whatever its branch has come to hold.
    pub fn pin(&mut self, commit: &str) {
        self.point_to(GitReference::Commit(commit.to_owned()));
    }

    pub fn point_to(&mut self, wanted: GitReference) {
        if let Self::Git { reference, .. } = self {
            *reference = wanted;
        }
    }

    pub fn is_merge(&self) -> bool {
        matches!(
            self,
            Self::Git {
                reference: GitReference::Merge { .. },
                ..
            }
        )
    }

    /// Its URL as written, and its connector.
    pub fn address(&self) -> Option<(&str, Option<&str>)> {
        match self {
            Self::Upload(_) => None,
            Self::Git { url, connector, .. }
            | Self::S3 {
                archive: Archive { url, connector, .. },
                ..
            }
            | Self::Url(Archive { url, connector, .. }) => Some((url, connector.as_deref())),
        }
    }
}

impl Inputs {
    pub fn choice(&self) -> Choice {
        Choice {
            name: self.engine,
            version: self.engine_version.clone(),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &ValuesFile> {
        self.var_files.iter().chain(&self.backend_files)
    }

    /// The configuration's, then those of its files.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let others = self.files().filter_map(|file| match file {
            ValuesFile::Remote { source, .. } => Some(source),
            _ => None,
        });
        [&self.source].into_iter().chain(others)
    }

    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        let others = self
            .var_files
            .iter_mut()
            .chain(&mut self.backend_files)
            .filter_map(|file| match file {
                ValuesFile::Remote { source, .. } => Some(source),
                _ => None,
            });
        [&mut self.source].into_iter().chain(others)
    }

    /// Whether a push could change what it plans.
    pub fn may_move(&self) -> bool {
        let is_named = |source: &Source| matches!(source, Source::Git { reference, .. } if !matches!(reference, GitReference::Commit(_) | GitReference::Merge { .. }));
        self.reference.is_some() || self.sources().any(is_named)
    }

    pub fn shares_a_source_with(&self, other: &Inputs) -> bool {
        self.sources()
            .any(|own| other.sources().any(|source| source == own))
    }

    /// Takes the commits that `earlier`, a plan of the same run, found for the sources that the two share.
    pub fn promote(&mut self, earlier: &Inputs, facts: &PlanFacts) {
        let files = earlier.files().filter_map(|file| match file {
            ValuesFile::Remote { id, source, .. } => Some((source, facts.commits.get(id)?)),
            _ => None,
        });
        for (shared, commit) in facts
            .commit
            .iter()
            .map(|commit| (&earlier.source, commit))
            .chain(files)
            .filter(|(source, _)| !source.is_merge())
        {
            self.reference.take_if(|_| self.source == *shared);
            self.sources_mut()
                .filter(|source| *source == shared)
                .for_each(|source| source.pin(commit));
        }
    }

    pub fn uploads(&self) -> BTreeSet<Digest> {
        let upload = |source: &Source| {
            if let Source::Upload(digest) = source {
                Some(*digest)
            } else {
                None
            }
        };
        self.sources().filter_map(upload).collect()
    }

    pub fn all_connectors(&self) -> impl Iterator<Item = &str> {
        self.sources()
            .filter_map(|source| source.address()?.1)
            .chain(self.connectors.iter().map(String::as_str))
    }

    pub fn has_hook(&self, moment: Moment) -> bool {
        self.hooks.iter().any(|hook| hook.moment == moment)
    }

    pub fn uses_terragrunt(&self) -> bool {
        self.tools.iter().any(|tool| tool == terragrunt::NAME)
    }

    /// The outputs that its expressions name, with the provisioner of each.
    pub fn named_outputs(&self) -> impl Iterator<Item = (&ProvisionerId, &str)> {
        let outputs = self.expressions().flat_map(Expression::outputs);
        outputs.filter_map(|output| match &output.producer {
            Producer::Provisioner(id) => Some((id, output.name.as_str())),
            Producer::Step { .. } => None,
        })
    }

    /// Every provisioner that it reads or comes after.
    pub fn upstream(&self) -> BTreeSet<&ProvisionerId> {
        let named = self.named_outputs().map(|(id, _)| id);
        named.chain(self.links.all()).collect()
    }

    /// The same, and the Terragrunt units that it may read.
    pub fn dependencies(&self) -> BTreeSet<&ProvisionerId> {
        let mut all = self.upstream();
        all.extend(self.links.units.values());
        all
    }

    /// Every provisioner whose outputs it reads.
    pub fn reads(&self) -> BTreeSet<ProvisionerId> {
        let named = self.named_outputs().map(|(id, _)| id);
        named.chain(self.links.served()).cloned().collect()
    }

    /// Those of the apply's hooks, or of the plan's.
    pub fn of_hooks(&self, of_apply: bool) -> impl Iterator<Item = &Expression> {
        let hooks = self
            .hooks
            .iter()
            .filter(move |hook| hook.moment.is_of_apply() == of_apply);
        hooks.flat_map(|hook| hook.env.values())
    }

    pub fn configures_backend(&self) -> bool {
        !self.backend_config.is_empty() || !self.backend_files.is_empty()
    }

    /// Those that plan and apply have in common.
    pub fn shared(&self) -> impl Iterator<Item = &Expression> {
        let inline = self.files().filter_map(|file| match file {
            ValuesFile::Inline(template) => Some(template.expressions()),
            _ => None,
        });
        self.vars
            .values()
            .chain(self.backend_config.values())
            .chain(self.env.values())
            .chain(inline.flatten())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.shared()
            .chain(self.plan.env.values())
            .chain(self.apply.env.values())
            .chain(self.hooks.iter().flat_map(|hook| hook.env.values()))
    }

    /// Each expression, under a name for its place.
    pub fn places(&mut self) -> Vec<(String, &mut Expression)> {
        let mut maps = vec![
            ("vars".to_owned(), &mut self.vars),
            ("vars_as_text".to_owned(), &mut self.vars_as_text),
            ("backend_config".to_owned(), &mut self.backend_config),
            ("env".to_owned(), &mut self.env),
            ("plan_env".to_owned(), &mut self.plan.env),
            ("apply_env".to_owned(), &mut self.apply.env),
        ];
        let hooks = self.hooks.iter_mut().enumerate();
        maps.extend(hooks.map(|(index, hook)| (format!("hook {index}"), &mut hook.env)));
        let mut places = Vec::new();
        for (map, entries) in maps {
            let entries = entries.iter_mut();
            places.extend(entries.map(|(name, expression)| (format!("{map} {name}"), expression)));
        }
        let files = self.var_files.iter_mut().chain(&mut self.backend_files);
        for (file, values) in files.enumerate() {
            if let ValuesFile::Inline(template) = values {
                let parts = template.expressions_mut().enumerate();
                places.extend(
                    parts.map(|(part, expression)| (format!("file {file} {part}"), expression)),
                );
            }
        }
        places
    }

    pub fn bind(&mut self, known: &Known) -> Result<(), Failure> {
        let mut places = self.places().into_iter();
        places.try_for_each(|(_, expression)| expression.bind(known))
    }
}
