//! What a later rollback must know of a configuration: its providers, and what it protects.

use std::{collections::BTreeSet, fs, io, path::Path};

use hcl_edit::structure::{Block, Body};
use plangate_plan::changes::Declaration;
use plangate_plan::versions::{self, ModuleCall, Versions};
use serde::Deserialize;

use super::{Dialect, Module, normalize, read_text};

/// Where `init` lists the modules, in the root module's folder.
pub const MODULE_LISTING: &str = ".terraform/modules/modules.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    key: String,
    dir: String,
    #[serde(default)]
    source: String,
    version: Option<String>,
}

impl Installed {
    fn parse(listing: &[u8]) -> io::Result<Vec<Self>> {
        let listed: serde_json::Value = serde_json::from_slice(listing)?;
        let mut all = Option::<Vec<Self>>::deserialize(&listed["Modules"])?.unwrap_or_default();
        all.retain(|module| !module.key.is_empty());
        Ok(all)
    }

    /// As `init` has listed them.
    fn all(root: &Path) -> io::Result<Vec<Self>> {
        let mut all = Self::parse(&module_listing(root))?;
        all.retain(|module| root.join(&module.dir).is_dir());
        Ok(all)
    }

    fn address(&self) -> String {
        let calls = self.key.split('.').map(|name| format!("module.{name}"));
        calls.collect::<Vec<_>>().join(".")
    }
}

pub fn module_listing(root: &Path) -> Vec<u8> {
    fs::read(root.join(MODULE_LISTING)).unwrap_or(b"{}".to_vec())
}

/// `folder` is that of the listing's root module, from the top of its source on. What is local to a fetched module is a part of that.
pub fn module_calls(listing: &[u8], folder: &Path) -> io::Result<Vec<ModuleCall>> {
    let call = |module: Installed| {
        if !module.source.starts_with('.') {
            return Some(ModuleCall::new(
                module.address(),
                &module.source,
                module.version,
            ));
        }
        let place = normalize(&folder.join(&module.dir));
        let is_fetched = place
            .iter()
            .any(|name| name == ".terraform" || name == ".terragrunt-cache");
        (!is_fetched)
            .then(|| ModuleCall::new(module.address(), &format!("./{}", place.display()), None))
    };
    Ok(Installed::parse(listing)?
        .into_iter()
        .filter_map(call)
        .collect())
}

/// Of each module that `init` has fetched, by its address.
pub fn module_versions(root: &Path) -> io::Result<Versions> {
    let installed = Installed::all(root)?.into_iter();
    let fetched = installed.filter(|module| !module.source.starts_with('.'));
    let with_version = |module: Installed| {
        let source = versions::of_source(&module.source);
        let whole = match &module.version {
            Some(version) => format!("{source} {version}"),
            None => source,
        };
        (module.address(), whole)
    };
    Ok(fetched.map(with_version).collect())
}

impl Module {
    /// After `init`: the root module and every module that it calls, each with its prefix in addresses.
    pub fn read_installed(root: &Path, dialect: Dialect) -> io::Result<Vec<(String, Self)>> {
        let called = Installed::all(root)?.into_iter().map(|module| {
            let prefix = format!("{}.", module.address());
            Ok((prefix, Self::read(&root.join(module.dir), dialect)?))
        });
        [Self::read(root, dialect).map(|module| (String::new(), module))]
            .into_iter()
            .chain(called)
            .collect()
    }

    /// Its resources that have `prevent_destroy`, however that is worked out.
    pub fn protected(&self) -> impl Iterator<Item = String> {
        let guards = |lifecycle: &super::Block| {
            lifecycle
                .attributes
                .get("prevent_destroy")
                .is_some_and(|value| *value != false)
        };
        let protected = self
            .blocks("resource")
            .filter(move |resource| resource.nested("lifecycle").any(guards));
        protected.map(|resource| resource.labels.join("."))
    }

    /// The entries of each resource's `replace_triggered_by`, by its address. `prefix` is the module's.
    pub fn replacement_triggers(
        &self,
        prefix: &str,
    ) -> impl Iterator<Item = (String, Vec<String>)> {
        self.blocks("resource").filter_map(move |resource| {
            let written = resource
                .nested("lifecycle")
                .map(|lifecycle| lifecycle.get("replace_triggered_by"));
            let entries = written
                .filter_map(|list| Vec::deserialize(list).ok())
                .last()?;
            Some((format!("{prefix}{}", resource.labels.join(".")), entries))
        })
    }

    /// The names of all that it declares, as [`Declaration`] writes them, in HCL or in JSON.
    pub fn declared_names(&self) -> BTreeSet<String> {
        let providers = self
            .blocks("provider")
            .map(|block| provider_name(block.label(0), block.get("alias").as_str()));
        let required = self
            .required_providers()
            .map(|(name, _)| format!("required.{name}"));
        let variables = self
            .blocks("variable")
            .map(|block| format!("var.{}", block.label(0)));
        let locals = self
            .blocks("locals")
            .flat_map(|block| block.attributes.keys())
            .map(|name| format!("local.{name}"));
        providers
            .chain(required)
            .chain(variables)
            .chain(locals)
            .collect()
    }

