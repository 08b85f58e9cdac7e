//! The files and folders that a configuration names, whether in its own folder or outside.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use hcl_edit::{
    expr::Expression,
    visit::{Visit, visit_expr},
};
use walkdir::WalkDir;

use super::{
    Dialect, Module,
    blocks::Block,
    evaluate::{ANCHOR, Evaluator, UNKNOWN, reference},
    normalize,
};

/// In order of how sure it is that a path is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Only the folder's name is taken, by `basename`.
    Name,
    /// Text that starts with `../`.
    Guessed,
    /// Text that starts with `path.module` or the like. It may be a file to write.
    Anchored,
    Read,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    /// As far as it is known. It need not exist.
    pub path: PathBuf,
    pub kind: Use,
}

/// All that a root module draws on.
pub struct Reach {
    /// The root module first.
    pub modules: Vec<Module>,
    pub mentions: BTreeSet<Mention>,
    /// Whether it reads a file whose place cannot be told from its text.
    pub reads_blindly: bool,
}

impl Reach {
    pub fn of(root: &Path, dialect: Dialect) -> io::Result<Self> {
        let mut modules = Module::read_with_locals(root, dialect)?;
        let mut seen: BTreeSet<PathBuf> =
            modules.iter().map(|module| module.folder.clone()).collect();
        let mut mentions = BTreeSet::new();
        let mut reads_blindly = false;
        let mut index = 0;
        while let Some(module) = modules.get(index) {
            let mut evaluator = Evaluator::new(module.blocks("locals"));
            evaluator.set_paths(&module.folder, root);
            let mut finder = Finder::new(&evaluator, root);
            module
                .files
                .iter()
                .flat_map(|file| file.blocks.iter().flatten())
                .for_each(|block| finder.block(block));
            reads_blindly |= finder.reads_blindly;
            mentions.extend(finder.found);

            // A source with a variable in it may be any module beneath its known part.
            let written = module
                .blocks("module")
                .filter(|block| !block.get("source").is_string());
            let sources =
                written.filter_map(|block| Some(evaluator.text(block.expressions.get("source")?)));
            let folders: Vec<PathBuf> = sources
                .filter(|text| text.starts_with('.'))
                .map(|text| known_part(&module.folder, &text))
                .collect();
            for folder in folders {
                for inner in folders_beneath(&folder)
                    .filter(|inner| !seen.contains(inner))
                    .collect::<Vec<_>>()
                {
                    let found = Module::read_with_locals(&inner, dialect)?.into_iter();
                    modules.extend(found.filter(|module| seen.insert(module.folder.clone())));
                }
            }
            index += 1;
        }
        Ok(Self {
            modules,
            mentions,
            reads_blindly,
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

/// `folder` too, and none that is hidden.
pub fn folders_beneath(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_plain = |name: &str| !name.starts_with('.') && name != "node_modules";
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    walk.filter_entry(move |entry| {
        entry.depth() == 0
            || entry.file_type().is_dir() && is_plain(&entry.file_name().to_string_lossy())
    })
    .flatten()
    .map(walkdir::DirEntry::into_path)
}

/// The path that `text` names from `base`, up to the first name that has a wildcard.
pub fn known_part(base: &Path, text: &str) -> PathBuf {
    let (base, text) = match text.strip_prefix(ANCHOR) {
        Some(absolute) => (Path::new("/"), absolute),
        None => (base, text),
    };
    let names = text
        .split('/')
        .take_while(|name| !name.contains(UNKNOWN) && !name.contains(['?', '{']));
    normalize(&names.fold(base.to_owned(), |path, name| path.join(name)))
}

pub struct Finder<'a> {
    evaluator: &'a Evaluator<'a>,
    /// What a relative path starts from.
    base: &'a Path,
    /// Set within an expression that has been taken as a whole.
    is_inside: bool,
    pub found: BTreeSet<Mention>,
    reads_blindly: bool,
}

impl<'a> Finder<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, base: &'a Path) -> Self {
        Self {
            evaluator,
            base,
            is_inside: false,
            found: BTreeSet::new(),
            reads_blindly: false,
        }
    }

    /// A state, a module's source and another unit are no files that it reads.
    pub fn block(&mut self, block: &Block) {
        let is_state = ["backend", "remote_state"].contains(&block.kind.as_str())
            || block.label(0) == "terraform_remote_state";
        if is_state || block.kind == "dependencies" {
            return;
        }
        for (name, expression) in &block.expressions {
            match (block.kind.as_str(), name.as_str()) {
                (_, "description")
                | ("module" | "terraform", "source")
                | ("dependency", "config_path") => {}
                (_, "source_dir" | "source_file") => {
                    self.add(&self.evaluator.text(expression), Use::Read)
                }
                // A folder above is only where other paths start from. Those are found where the local is used.
                ("locals", _) if self.is_folder_above(expression) => {}
                _ => self.visit_expr(expression),
            }
        }
        block.blocks.iter().for_each(|inner| self.block(inner));
    }

    fn is_folder_above(&self, expression: &Expression) -> bool {
        let text = self.evaluator.text(expression);
        is_path(&text)
            && !text.contains(UNKNOWN)
            && self.base.starts_with(known_part(self.base, &text))
    }

    fn add(&mut self, text: &str, kind: Use) {
        self.reads_blindly |= kind == Use::Read && text.starts_with(UNKNOWN);
        if !text.starts_with(UNKNOWN) && !text.starts_with(['/', '~']) {
            self.found.insert(Mention {
                path: known_part(self.base, text),
                kind,
            });
        }
    }

    /// `text` may be a path, or a command with paths in it. Returns whether it has any.
    pub fn words(&mut self, text: &str) -> bool {
        // The folders that an anchor stands for may have spaces in their names.
        let shared = self
            .base
            .ancestors()
            .map(Evaluator::anchor)
            .find(|folder| text.contains(folder.as_str()))
            .unwrap_or_default();
        let short = if shared.is_empty() {
            text.to_owned()
        } else {
            text.replace(&shared, "\u{2}")
        };
        let is_break = |letter: char| letter.is_whitespace() || "\"'=,;()<>|&".contains(letter);
        let mut has_any = false;
        for word in short
            .split(is_break)
            .map(|word| word.replace('\u{2}', &shared))
            .filter(|word| is_path(word))
        {
            self.add(
                &word,
                if word.starts_with(ANCHOR) {
                    Use::Anchored
                } else {
                    Use::Guessed
                },
            );
            has_any = true;
        }
        // So may a file's own name.
        if is_path(text) && !text.contains('\n') && known_part(self.base, text).is_file() {
            self.add(text, Use::Guessed);
        }
        has_any
    }
}

fn is_path(text: &str) -> bool {
    text.starts_with(ANCHOR) || text.trim_start_matches("./").starts_with("../") || text == ".."
}

impl Visit for Finder<'_> {
    fn visit_expr(&mut self, expression: &Expression) {
        let evaluator = self.evaluator;
        let call = expression.as_func_call();
        let argument = |index: usize| {
            call.and_then(|call| call.args.get(index))
                .map(|argument| evaluator.text(argument))
                .unwrap_or(UNKNOWN.to_owned())
        };
        let is_taken = match call.map_or("", |call| call.name.name.as_str()) {
            "basename" if is_path(&argument(0)) => return self.add(&argument(0), Use::Name),
            "fileset" => {
                self.add(&format!("{}/{}", argument(0), argument(1)), Use::Read);
                true
            }
            "fileexists" => {
                self.add(&argument(0), Use::Guessed);
                true
            }
            "templatefile" => {
                // Its variables may hold paths of their own.
                self.add(&argument(0), Use::Read);
                false
            }
            name if name.starts_with("file") => {
                self.add(&argument(0), Use::Read);
                true
            }
            _ if self.is_inside
                || reference(expression).is_some_and(|names| names[0] == "path") =>
            {
                false
            }
            _ => self.words(&evaluator.text(expression)),
        };
        let was_inside = self.is_inside;
        self.is_inside |= is_taken;
        visit_expr(self, expression);
        self.is_inside = was_inside;
    }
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
        let json = r#"{"output": {"o": {"value": "${file(\"../x\")}"}}}"#;
        assert_eq!(mentions("main.tf.json", json), ["Read envs/x"]);
    }
}
