//! Variables of the pipeline, its stages and its groups, and fields that are `<+input>`.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::ids::is_name;
use serde_json::Value;

use super::{
    converter::{At, Converter, Declared},
    node::Node,
    outline::{path, unique},
    scan::has_formula,
    tree::Tree,
};

const INPUT: &str = "<+input>";
const METHODS: [&str; 6] = [
    "default",
    "allowedValues",
    "selectOneFrom",
    "selectManyFrom",
    "regex",
    "executionInput",
];

pub fn is_input(node: &Node<'_>) -> bool {
    node.value
        .as_str()
        .is_some_and(|text| text.trim_start().starts_with(INPUT))
}

pub fn reference(name: &str) -> String {
    format!("<+pipeline.variables.{name}>")
}

/// Each method of an input with its argument. An argument may hold parentheses and dots, so it runs up to the next method.
fn methods(text: &str) -> Option<Vec<(&'static str, &str)>> {
    let opening = |text: &str| {
        METHODS
            .into_iter()
            .find(|name| text.starts_with(&format!(".{name}(")))
    };
    let (mut found, mut rest) = (Vec::new(), text.trim().strip_prefix(INPUT)?);
    while !rest.is_empty() {
        let name = opening(rest)?;
        let inside = &rest[name.len() + 2..];
        let mut ends = inside.match_indices(')').map(|(end, _)| end);
        let end =
            ends.find(|end| end + 1 == inside.len() || opening(&inside[end + 1..]).is_some())?;
        found.push((name, &inside[..end]));
        rest = &inside[end + 1..];
    }
    Some(found)
}

