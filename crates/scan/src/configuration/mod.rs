//! What can be learnt from a configuration's files without running any of it.

mod blocks;
mod declarations;
mod evaluate;
pub mod local_state;
pub mod mentions;
pub mod reach;

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use plangate_spec::engine::Release;

pub use self::{
    blocks::{Block, from_any, literal, visit_loop},
    declarations::{MODULE_LISTING, module_calls, module_listing, module_versions, needed},
    evaluate::{ANCHOR, Evaluator, UNKNOWN},
};

/// Which files the engine reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `.tofu` files too.
    Tofu,
    Terraform,
}

impl From<Release> for Dialect {
    fn from(release: Release) -> Self {
        if release.has_tofu_dialect() {
            Self::Tofu
        } else {
            Self::Terraform
        }
    }
}

/// The configuration files of one folder.
pub struct Module {
    pub folder: PathBuf,
    /// In the order that the engine merges them: overrides last.
    pub files: Vec<File>,
}

pub struct File {
    pub path: PathBuf,
    /// `None` if the file does not parse. The engine says why, better than could be said here.
    pub blocks: Option<Vec<Block>>,
}

/// The name without its ending, if the engine reads a file of this name.
fn stem(name: &str) -> Option<&str> {
    let plain = name.strip_suffix(".json").unwrap_or(name);
    plain
        .strip_suffix(".tf")
        .or(plain.strip_suffix(".tofu"))
        .filter(|_| !name.starts_with('.'))
}

/// Reads any file of a user's.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(plangate_base::utf8::decode(path.display(), &fs::read(path)?)?.to_owned())
}

impl File {
    pub fn is_json(&self) -> bool {
        self.path.extension().is_some_and(|ending| ending == "json")
    }
}

impl Module {
    pub fn read(folder: &Path, dialect: Dialect) -> io::Result<Self> {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(folder)? {
            names.extend(
                entry?
                    .file_name()
                    .into_string()
                    .ok()
                    .filter(|name| stem(name).is_some() && folder.join(name).is_file()),
            );
        }
        names.retain(|name| {
            dialect == Dialect::Tofu || !name.trim_end_matches(".json").ends_with(".tofu")
        });
        // OpenTofu reads `x.tofu` in the place of `x.tf`.
        let shadowed = |name: &str| {
            name.rsplit_once(".tf")
                .is_some_and(|(stem, rest)| names.contains(&format!("{stem}.tofu{rest}")))
        };
        let mut names: Vec<&String> = names.iter().filter(|name| !shadowed(name)).collect();
        names.sort_by_key(|name| {
            stem(name).is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
        });
        let read = |name: &String| {
            let (path, parse) = (
                folder.join(name),
                if name.ends_with(".json") {
                    blocks::from_json
                } else {
                    blocks::from_hcl
                },
            );
            Ok(File {
                blocks: parse(&read_text(&path)?),
                path,
            })
        };
        Ok(Self {
            folder: folder.to_owned(),
            files: names.into_iter().map(read).collect::<io::Result<_>>()?,
        })
    }

    /// The module in `root`, then every local module that it reaches. One that is missing is left for the engine to report.
    pub fn read_with_locals(root: &Path, dialect: Dialect) -> io::Result<Vec<Self>> {
        let mut modules = vec![Self::read(root, dialect)?];
        let mut seen = BTreeSet::from([root.canonicalize()?]);
        let mut index = 0;
        while let Some(module) = modules.get(index) {
            let folders: Vec<PathBuf> = module
                .local_sources()
                .map(|source| normalize(&module.folder.join(source)))
                .collect();
            for folder in folders {
                if folder.is_dir() && seen.insert(folder.canonicalize()?) {
                    modules.push(Self::read(&folder, dialect)?);
                }
            }
            index += 1;
        }
        Ok(modules)
    }

    /// The folders of `modules`, what links in them point to and the `other` paths, relative to `top`. If they are too many to keep, it is `top` itself.
    pub fn reach(
        modules: &[Self],
        other: impl IntoIterator<Item = PathBuf>,
        top: &Path,
    ) -> Vec<String> {
        let entries = modules
            .iter()
            .flat_map(|module| fs::read_dir(&module.folder).into_iter().flatten().flatten());
        let links = entries
            .map(|entry| entry.path())
            .filter(|path| path.is_symlink());
        let named = modules
            .iter()
            .map(|module| module.folder.clone())
            .chain(links)
            .chain(other)
            .flat_map(|path| [path.canonicalize().ok(), Some(path)]);
        let paths: BTreeSet<String> = named
            .filter_map(|path| Some(path?.strip_prefix(top).ok()?.to_str()?.to_owned()))
            .collect();
        if paths.iter().map(String::len).sum::<usize>() > 20_000 {
            vec![String::new()]
        } else {
            paths.into_iter().collect()
        }
    }

