//! The files and folders that a configuration names, whether in its own folder or outside.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use plangate_spec::terragrunt::GENERATED;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::{
    Dialect, Module,
    evaluate::Evaluator,
    mentions::{Finder, Mention, Untold, Use, known_part},
    normalize,
};

/// Of one module, each with other arguments. Any further calls are taken together, with no argument known.
const MOST_CALLS: usize = 20;

/// All that a root module draws on.
pub struct Reach {
    /// The root module first.
    pub modules: Vec<Module>,
    pub mentions: BTreeSet<Mention>,
    pub untold: Untold,
}

fn evaluator<'a>(module: &'a Module, root: &Path) -> Evaluator<'a> {
    let mut evaluator = Evaluator::new(module.blocks("locals"));
    evaluator.set_paths(&module.folder, root);
    evaluator
}

/// The root module, then all the local modules that it may call.
fn modules_of(root: &Path, dialect: Dialect) -> io::Result<Vec<Module>> {
    let mut modules = Module::read_with_locals(root, dialect)?;
    let mut seen: BTreeSet<PathBuf> = modules.iter().map(|module| module.folder.clone()).collect();
    let mut index = 0;
    while let Some(module) = modules.get(index) {
        // A source with a variable in it may be any module beneath its known part.
        let evaluator = evaluator(module, root);
        let written = (module.blocks("module")).filter(|block| !block.get("source").is_string());
        let folders: Vec<PathBuf> = written
            .filter_map(|block| Some(evaluator.text(block.expressions.get("source")?)))
            .filter(|text| text.starts_with('.'))
            .flat_map(|text| Vec::from_iter(folders_beneath(&known_part(&module.folder, &text))))
            .collect();
        for folder in folders {
            if !seen.contains(&folder) {
                let found = Module::read_with_locals(&folder, dialect)?.into_iter();
                modules.extend(found.filter(|module| seen.insert(module.folder.clone())));
            }
        }
        index += 1;
    }
    Ok(modules)
}

impl Reach {
    /// For any values of its variables.
    pub fn of(root: &Path, dialect: Dialect) -> io::Result<Self> {
        Self::with_variables(root, dialect, |_| Map::new())
    }

    /// `variables` gives those of the root module that are known.
    pub fn with_variables(
        root: &Path,
        dialect: Dialect,
        variables: impl FnOnce(&Module) -> Map<String, Value>,
    ) -> io::Result<Self> {
        let modules = modules_of(root, dialect)?;
        let places: BTreeMap<&PathBuf, usize> = modules
            .iter()
            .map(|module| &module.folder)
            .zip(0..)
            .collect();
        let mut calls: Vec<Vec<Map<String, Value>>> = vec![Vec::new(); modules.len()];
        let mut waiting = vec![(0, variables(&modules[0]))];
        let (mut mentions, mut untold) = (BTreeSet::new(), Untold::Nothing);
        // One that no call is seen to reach has a source with a variable in it.
        let uncalled = |calls: &[Vec<_>]| Some((calls.iter().position(Vec::is_empty)?, Map::new()));
        while let Some((index, mut values)) = waiting.pop().or_else(|| uncalled(&calls)) {
            if calls[index].len() >= MOST_CALLS {
                values.clear();
            }
            if calls[index].contains(&values) {
                continue;
            }
            let module = &modules[index];
            let mut evaluator = evaluator(module, root);
            evaluator.set_variables(&values);
            calls[index].push(values);
            let mut finder = Finder::new(&evaluator, root);
            let files = module.files.iter();
            (files.flat_map(|file| file.blocks.iter().flatten()))
                .for_each(|block| finder.block(block));
            untold = untold.max(finder.untold);
            mentions.extend(finder.found);

            for call in module.blocks("module") {
                let source = call.get("source").as_str().unwrap_or_default();
                let called = places.get(&normalize(&module.folder.join(source)));
                if let Some(&called) = called.filter(|_| source.starts_with('.')) {
                    let mut values = modules[called].defaults();
                    let arguments = call.expressions.iter();
                    values.extend(
                        arguments.map(|(name, given)| (name.clone(), evaluator.value(given))),
                    );
                    waiting.push((called, values));
                }
            }
        }
        Ok(Self {
            modules,
            mentions,
            untold,
        })
    }

    /// What it may read.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let read = self
            .mentions
            .iter()
            .filter(|mention| mention.kind != Use::Name);
        read.map(|mention| mention.path.clone())
    }
}

