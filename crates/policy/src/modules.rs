//! What OPA's parser says of each file: its version of Rego, its package and the heads of its rules.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Files,
    opa::{self, Errors, Opa},
};

/// One process parses every file that is valid v1. The others are left out of its answer.
const PARSE_AS_V1: &str = r#"{path: {"package": module["package"], "rules": [{"head": rule.head} | some rule in module.rules]} |
    some path, text in input
    module := rego.parse_module(path, text)
}"#;

#[derive(Deserialize)]
pub struct Module {
    package: Package,
    #[serde(default)]
    rules: Vec<Rule>,
    #[serde(skip)]
    pub is_v0: bool,
}

#[derive(Deserialize)]
struct Package {
    path: Vec<Term>,
}

#[derive(Deserialize)]
struct Rule {
    head: Head,
}

#[derive(Deserialize)]
pub struct Head {
    /// Only a rule whose head is one word has it: `deny` does, and `deny.public` does not.
    name: Option<String>,
    #[serde(default)]
    r#ref: Vec<Term>,
    #[serde(default)]
    args: Vec<Term>,
    value: Option<Term>,
}

#[derive(Deserialize)]
struct Term {
    value: Value,
}

impl Head {
    pub fn first_word(&self) -> &str {
        self.name
            .as_deref()
            .or_else(|| self.r#ref.first()?.value.as_str())
            .unwrap_or_default()
    }

    pub fn is_one_word(&self) -> bool {
        self.name.is_some()
    }

    pub fn is_function(&self) -> bool {
        !self.args.is_empty()
    }

    /// `deny[msg] if` makes an object, where its author meant a set.
    pub fn lacks_contains(&self) -> bool {
        !self.is_one_word() && self.value.as_ref().is_some_and(|term| term.value == true)
    }
}

impl Module {
    /// The words of its package's name.
    pub fn package(&self) -> Vec<String> {
        let below_data = self.package.path.iter().skip(1);
        below_data
            .filter_map(|term| term.value.as_str())
            .map(str::to_owned)
            .collect()
    }

    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.rules.iter().map(|rule| &rule.head)
    }
}

/// `sources` are also in `folder`, under the same paths.
pub async fn parse(opa: &Opa, folder: &Path, sources: &Files) -> Result<BTreeMap<String, Module>> {
    let arguments = ["eval", "--format=json", "--stdin-input", PARSE_AS_V1];
    let printed = opa
        .run(folder, &arguments, &serde_json::to_vec(sources)?)
        .await?;
    let mut as_v1: BTreeMap<String, Module> = opa::value_of(&printed)?;
    if as_v1.len() == sources.len() {
        return Ok(as_v1);
    }
    let files: Vec<_> = sources
        .keys()
        .map(|path| choose_version(opa, folder, path, as_v1.remove(path)))
        .collect();
    stream::iter(files).buffered(4).try_collect().await
}

/// For one of a set of files in which some are not v1. One that reads the same either way is taken for v0, which has
/// built-ins that v1 dropped.
async fn choose_version(
    opa: &Opa,
    folder: &Path,
    path: &str,
    as_v1: Option<Module>,
) -> Result<(String, Module)> {
    let as_v0 = opa
        .run(
            folder,
            &["parse", "--format=json", "--v0-compatible", path],
            b"",
        )
        .await;
    let as_v0 = as_v0.and_then(|printed| {
        Ok(Module {
            is_v0: true,
            ..serde_json::from_slice(&printed)?
        })
    });
    let module = match (as_v0, as_v1) {
        // To v0, `if { ... }` can be one more rule, named `if`.
        (Ok(as_v0), Some(as_v1)) if as_v0.rules.len() != as_v1.rules.len() => as_v1,
        (Ok(module), _) | (Err(_), Some(module)) => module,
        (Err(v0_error), None) => {
            let Err(v1_error) = opa
                .run(folder, &["parse", "--format=json", path], b"")
                .await
            else {
                bail!("{path}: the file holds no policy")
            };
            // The version with fewer complaints is the one that its author meant.
            let count = |error: &anyhow::Error| {
                error.downcast_ref::<Errors>().map(|said| said.errors.len())
            };
            return Err(if count(&v0_error) < count(&v1_error) {
                v0_error
            } else {
                v1_error
            });
        }
    };
    Ok((path.to_owned(), module))
}
