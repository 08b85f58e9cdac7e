//! Who has a module, a provider, an engine, a type or an object live.

use plangate_base::{Code, Digest, Failure, pattern::fits};
use plangate_plan::state::ManagedObject;
use plangate_spec::version_range::VersionRange;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Contents;

/// Of the objects that have one id.
const MOST_OBJECTS: usize = 50;

/// A provisioner must have all that is asked for.
#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Criteria {
    /// `SOURCE[@RANGE]`, or a part of the source between slashes.
    pub module: Option<String>,
    /// `NAME[@RANGE]`, such as `aws@<6`.
    pub provider: Option<String>,
    /// `opentofu` or `terraform`, with `@RANGE` if you like.
    pub engine: Option<String>,
    /// A type of resource, in which `*` matches any text.
    #[param(rename = "type")]
    pub r#type: Option<String>,
    /// An object's whole id or ARN.
    pub id: Option<String>,
    /// Only those whose engine has warned of something deprecated.
    #[serde(default)]
    pub deprecated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MatchKind {
    Module,
    Provider,
    Engine,
    Type,
    Object,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Match {
    pub kind: MatchKind,
    /// A module's source, a provider's or an engine's name, or a type.
    pub name: String,
    pub version: Option<String>,
    /// Of an object, or of the first call of a module in this version.
    pub address: Option<String>,
    /// Of the objects of a type.
    pub count: Option<u32>,
}

/// A name, and the versions of it that count.
struct Versioned {
    name: String,
    range: Option<VersionRange>,
}

pub struct Search {
    module: Option<Versioned>,
    provider: Option<Versioned>,
    engine: Option<Versioned>,
    r#type: Option<String>,
    pub id: Option<String>,
    deprecated: bool,
}

/// The names in a source, without what only says how to fetch it.
fn names_in(source: &str) -> Vec<String> {
    let source = source.split('?').next().unwrap_or_default().to_lowercase();
    let after = |text: &'_ str, mark: &str| text.rsplit(mark).next().unwrap_or_default().to_owned();
    let address = after(&after(&after(&source, "::"), "://"), "@");
    let names = address
        .split(['/', ':'])
        .map(|name| name.trim_end_matches(".git"));
    names
        .filter(|name| !["", ".", ".."].contains(name))
        .map(str::to_owned)
        .collect()
}

impl Versioned {
    fn read(text: &str) -> Result<Self, Failure> {
        // The `@` of `git@host:path` has more of the source after it.
        let parts = text
            .rsplit_once('@')
            .filter(|(_, rest)| !rest.contains([':', '/']));
        let (name, range) = match parts.or(text.split_once("?ref=")) {
            Some((name, range)) => (name, Some(range)),
            None => (text, None),
        };
        let hint = "write one such as 5, 5.1.0, '<6', '~> 5.1' or '>= 5, < 6'";
        let range = range
            .map(str::parse)
            .transpose()
            .map_err(|cause| Failure::new(Code::InvalidRequest, cause, hint))?;
        if names_in(name).is_empty() {
            return Err(Failure::new(
                Code::InvalidRequest,
                format!("`{text}` has no name in it"),
                "write NAME or NAME@RANGE",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            range,
        })
    }

    fn has_version(&self, version: Option<&String>) -> bool {
        (self.range.as_ref())
            .is_none_or(|range| version.is_some_and(|version| range.contains(version)))
    }

    fn is_part_of(&self, source: &str) -> bool {
        let (wanted, all) = (names_in(&self.name), names_in(source));
        let is_it = |part: &[String]| {
            wanted
                .iter()
                .zip(part)
                .all(|(wanted, name)| fits(wanted, name))
        };
        all.windows(wanted.len()).any(is_it)
    }

    /// With or without the namespace, and any host before that.
    fn is_provider(&self, name: &str) -> bool {
        let (wanted, own) = (names_in(&self.name), names_in(name));
        wanted
            .iter()
            .rev()
            .zip(own.iter().rev())
            .all(|(wanted, own)| fits(wanted, own))
    }
}

impl Match {
    fn new(kind: MatchKind, name: &str, version: Option<&String>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            version: version.cloned(),
            address: None,
            count: None,
        }
    }

    /// Those of the `objects` that have this id or ARN.
    pub fn of_objects(objects: &[ManagedObject], id: &str) -> Vec<Self> {
        let wanted = Digest::of(id);
        let owning = objects
            .iter()
            .filter(|object| object.names.contains(&wanted));
        let as_match = |object: &ManagedObject| Self {
            address: Some(object.address.clone()),
            ..Self::new(MatchKind::Object, &object.r#type, None)
        };
        owning.take(MOST_OBJECTS).map(as_match).collect()
    }
}

impl Search {
    pub fn new(criteria: Criteria) -> Result<Self, Failure> {
        let read = |text: &Option<String>| text.as_deref().map(Versioned::read).transpose();
        let mut engine = read(&criteria.engine)?;
        if let Some(Versioned { name, .. }) = &mut engine {
            *name = match name.to_lowercase().as_str() {
                "opentofu" | "tofu" => "opentofu".to_owned(),
                "terraform" => "terraform".to_owned(),
                _ => {
                    return Err(Failure::new(
                        Code::InvalidRequest,
                        format!("there is no engine `{name}`"),
                        "use `opentofu` or `terraform`",
                    ));
                }
            };
        }
        let asked = [
            &criteria.module,
            &criteria.provider,
            &criteria.engine,
            &criteria.r#type,
            &criteria.id,
        ];
        if asked.iter().all(|text| text.is_none()) && !criteria.deprecated {
            return Err(Failure::new(
                Code::InvalidRequest,
                "there is nothing to look for",
                "give a module, a provider, an engine, a type or an id",
            ));
        }
        Ok(Self {
            module: read(&criteria.module)?,
            provider: read(&criteria.provider)?,
            engine,
            r#type: criteria.r#type,
            id: criteria.id,
            deprecated: criteria.deprecated,
        })
    }

    /// What it has of all that is asked, but for an id, which only its list can tell. `None` if it lacks any of that.
    pub fn matches(&self, contents: &Contents) -> Option<Vec<Match>> {
        if self.id.as_ref().is_some_and(|id| !contents.may_have(id)) {
            return None;
        }
        let modules = self.module.as_ref().map(|wanted| {
            let calls = contents.modules.iter();
            let calls = calls.filter(|call| {
                wanted.is_part_of(&call.source) && wanted.has_version(call.version.as_ref())
            });
            Vec::from_iter(calls.map(|call| Match {
                address: Some(call.address.clone()),
                ..Match::new(MatchKind::Module, &call.source, call.version.as_ref())
            }))
        });
        let providers = self.provider.as_ref().map(|wanted| {
            let all = contents.providers.iter();
            let all = all.filter(|(name, version)| {
                wanted.is_provider(name) && wanted.has_version(Some(version))
            });
            Vec::from_iter(
                all.map(|(name, version)| Match::new(MatchKind::Provider, name, Some(version))),
            )
        });
        let engines = self.engine.as_ref().map(|wanted| {
            let own = contents.engine.iter();
            let own = own.filter(|(name, version)| {
                *name == wanted.name && wanted.has_version(Some(version))
            });
            Vec::from_iter(
                own.map(|(name, version)| Match::new(MatchKind::Engine, name, Some(version))),
            )
        });
        let types = self.r#type.as_ref().map(|wanted| {
            let all = contents.types.iter().filter(|(name, _)| fits(wanted, name));
            Vec::from_iter(all.map(|(name, count)| Match {
                count: Some(*count),
                ..Match::new(MatchKind::Type, name, None)
            }))
        });
        let found = Vec::from_iter([modules, providers, engines, types].into_iter().flatten());
        let lacks_any =
            found.iter().any(Vec::is_empty) || self.deprecated && contents.deprecations.is_empty();
        (!lacks_any).then(|| found.concat())
    }
}