    pub fn encrypts_state(&self) -> bool {
        let settings = self
            .blocks("terraform")
            .flat_map(|block| block.nested("encryption"));
        settings
            .flat_map(|block| block.nested("state"))
            .next()
            .is_some()
    }

    /// The variables that its `encryption` block reads, itself or through locals. A saved plan does not supply those.
    pub fn encryption_variables(&self) -> io::Result<BTreeSet<String>> {
        if self
            .blocks("terraform")
            .all(|block| block.nested("encryption").next().is_none())
        {
            return Ok(BTreeSet::new());
        }
        let mut used = BTreeSet::new();
        let mut declared = Vec::new();
        for file in &self.files {
            let text = read_text(&file.path)?;
            if file.is_json() {
                used.extend(references(&text).filter(|_| text.contains("\"encryption\"")));
                continue;
            }
            let body: Body = text.parse().unwrap_or_default();
            declared.extend(body.blocks().flat_map(declare));
            for block in body
                .get_blocks("terraform")
                .flat_map(|block| block.body.get_blocks("encryption"))
            {
                used.extend(references(&block.body.to_string()));
            }
        }
        while let Some(index) = declared
            .iter()
            .position(|one| one.name.starts_with("local.") && used.contains(&one.name))
        {
            used.extend(declared.swap_remove(index).uses);
        }
        Ok(used
            .iter()
            .filter_map(|name| name.strip_prefix("var."))
            .map(str::to_owned)
            .collect())
    }

    /// Its providers, and the variables and locals that they need.
    pub fn declarations(&self) -> io::Result<Vec<Declaration>> {
        let mut all = Vec::new();
        for file in self.files.iter().filter(|file| !file.is_json()) {
            let body: Body = read_text(&file.path)?.parse().unwrap_or_default();
            all.extend(body.blocks().flat_map(declare));
        }
        Ok(needed(&all, &BTreeSet::new())
            .into_iter()
            .cloned()
            .collect())
    }
}

/// The providers among `all`, with all that they refer to, but none of the names in `present`.
pub fn needed<'a>(all: &'a [Declaration], present: &BTreeSet<String>) -> Vec<&'a Declaration> {
    let mut seen: BTreeSet<&String> = present.iter().collect();
    let is_provider = |declaration: &&Declaration| {
        declaration.name.starts_with("provider.") || declaration.name.starts_with("required.")
    };
    let mut found: Vec<&Declaration> = all
        .iter()
        .filter(is_provider)
        .filter(|declaration| seen.insert(&declaration.name))
        .collect();
    let mut index = 0;
    while let Some(user) = found.get(index).copied() {
        found.extend(all.iter().filter(|declaration| {
            user.uses.contains(&declaration.name) && seen.insert(&declaration.name)
        }));
        index += 1;
    }
    found
}

fn provider_name(name: &str, alias: Option<&str>) -> String {
    format!("provider.{name}.{}", alias.unwrap_or_default())
}

fn declare(block: &Block) -> Vec<Declaration> {
    let one = |name: String, body: Body, open: &str, close: &str| {
        let text = format!("{open}{body}\n{close}\n");
        Declaration {
            name,
            uses: references(&text).collect(),
            text,
        }
    };
    let each = |inner: &Block, kind: &str, open: &str, close: &str| -> Vec<Declaration> {
        let attributes = inner.body.attributes();
        attributes
            .map(|attribute| {
                one(
                    format!("{kind}.{}", attribute.key.as_str()),
                    Body::from_iter([attribute.clone()]),
                    open,
                    close,
                )
            })
            .collect()
    };
    let whole = |name: String| vec![one(name, Body::from_iter([block.clone()]), "", "")];
    let label = block.labels.first().map_or("", |label| label.as_str());
    match block.ident.as_str() {
        "provider" => whole(provider_name(
            label,
            block
                .body
                .get_attribute("alias")
                .and_then(|alias| alias.value.as_str()),
        )),
        "variable" => whole(format!("var.{label}")),
        "locals" => each(block, "local", "locals {\n", "}"),
        "terraform" => {
            let lists = block.body.get_blocks("required_providers");
            lists
                .flat_map(|list| {
                    each(
                        list,
                        "required",
                        "terraform {\nrequired_providers {\n",
                        "}\n}",
                    )
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The variables and locals that `text` names, as `var.NAME` and `local.NAME`.
fn references(text: &str) -> impl Iterator<Item = String> {
    let words =
        text.split(|character: char| !character.is_alphanumeric() && !"_-.".contains(character));
    let names = words.filter(|word| word.starts_with("var.") || word.starts_with("local."));
    names.map(|word| word.split('.').take(2).collect::<Vec<_>>().join("."))
}
