//! The versions of the engine, the providers and the modules that a plan is made with.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// By names such as `engine`, `provider hashicorp/aws` and `module.vpc`.
pub type Versions = BTreeMap<String, String>;

pub const ENGINE: &str = "engine";
pub const PROVIDER: &str = "provider ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionChange {
    pub name: String,
    pub before: String,
    pub after: String,
}

/// A module that a configuration calls, directly or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModuleCall {
    pub address: String,
    /// That of a local one is its folder, from the top of the source on, after `./`.
    pub source: String,
    pub version: Option<String>,
}

impl ModuleCall {
    /// A `ref` or the like in the source is its version.
    pub fn new(address: String, source: &str, version: Option<String>) -> Self {
        let whole = of_source(source);
        let (source, query) = whole.split_once('?').unwrap_or((&whole, ""));
        Self {
            address,
            source: source.to_owned(),
            version: version.or(query.split_once('=').map(|(_, name)| name.to_owned())),
        }
    }
}

impl fmt::Display for VersionChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}: {} -> {}",
            self.name, self.before, self.after
        )
    }
}

/// The engine has written the file, so each block begins with its version. The host is left out, since the engines differ in it.
pub fn of_lock_file(text: &str) -> Versions {
    let mut versions = Versions::new();
    let mut provider = None;
    for line in text.lines().map(str::trim_start) {
        let quoted = line.split('"').nth(1);
        if line.starts_with("provider ") {
            provider = quoted.and_then(|address| Some(address.split_once('/')?.1));
        } else if line.starts_with("version")
            && let Some((name, version)) = provider.take().zip(quoted)
        {
            versions.insert(format!("{PROVIDER}{name}"), version.to_owned());
        }
    }
    versions
}

/// A module's source, without the credentials that a URL may hold.
pub fn of_source(source: &str) -> String {
    let (address, query) = source.split_once('?').unwrap_or((source, ""));
    let address = match address.split_once("://") {
        Some((scheme, rest)) => {
            let host_ends = rest.find('/').unwrap_or(rest.len());
            let host_starts = rest[..host_ends].rfind('@').map_or(0, |at| at + 1);
            format!("{scheme}://{}", &rest[host_starts..])
        }
        None => address.to_owned(),
    };
    let names_a_version = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        ["ref", "version", "tag", "digest"].contains(&name)
    };
    match query.split('&').find(names_a_version) {
        Some(pair) => format!("{address}?{pair}"),
        None => address,
    }
}

/// What only one of the two has is left out. Its resources show that it has come or gone.
pub fn changes(before: &Versions, after: &Versions) -> Vec<VersionChange> {
    let changed = after.iter().filter_map(|(name, after)| {
        Some(VersionChange {
            name: name.clone(),
            before: before.get(name).filter(|before| *before != after)?.clone(),
            after: after.clone(),
        })
    });
    changed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_the_same_under_either_engines_registry() {
        let lock = |host: &str, version: &str| {
            of_lock_file(&format!(
                "provider \"{host}/hashicorp/aws\" {{\r\n  version     = \"{version}\"\r\n  constraints = \">= 5\"\r\n}}\r\n"
            ))
        };
        let live = lock("one.example.com", "5.1.0");
        assert_eq!(changes(&live, &lock("two.example.com", "5.1.0")), []);
        assert_eq!(
            changes(&live, &lock("one.example.com", "6.0.0"))[0].to_string(),
            "provider hashicorp/aws: 5.1.0 -> 6.0.0"
        );
    }

    #[test]
    fn a_source_keeps_its_version_and_no_credentials() {
        assert_eq!(
            of_source("git::https://user:p@ss@example.com/a.git//b@c?sshkey=key&ref=v2"),
            "git::https://example.com/a.git//b@c?ref=v2"
        );
    }
}