    pub fn is_readable(&self) -> bool {
        self.files.iter().all(|file| file.blocks.is_some())
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.files
            .iter()
            .flat_map(|file| file.blocks.iter().flatten())
            .filter(move |block| block.kind == kind)
    }

    pub fn local_sources(&self) -> impl Iterator<Item = String> {
        let sources = self
            .blocks("module")
            .filter_map(|block| block.get("source").as_str())
            .map(|source| source.replace('\\', "/"));
        sources.filter(|source| source.starts_with("./") || source.starts_with("../"))
    }

    /// The type of the backend, with `cloud` as one.
    pub fn backend(&self) -> Option<&str> {
        self.backend_block()
            .map(|block| block.labels.first().unwrap_or(&block.kind).as_str())
    }

    pub fn backend_block(&self) -> Option<&Block> {
        let settings = self.blocks("terraform").flat_map(|block| &block.blocks);
        settings
            .filter(|block| ["backend", "cloud"].contains(&block.kind.as_str()))
            .last()
    }

    /// Its `terraform_remote_state` data sources.
    pub fn remote_states(&self) -> impl Iterator<Item = &Block> {
        self.blocks("data")
            .filter(|block| block.label(0) == "terraform_remote_state")
    }

    pub fn variable(&self, name: &str) -> impl Iterator<Item = &Block> {
        self.blocks("variable")
            .filter(move |block| block.label(0) == name)
    }

    /// Of the variables that have one.
    pub fn defaults(&self) -> serde_json::Map<String, serde_json::Value> {
        let blocks = self.blocks("variable");
        blocks
            .filter(|block| !block.get("default").is_null())
            .map(|block| (block.label(0).to_owned(), block.get("default").clone()))
            .collect()
    }

    pub fn required_providers(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        self.blocks("terraform")
            .flat_map(|block| block.nested("required_providers"))
            .flat_map(|block| &block.attributes)
    }

    /// The types of the providers that it names or implies.
    pub fn provider_types(&self) -> impl Iterator<Item = &str> {
        let required = self.required_providers().map(|(name, entry)| {
            entry["source"]
                .as_str()
                .and_then(|source| source.rsplit('/').next())
                .unwrap_or(name)
        });
        let used = ["resource", "data", "ephemeral", "provider"]
            .into_iter()
            .flat_map(|kind| self.blocks(kind));
        required.chain(used.filter_map(|block| block.label(0).split('_').next()))
    }
}

/// Resolves `.` and `..` by the text alone, as the engine does for a module's source.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(files: &[(&str, &str)]) -> Module {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Module::read(folder.path(), Dialect::Tofu).unwrap()
    }

    #[test]
    fn the_backend_is_the_one_that_the_engine_would_use() {
        let (s3, http) = (
            "\u{feff}terraform {\r\n  backend \"s3\" {}\r\n}\r\n",
            r#"{"terraform": [{"backend": {"http": {}}}]}"#,
        );
        assert_eq!(module(&[("main.tf", s3)]).backend(), Some("s3"));
        assert_eq!(
            module(&[("a_override.tf.json", http), ("z.tf", s3)]).backend(),
            Some("http")
        );
        assert_eq!(
            module(&[("main.tf", s3), ("main.tofu", "")]).backend(),
            None
        );
        assert_eq!(
            module(&[
                ("main.tf", "# terraform { backend \"s3\" {} }\n"),
                (".old.tf", s3)
            ])
            .backend(),
            None
        );
        assert_eq!(
            module(&[("main.tf", "terraform {\n cloud {}\n}")]).backend(),
            Some("cloud")
        );
        assert!(!module(&[("main.tf", "terraform {")]).is_readable());
    }

    #[test]
    fn providers_are_found_by_source_and_by_resource_type() {
        let hcl =
            "terraform {\n required_providers {\n  mine = { source = \"acme/widget\" }\n }\n}\n";
        let module = module(&[
            ("a.tf", hcl),
            ("b.tf.json", r#"{"resource": {"random_id": {"x": {}}}}"#),
        ]);
        assert_eq!(
            module.provider_types().collect::<Vec<_>>(),
            ["widget", "random"]
        );
    }
}
