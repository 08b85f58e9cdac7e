//! What is known while one file is converted, and the ways of reading a key.

use std::collections::BTreeMap;

use plangate_base::text::suggest;
use serde_json::Value;

use super::{node::Node, tree::Tree};
use crate::yaml::{self, Fault, Place, Problem};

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
    /// The variables that were made for `<+input>` fields and for literals.
    pub made: BTreeMap<Place, String>,
    /// How many references to other fields are being followed, one within another, and how many were in all.
    pub following: (usize, usize),
    /// Each with the text to look for from its place on, since a place in a script is only the script's first line.
    refusals: Vec<(Fault, String)>,
    notes: Vec<Fault>,
}

impl<'a> Converter<'a> {
    pub fn new(top: Node<'a>) -> Self {
        Self {
            top,
            stages: Vec::new(),
            steps: Vec::new(),
            declared: BTreeMap::new(),
            variables: Tree::map(),
            made: BTreeMap::new(),
            following: (0, 0),
            refusals: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The refusals and the notes.
    pub fn finish(self, text: &str) -> (Vec<Problem>, Vec<Problem>) {
        let quotes: BTreeMap<_, _> = self
            .refusals
            .iter()
            .map(|(fault, quote)| (fault.message.clone(), quote.clone()))
            .collect();
        let (mut refusals, lines) = (
            yaml::locate(
                text,
                self.refusals.into_iter().map(|(fault, _)| fault).collect(),
            ),
            text.lines().collect::<Vec<_>>(),
        );
        for refusal in &mut refusals {
            let mut onward = lines.iter().skip(refusal.line as usize - 1);
            let is_it = |line: &&str| {
                line.contains(&quotes[&refusal.message]) && !line.trim_start().starts_with('#')
            };
            refusal.line += onward.position(is_it).unwrap_or(0) as u64;
        }
        (refusals, yaml::locate(text, self.notes))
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
        self.refusals.push((
            Fault {
                place: node.place.clone(),
                message: message.into(),
                hint: hint.into(),
            },
            quote.to_owned(),
        ));
    }

    pub fn note(&mut self, node: &Node<'_>, message: impl Into<String>) {
        self.notes.push(Fault {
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
