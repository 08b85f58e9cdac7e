//! What is known while one file is converted, and the ways of reading a key.

use std::collections::BTreeMap;

use plangate_base::text::suggest;
use serde_json::Value;

use super::{documents::Documents, node::Node, tree::Tree};
use crate::yaml::{Fault, Place, Problem};

/// Of a file with its templates and loops written out. The most steps that a pipeline may have take a third of that.
pub const MOST_VALUES: usize = 100_000;

/// Where an expression stands, as indexes into the outline.
#[derive(Clone, Copy, Default)]
pub struct At {
    pub stage: Option<usize>,
    pub step: Option<usize>,
}

pub struct Converter<'a> {
    pub top: Node<'a>,
    pub stages: Vec<Stage<'a>>,
    pub steps: Vec<Step<'a>>,
    /// By their whole path in Harness.
    pub declared: BTreeMap<Vec<String>, Declared>,
    /// The converted pipeline's `variables`.
    pub variables: Tree,
    /// The variable of each `<+input>`. The copies that a loop makes of one share it.
    pub inputs: BTreeMap<Place, String>,
    /// The variables that were made for literals, by their place and their text.
    pub literals: BTreeMap<(Place, String), String>,
    /// How many references to other fields are being followed, one within another, and how many were in all.
    pub following: (usize, usize),
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    /// Each with the text to look for from its place on, since a place in a script is only the script's first line.
    refusals: Vec<(Fault, String)>,
    notes: Vec<Fault>,
}

impl Findings {
    pub fn add(&mut self, more: Self) {
        self.refusals.extend(more.refusals);
        self.notes.extend(more.notes);
    }

    /// The refusals and the notes.
    pub fn locate(self, documents: &Documents<'_>) -> (Vec<Problem>, Vec<Problem>) {
        let quotes: BTreeMap<String, String> = self
            .refusals
            .iter()
            .map(|(fault, quote)| (fault.message.clone(), quote.clone()))
            .collect();
        let mut refusals =
            documents.locate(self.refusals.into_iter().map(|(fault, _)| fault).collect());
        let lines: Vec<&str> = documents.pipeline.text.lines().collect();
        for refusal in &mut refusals {
            // One in a template has its line in its message.
            let Some(quote) = quotes.get(&refusal.message) else {
                continue;
            };
            let mut onward = lines.iter().skip(refusal.line as usize - 1);
            let is_it = |line: &&str| line.contains(quote) && !line.trim_start().starts_with('#');
            refusal.line += onward.position(is_it).unwrap_or(0) as u64;
        }
        (refusals, documents.locate(self.notes))
    }
}

impl<'a> Converter<'a> {
    pub fn new(top: Node<'a>) -> Self {
        Self {
            top,
            stages: Vec::new(),
            steps: Vec::new(),
            declared: BTreeMap::new(),
            variables: Tree::map(),
            inputs: BTreeMap::new(),
            literals: BTreeMap::new(),
            following: (0, 0),
            findings: Findings::default(),
        }
    }

    /// Returns a pipeline of which nothing more is said.
    pub fn refuse_as_too_large(&mut self) -> Tree {
        let message = format!(
            "with its templates and loops written out, the pipeline holds over {MOST_VALUES} values"
        );
        self.refuse(
            &self.top.get("pipeline").get("template"),
            message,
            "split it",
        );
        let refused = Tree::map()
            .with("identifier", Tree::leaf("refused"))
            .with("template", Tree::leaf(true));
        Tree::map().with("pipeline", refused)
    }

    pub fn refuse(&mut self, node: &Node<'_>, message: impl Into<String>, hint: impl Into<String>) {
        self.refuse_quoting(node, "", message, hint);
    }

    pub fn refuse_quoting(
        &mut self,
        node: &Node<'_>,
        quote: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.findings.refusals.push((
            Fault {
                place: node.place.clone(),
                message: message.into(),
                hint: hint.into(),
            },
            quote.to_owned(),
        ));
    }

    pub fn note(&mut self, node: &Node<'_>, message: impl Into<String>) {
        self.findings.notes.push(Fault {
            place: node.place.clone(),
            message: message.into(),
            hint: String::new(),
        });
    }

    /// Notes the key, if it is given and is not false.
    pub fn note_if(&mut self, node: &Node<'_>, message: &str) {
        if !node.is_empty() && *node.value != false {
            self.note(node, format!("`{}` {message}", node.key()));
        }
    }

    /// Refuses the key, if it is given and is not false.
    pub fn unsupported(&mut self, node: &Node<'_>, hint: &str) {
        if !node.is_empty() && *node.value != false {
            self.refuse(node, format!("`{}` is not supported", node.key()), hint);
        }
    }

