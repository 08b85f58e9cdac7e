//! Finds the paths in expressions.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use hcl_edit::{
    expr::Expression,
    template::ForTemplateExpr,
    visit::{Visit, visit_expr},
};

use super::{
    blocks::{Block, visit_loop},
    evaluate::{ANCHOR, Evaluator, UNKNOWN, reference},
    normalize, read_text,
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

/// What the text does not tell of the files that are read, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untold {
    #[default]
    Nothing,
    /// The end of a path, which may still lead out of the folder that is known.
    PartOfPath,
    WholePath,
    /// The whole path of a file that need not exist. So not even watching a plan shows it.
    PathToTry,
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
    /// Set within `try` and `can`.
    may_fail: bool,
    pub found: BTreeSet<Mention>,
    pub untold: Untold,
}

impl<'a> Finder<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, base: &'a Path) -> Self {
        Self {
            evaluator,
            base,
            is_inside: false,
            may_fail: false,
            found: BTreeSet::new(),
            untold: Untold::Nothing,
        }
    }

    /// A state, a module's source and another unit are no files that it reads.
    pub fn block(&mut self, block: &Block) {
        let is_state = ["backend", "remote_state"].contains(&block.kind.as_str())
            || block.label(0) == "terraform_remote_state";
        if is_state || block.kind == "dependencies" {
            return;
        }
        let source = block.get("source").as_str().unwrap_or_default();
        let is_followed =
            block.kind == "locals" || block.kind == "module" && source.starts_with('.');
        for (name, expression) in &block.expressions {
            match (block.kind.as_str(), name.as_str()) {
                (_, "description")
                | ("module" | "terraform" | "unit" | "stack", "source")
                | ("dependency", "config_path") => {}
                (_, "source_dir" | "source_file") => self.read(&self.evaluator.text(expression)),
                // A folder above is only where other paths start from. Those are found where it is used.
                _ if is_followed && self.is_folder_above(expression) => {}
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

    fn note_untold(&mut self, path: &str, may_be_missing: bool) {
        let untold = match path.find(UNKNOWN) {
            Some(0) if may_be_missing => Untold::PathToTry,
            Some(0) => Untold::WholePath,
            Some(_) => Untold::PartOfPath,
            None => Untold::Nothing,
        };
        self.untold = self.untold.max(untold);
    }

    fn read(&mut self, path: &str) {
        self.note_untold(path, self.may_fail);
        self.add(path, Use::Read);
    }

    /// A template can call `file` too. It knows nothing of its module.
    fn read_template(&mut self, path: &str) {
        let known = self.found.len();
        self.read(path);
        let text = read_text(&known_part(self.base, path)).unwrap_or_default();
        let template = hcl_edit::parser::parse_template(&text);
        if let Some(template) = template.ok().filter(|_| self.found.len() > known) {
            let evaluator = Evaluator::default();
            let mut inner = Finder {
                is_inside: true,
                found: std::mem::take(&mut self.found),
                ..Finder::new(&evaluator, self.base)
            };
            inner.visit_template(&template);
            self.untold = self.untold.max(inner.untold);
            self.found = inner.found;
        }
    }

    fn add(&mut self, text: &str, kind: Use) {
        if !text.is_empty() && !text.starts_with(UNKNOWN) && !text.starts_with(['/', '~']) {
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
    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        visit_loop(self, node);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        let evaluator = self.evaluator;
        let call = expression.as_func_call();
        let argument = |index: usize| {
            call.and_then(|call| call.args.get(index))
                .map(|argument| evaluator.text(argument))
                .unwrap_or(UNKNOWN.to_owned())
        };
        let function = call.map_or("", |call| call.name.name.as_str());
        let is_taken = match function {
            "basename" if is_path(&argument(0)) => return self.add(&argument(0), Use::Name),
            "fileset" => {
                self.note_untold(&argument(0), true);
                self.add(&format!("{}/{}", argument(0), argument(1)), Use::Read);
                true
            }
            "fileexists" => {
                self.note_untold(&argument(0), true);
                self.add(&argument(0), Use::Guessed);
                true
            }
            "templatefile" => {
                // Its variables may hold paths of their own.
                self.read_template(&argument(0));
                false
            }
            name if name.starts_with("file") => {
                self.read(&argument(0));
                true
            }
            _ if self.is_inside
                || reference(expression).is_some_and(|names| names[0] == "path") =>
            {
                false
            }
            _ => self.words(&evaluator.text(expression)),
        };
        let outer = (self.is_inside, self.may_fail);
        self.is_inside |= is_taken;
        self.may_fail |= ["try", "can"].contains(&function);
        visit_expr(self, expression);
        (self.is_inside, self.may_fail) = outer;
    }
}