fn unquote(text: &str) -> &str {
    let text = text.trim();
    ["\\'", "'", "\""]
        .iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// Values separated by commas. One that holds a comma is written between `\'` and `\'`.
pub fn values(text: &str) -> Vec<String> {
    let mut values = vec![String::new()];
    for (index, piece) in text.split("\\'").enumerate() {
        let mut parts = piece.split(|letter| letter == ',' && index % 2 == 0);
        values
            .last_mut()
            .into_iter()
            .for_each(|last| last.push_str(parts.next().unwrap_or_default()));
        values.extend(parts.map(str::to_owned));
    }
    values
        .iter()
        .map(|value| unquote(value).to_owned())
        .collect()
}

fn typed(text: &str, number: bool) -> Tree {
    Tree::leaf(
        text.parse()
            .ok()
            .filter(|value: &Value| number && value.is_number())
            .unwrap_or(text.into()),
    )
}

impl<'a> Converter<'a> {
    /// The declaration of the variable that an `<+input>` becomes.
    pub fn input(&mut self, node: &Node<'_>, number: bool) -> Tree {
        let (written, mut declaration) = (node.raw(), Tree::map().from(&node.place));
        declaration.set("type", Tree::leaf(if number { "number" } else { "string" }));
        let Some(methods) = methods(&written) else {
            self.refuse(
                node,
                format!("`{written}` is not an input that plangate knows"),
                format!("it takes: {}", METHODS.join(", ")),
            );
            return declaration;
        };
        for (name, argument) in methods {
            match name {
                "default" => declaration.set("default", typed(unquote(argument), number)),
                "regex" => declaration.set("pattern", Tree::leaf(argument)),
                "selectManyFrom" => {
                    let one = values(argument)
                        .iter()
                        .map(|value| regex_lite::escape(value))
                        .collect::<Vec<_>>()
                        .join("|");
                    declaration.set("pattern", Tree::leaf(format!("({one})(,({one}))*")));
                }
                "executionInput" => self.note(
                    node,
                    "`executionInput()` is asked for when the run starts, not when the step is reached",
                ),
                _ => declaration
                    .set("allowed", Tree::list(values(argument).iter().map(|value| typed(value, number)))),
            }
        }
        declaration
    }

    /// Declares a variable under a name like `wanted`, and returns that name.
    fn add_variable(&mut self, wanted: &str, declaration: Tree) -> String {
        let declared = self.declared.values().map(|declared| &declared.name);
        let mut taken = declared
            .chain(self.inputs.values())
            .chain(self.literals.values())
            .cloned()
            .collect();
        let name = unique(wanted, &mut taken);
        self.variables.set(&name, declaration);
        name
    }

    /// A reference to the variable of the `<+input>` at `node`, which is declared if it is new.
    pub fn variable_for_input(&mut self, node: &Node<'_>, wanted: &str) -> String {
        if !self.inputs.contains_key(&node.place) {
            let declaration = self.input(node, false);
            let name = self.add_variable(wanted, declaration);
            self.inputs.insert(node.place.clone(), name);
        }
        reference(&self.inputs[&node.place])
    }

    /// The same for a variable that is fixed at `text`, which is that of the field at `node`.
    pub fn variable_for_literal(&mut self, node: &Node<'_>, wanted: &str, text: Tree) -> String {
        let key = (node.place.clone(), text.text().to_owned());
        if !self.literals.contains_key(&key) {
            let name = self.add_variable(wanted, Tree::map().with("value", text));
            self.literals.insert(key.clone(), name);
        }
        reference(&self.literals[&key])
    }

    /// Each keeps its own name, unless a stage or a group has one of the same name as another.
    pub fn declare_variables(&mut self, pipeline: &Node<'a>) {
        let mut holders = vec![(vec!["pipeline".to_owned()], pipeline.clone(), At::default())];
        holders.extend(self.stages.iter().enumerate().map(|(index, stage)| {
            (
                stage.path(),
                stage.node.clone(),
                At {
                    stage: Some(index),
                    step: None,
                },
            )
        }));
        for (index, step) in self.steps.iter().enumerate() {
            for (path, group) in &step.groups {
                if holders.iter().all(|(known, ..)| known != path) {
                    holders.push((path.clone(), group.clone(), self.at(index)));
                }
            }
        }
        let mut all = Vec::new();
        let mut counts = BTreeMap::<String, usize>::new();
        let mut inputs = BTreeSet::new();
        for (path, holder, at) in holders {
            for node in self.list(&holder.get("variables")) {
                let value = node.get("value");
                let is_copy = is_input(&value) && !inputs.insert(value.place.clone());
                *counts.entry(node.get("name").raw()).or_default() += usize::from(!is_copy);
                let owner = match is_input(&value) {
                    true => holder.written_identifier(),
                    false => holder.get("identifier").raw(),
                };
                all.push((path.clone(), owner, node, at));
            }
        }
        let mut taken = BTreeSet::new();
        for (holder, owner, node, at) in &all {
            let (own, value) = (self.required(node.get("name")).raw(), node.get("value"));
            let name = match (self.inputs.get(&value.place), at.stage) {
                (Some(shared), _) => shared.clone(),
                (None, Some(_)) if counts[&own] > 1 => {
                    unique(&format!("{owner}_{own}"), &mut taken)
                }
                _ if is_name(&own) && taken.insert(own.clone()) => own.clone(),
                _ => unique(&own, &mut taken),
            };
            if is_input(&value) {
                self.inputs.insert(value.place, name.clone());
            }
            let secret = node.get("type").raw() == "Secret"
                && !node.get("value").raw().contains("<+secrets.");
            self.declared.insert(
                [path(holder, "variables"), vec![own]].concat(),
                Declared { name, secret },
            );
        }
        for (holder, _, node, at) in all {
            let name = self.declared
                [&[path(&holder, "variables"), vec![node.get("name").raw()]].concat()]
                .name
                .clone();
            let declaration = self.declaration(&node, at);
            self.variables.set(&name, declaration);
        }
    }

    fn declaration(&mut self, node: &Node<'a>, at: At) -> Tree {
        self.only(node, "name type value default required description");
        let number = node
            .get("type")
            .given()
            .and_then(|kind| self.choice(&kind, &["String", "Number", "Secret"]))
            == Some("Number");
        let (value, default) = (node.get("value"), node.get("default").given());
        let declaration = if is_input(&value) {
            let older = Tree::map().with(
                "default",
                default.map(|default| typed(&default.raw(), number)),
            );
            older.and(self.input(&value, number))
        } else {
            let text = value
                .given()
                .or(default)
                .and_then(|value| self.text(&value, at));
            Tree::map().with("value", typed(text.as_ref().map_or("", Tree::text), number))
        };
        declaration
            .with(
                "description",
                node.get("description")
                    .given()
                    .map(|text| Tree::leaf(text.raw().replace("<+", "<"))),
            )
            .from(&node.place)
    }

    /// Converted text, with each variable that no run can change in the place of its reference. In a formula a value would be code.
    pub fn literal(&self, text: &str) -> String {
        self.put_in_fixed_values(text, has_formula)
    }

    /// The same within formulas too. It shows what a text reads, and is not fit to be parsed.
    pub fn with_fixed_values(&self, text: &str) -> String {
        self.put_in_fixed_values(text, |_| false)
    }

    fn put_in_fixed_values(&self, text: &str, is_done: fn(&str) -> bool) -> String {
        let mut text = text.to_owned();
        // A cycle is reported where the pipeline is resolved.
        for _ in 0..50 {
            let mut names = text
                .split("<+pipeline.variables.")
                .skip(1)
                .filter_map(|rest| Some(rest.split_once('>')?.0));
            let fixed = names
                .find_map(|name| Some((reference(name), self.variables.get(name)?.get("value")?)));
            let Some((reference, value)) = fixed.filter(|(_, value)| {
                !is_done(&text) && !value.text().is_empty() && value.text().len() < 500
            }) else {
                break;
            };
            text = text.replacen(&reference, value.text(), 1);
        }
        text
    }

    /// `environmentVariables`, as a map.
    pub fn environment(&mut self, node: &Node<'a>, at: At) -> Tree {
        let mut env = Tree::map().from(&node.place);
        for entry in self.list(node) {
            self.only(&entry, "name type value description required");
            let (name, value) = (self.required(entry.get("name")).raw(), entry.get("value"));
            let text = self
                .text_named(&value, &name, at)
                .map(|text| text.text().to_owned())
                .unwrap_or_default();
            let names_secret = entry.get("type").raw() == "Secret" && !text.contains("<+secrets.");
            env.set(
                &name,
                Tree::leaf(if names_secret {
                    format!("<+secrets.getValue(\"{text}\")>")
                } else {
                    text
                })
                .from(&value.place),
            );
        }
        env
    }
}