    /// Refuses every key that has a value and is not among `known`, which are separated by spaces.
    pub fn only(&mut self, node: &Node<'_>, known: &str) {
        let Value::Object(entries) = node.value else {
            if !node.is_empty() {
                self.refuse(
                    node,
                    format!("`{}` must be written out as a map", node.key()),
                    "its single values can be inputs or expressions",
                );
            }
            return;
        };
        for key in entries
            .keys()
            .filter(|key| !known.split(' ').any(|name| name == *key))
        {
            if let Some(inner) = node.get(key).given() {
                self.refuse(
                    &inner,
                    format!("the key `{key}` is not supported here"),
                    suggest(key, "keys here", known.split(' ')),
                );
            }
        }
    }

    pub fn required(&mut self, node: Node<'a>) -> Node<'a> {
        if node.is_empty() {
            self.refuse(
                &node,
                format!("`{}` is missing", node.key()),
                format!("add `{}:`", node.key()),
            );
        }
        node
    }

    pub fn list(&mut self, node: &Node<'a>) -> Vec<Node<'a>> {
        if !node.is_empty() && !node.value.is_array() {
            self.refuse(
                node,
                format!("`{}` must be written out as a list", node.key()),
                "its items can be inputs or expressions",
            );
        }
        node.items()
    }

    pub fn flag(&mut self, node: &Node<'_>) -> bool {
        let written = node.raw();
        if !["", "true", "false"].contains(&written.as_str()) {
            self.refuse(
                node,
                format!("`{}` must be written as true or false", node.key()),
                "it cannot be an input or an expression",
            );
        }
        written == "true"
    }

    /// `true` if it is, and otherwise nothing.
    pub fn switch(&mut self, node: &Node<'_>) -> Option<Tree> {
        self.flag(node).then(|| Tree::leaf(true).from(&node.place))
    }

    /// The value, if it is one of `known`.
    pub fn choice<'k>(&mut self, node: &Node<'_>, known: &[&'k str]) -> Option<&'k str> {
        let written = node.raw();
        let found = known.iter().find(|name| **name == written).copied();
        if found.is_none() {
            let message = match written.is_empty() {
                true => format!("`{}` is missing", node.key()),
                false => format!("`{}: {written}` is not supported", node.key()),
            };
            self.refuse(node, message, suggest(&written, "supported ones", known));
        }
        found
    }

    /// The `type` of a stage or a step, if it is one of `known`.
    pub fn kind<'k>(&mut self, holder: &Node<'_>, known: &[&'k str]) -> Option<&'k str> {
        let node = holder.get("type");
        let written = node.raw();
        let is_misspelt = suggest(&written, "", known).starts_with("did you mean");
        if written.is_empty() || is_misspelt {
            return self.choice(&node, known);
        }
        let hint = format!(
            "plangate runs infrastructure, not builds or rollouts: call the tool from a ShellScript step, or `plangate convert` the file and use a `deploy` step; it has {}",
            known.join(", ")
        );
        self.refuse(&node, format!("`type: {written}` is not supported"), hint);
        None
    }

    /// A list of texts.
    pub fn texts(&mut self, node: &Node<'a>, at: At) -> Option<Tree> {
        let items: Vec<Tree> = self
            .list(node)
            .iter()
            .filter_map(|item| self.text(item, at))
            .collect();
        Tree::list(items).from(&node.place).filled()
    }
}

#[derive(Clone)]
pub struct Stage<'a> {
    pub node: Node<'a>,
    pub id: String,
    /// Stages of one `parallel` share it.
    pub wave: usize,
    /// The index of the stage that it becomes a part of: its own, unless a plan is applied across stages.
    pub host: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Provisioner,
    Execution,
}

#[derive(Clone)]
pub struct Step<'a> {
    pub node: Node<'a>,
    pub stage: usize,
    pub section: Section,
    pub rollback: bool,
    /// As expressions name it.
    pub path: Vec<String>,
    /// Outermost first, each with its path.
    pub groups: Vec<(Vec<String>, Node<'a>)>,
    pub id: String,
    /// For a Terraform step: its identifier, and the id of the plan step that it is, makes or applies.
    pub provisioner: String,
    pub plan: String,
    /// The index of the step whose plan it inherits.
    pub inherits: Option<usize>,
    /// For a destroy with no plan of its own command: the index of the plan step whose configuration it takes.
    pub plans_like: Option<usize>,
}

impl Stage<'_> {
    pub fn path(&self) -> Vec<String> {
        vec![
            "pipeline".to_owned(),
            "stages".to_owned(),
            self.node.get("identifier").raw(),
        ]
    }
}

impl Step<'_> {
    pub fn kind(&self) -> String {
        self.node.get("type").raw()
    }
}

#[derive(Clone)]
pub struct Declared {
    pub name: String,
    /// Its value is the name of a secret.
    pub secret: bool,
}