/// `folder` too, and none that is hidden, but for what Terragrunt generates from a stack.
pub fn folders_beneath(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_plain =
        |name: &str| name == GENERATED || !name.starts_with('.') && name != "node_modules";
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    walk.filter_entry(move |entry| {
        entry.depth() == 0
            || entry.file_type().is_dir() && is_plain(&entry.file_name().to_string_lossy())
    })
    .flatten()
    .map(walkdir::DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn mentions(name: &str, text: &str) -> Vec<String> {
        let top = tempfile::Builder::new()
            .prefix("with space")
            .tempdir()
            .unwrap();
        let root = top.path().join("envs/dev");
        fs::create_dir_all(&root).unwrap();
        fs::write(root.join(name), text).unwrap();
        let found = Reach::of(&root, Dialect::Tofu)
            .unwrap()
            .mentions
            .into_iter();
        found
            .map(|Mention { path, kind }| {
                format!(
                    "{kind:?} {}",
                    path.strip_prefix(top.path()).unwrap().display()
                )
            })
            .collect()
    }

    #[test]
    fn a_path_is_found_however_it_is_put_together() {
        let of = |value: &str| {
            mentions(
                "main.tf",
                &format!(
                    "locals {{ top = \"${{path.module}}/../..\" }}\noutput \"o\" {{ value = {value} }}"
                ),
            )
        };
        assert_eq!(of(r#"fileset("../users", "*.yaml")"#), ["Read envs/users"]);
        assert_eq!(
            of(r#"file("${local.top}/data/${var.env}.json")"#),
            ["Read data"]
        );
        assert_eq!(
            of(r#""${dirname(path.module)}/build/f.zip""#),
            ["Anchored envs/build/f.zip"]
        );
        assert_eq!(of(r#""bash ../run.sh --quiet""#), ["Guessed envs/run.sh"]);
        assert_eq!(of("basename(dirname(path.cwd))"), ["Name envs"]);
        assert!(of(r#""a/../b""#).is_empty());
        assert_eq!(
            of(r#""%{ for one in fileset("../l", "*") }x%{ endfor }""#),
            ["Read envs/l"]
        );
        assert_eq!(
            of(r#"file(join("/", [path.module, "..", lookup({a = "x"}, "a", "")]))"#),
            ["Read envs/x"]
        );
        let json = r#"{"output": {"o": {"value": "${file(\"../x\")}"}}}"#;
        assert_eq!(mentions("main.tf.json", json), ["Read envs/x"]);
    }

    /// What the root module `app` among these files reads, and what it does not tell.
    fn read_by_app(files: &[(&str, &str)]) -> (Vec<String>, Untold) {
        let top = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(top.path().join(name).with_file_name("")).unwrap();
            fs::write(top.path().join(name), text).unwrap();
        }
        let reach = Reach::of(&top.path().join("app"), Dialect::Tofu).unwrap();
        let read = reach.mentions.iter().filter(|one| one.kind == Use::Read);
        let names = read.map(|one| {
            one.path
                .strip_prefix(top.path())
                .unwrap()
                .display()
                .to_string()
        });
        (names.collect(), reach.untold)
    }

    #[test]
    fn a_path_is_followed_into_a_template_and_through_each_call_of_a_module() {
        let root = r#"
            output "o" { value = templatefile("${path.module}/t.tftpl", {}) }
            module "a" { source = "../reader" }
            module "b" {
              source = "../reader"
              base   = "${path.module}/../b"
            }"#;
        let reader = "variable \"base\" { default = \"../a\" }\noutput \"o\" { value = file(\"${var.base}/x\") }";
        let (read, untold) = read_by_app(&[
            ("app/main.tf", root),
            (
                "app/t.tftpl",
                r#"${file("../conf/x")} ${templatefile("t.tftpl", {})}"#,
            ),
            ("reader/main.tf", reader),
        ]);
        assert_eq!(read, ["a/x", "app/t.tftpl", "b/x", "conf/x"]);
        assert_eq!(untold, Untold::Nothing);
    }

    #[test]
    fn what_the_text_does_not_tell_of_a_path_is_noted() {
        for (value, expected) in [
            (r#"fileset(path.module, "**/*.json")"#, Untold::Nothing),
            (
                r#"file("${path.module}/${local.listed.name}")"#,
                Untold::PartOfPath,
            ),
            (
                r#"file(yamldecode(file("c.yaml")).policy)"#,
                Untold::WholePath,
            ),
            (r#"try(file(var.path), "")"#, Untold::PathToTry),
            ("fileexists(var.path)", Untold::PathToTry),
        ] {
            let file = format!("output \"o\" {{ value = {value} }}");
            assert_eq!(
                read_by_app(&[("app/main.tf", &file)]).1,
                expected,
                "{value}"
            );
        }
    }
}