#[cfg(test)]
mod tests {
    use plangate_plan::versions::ModuleCall;

    use super::*;

    fn contents() -> Contents {
        let call = |address: &str, source, version: Option<&str>| {
            ModuleCall::new(address.to_owned(), source, version.map(str::to_owned))
        };
        Contents {
            modules: vec![
                call(
                    "registry",
                    "registry.example.com/acme/vpc/aws",
                    Some("5.1.0"),
                ),
                call(
                    "git",
                    "git::ssh://git@example.com/acme/modules.git//net/vpc?ref=v1.2.0",
                    None,
                ),
                call("local", "./modules/vpc-peering", None),
            ],
            providers: [("hashicorp/aws".to_owned(), "5.9.0".to_owned())].into(),
            ..Contents::new("p".parse().unwrap())
        }
    }

    #[test]
    fn a_module_is_found_however_its_source_is_spelt() {
        for (module, expected) in [
            ("acme/vpc/aws", "registry"),
            ("vpc", "registry git"),
            ("vpc@<2", "git"),
            ("git@example.com:acme/modules.git", "git"),
            (
                "git::https://example.com/acme/modules.git//net/vpc?ref=v1.2.0",
                "git",
            ),
            ("https://example.com/acme/modules?ref=v2", ""),
            ("../../modules/vpc-peering", "local"),
            ("vp", ""),
        ] {
            let search = Search::new(Criteria {
                module: Some(module.to_owned()),
                ..Criteria::default()
            });
            let found = search.unwrap().matches(&contents()).unwrap_or_default();
            let addresses = Vec::from_iter(found.into_iter().filter_map(|one| one.address));
            assert_eq!(addresses.join(" "), expected, "{module}");
        }
    }

    #[test]
    fn a_provider_is_found_by_the_end_of_its_name_and_all_that_is_asked_must_hold() {
        let finds = |provider: &str, module: &str| {
            let (provider, module) = (Some(provider.to_owned()), Some(module.to_owned()));
            let search = Search::new(Criteria {
                provider,
                module,
                ..Criteria::default()
            });
            search.unwrap().matches(&contents()).is_some()
        };
        assert!(finds("aws@~> 5.0", "vpc") && finds("registry.example.com/hashicorp/aws", "vpc"));
        assert!(!finds("aws@6", "vpc") && !finds("acme/aws", "vpc") && !finds("aws", "eks"));
    }
}
