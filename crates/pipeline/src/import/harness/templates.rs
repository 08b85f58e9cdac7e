//! Puts each template in the place of its use, with the `templateInputs` in the place of its inputs.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::text::{list, suggest};
use serde::de::IgnoredAny;

use super::{
    converter::{Converter, Findings, MOST_VALUES},
    documents::Documents,
    inputs::Paired,
    node::Node,
    tree::Tree,
};
use crate::yaml::{self, Place, Problem};

/// A pipeline's template may hold a stage's, that a group's, and so on.
const DEEPEST: usize = 10;

/// The keys that a template can stand under, each with the `type` that it must have there.
const KINDS: [(&str, &str); 4] = [
    ("pipeline", "Pipeline"),
    ("stage", "Stage"),
    ("stepGroup", "StepGroup"),
    ("step", "Step"),
];

pub struct Filled {
    pub tree: Tree,
    pub findings: Findings,
    /// The numbers of the templates that were used, or could have been meant.
    pub wanted: BTreeSet<usize>,
}

pub fn fill<'a>(documents: &'a Documents<'a>) -> Filled {
    let top = documents.pipeline.top(Place::default());
    let mut filler = Filler {
        documents,
        reader: Converter::new(top.clone()),
        given: BTreeMap::new(),
        wanted: BTreeSet::new(),
        depth: 0,
        values: 0,
    };
    for (number, document) in documents.templates.iter().enumerate() {
        match yaml::read::<IgnoredAny>(document.text) {
            Err(Problem {
                line,
                message,
                hint,
                ..
            }) => filler.reader.refuse(
                &top,
                format!("{message} (line {line} of {})", document.name),
                hint,
            ),
            Ok(_) if documents.template(number, &top.place).is_empty() => {
                let message = "a document after the pipeline is no template";
                filler
                    .reader
                    .refuse(&top, message, "keep each pipeline in a file of its own");
            }
            Ok(_) => {}
        }
    }
    let mut tree = filler.copy(&top);
    if filler.values > MOST_VALUES {
        tree = filler.reader.refuse_as_too_large();
    }
    Filled {
        tree,
        findings: filler.reader.findings,
        wanted: filler.wanted,
    }
}

struct Filler<'a> {
    documents: &'a Documents<'a>,
    reader: Converter<'a>,
    /// For each input of a template in use, its value.
    given: BTreeMap<Place, Node<'a>>,
    wanted: BTreeSet<usize>,
    depth: usize,
    values: usize,
}

impl<'a> Filler<'a> {
    fn copy(&mut self, node: &Node<'a>) -> Tree {
        self.values += 1;
        if self.values > MOST_VALUES {
            return Tree::map();
        }
        // It may be an input of the template around this one.
        if let Some(given) = self.given.get(&node.place).cloned() {
            return self.copy(&given);
        }
        match KINDS.into_iter().find(|(key, _)| *key == node.key()) {
            Some((_, kind)) => self.copy_holder(node, kind),
            None => node.rebuild(|inner| self.copy(inner)),
        }
    }

    /// A use that is refused keeps its `template`, by which the converter knows to say no more of it.
    fn copy_holder(&mut self, holder: &Node<'a>, kind: &str) -> Tree {
        let used = holder.get("template").given();
        let Some((used, template)) =
            used.and_then(|used| Some((used.clone(), self.find(&used, kind)?)))
        else {
            return holder.rebuild(|inner| match inner.key() {
                "template" if !inner.is_empty() => Tree::leaf(true).from(&inner.place),
                _ => self.copy(inner),
            });
        };
        let paired = Paired::of(&template.get("spec"), &used.get("templateInputs"));
        for unknown in paired.unmatched {
            self.reader.note(
                &unknown,
                format!(
                    "`{}` has no effect: the template has no input there",
                    unknown.key()
                ),
            );
        }
        self.given.extend(paired.inputs);
        self.depth += 1;
        let mut filled = self
            .copy_holder(&template.get("spec"), kind)
            .without("stageType");
        self.depth -= 1;
        for key in holder.keys().into_iter().filter(|key| *key != "template") {
            filled.set(key, holder.get(key).given().map(|own| self.copy(&own)));
        }
        filled.from(&holder.place)
    }

    fn find(&mut self, used: &Node<'a>, kind: &str) -> Option<Node<'a>> {
        self.reader
            .only(used, "templateRef versionLabel templateInputs gitBranch");
        self.reader.note_if(
            &used.get("gitBranch"),
            "has no effect: templates are read from beside the pipeline",
        );
        let reference = self.reader.required(used.get("templateRef")).given()?;
        let (written, version) = (reference.raw(), used.get("versionLabel").raw());
        let documents = self.documents;
        let all = (0..documents.templates.len())
            .map(|number| (number, documents.template(number, &used.place)));
        let mut found: Vec<(usize, Node<'a>)> = all
            .clone()
            .filter(|(_, template)| self.is_named(template, &written))
            .collect();
        // A project's own comes before one whose file names no project.
        if found
            .iter()
            .any(|(_, template)| !template.get("projectIdentifier").is_empty())
        {
            found.retain(|(_, template)| !template.get("projectIdentifier").is_empty());
        }
        let named = found.clone();
        found.retain(|(_, template)| {
            version.is_empty() || template.get("versionLabel").raw() == version
        });
        self.wanted.extend(
            if found.is_empty() { &named } else { &found }
                .iter()
                .map(|(number, _)| *number),
        );

        if named.is_empty() {
            let identifier = written.rsplit('.').next().unwrap_or_default();
            let is_broken = |(number, template): &(usize, Node<'a>)| {
                template.is_empty() && documents.templates[*number].text.contains(identifier)
            };
            self.wanted
                .extend(all.filter(is_broken).map(|(number, _)| number));
        }

        let versions = || {
            named
                .iter()
                .map(|(_, template)| template.get("versionLabel").raw())
        };
        let (message, hint) = match found.as_slice() {
            [_] if self.depth >= DEEPEST => (
                format!("the template `{written}` uses itself"),
                "break the cycle".to_owned(),
            ),
            [(_, template)] if template.get("type").raw() == kind => return Some(template.clone()),
            [_] => (
                format!("`{written}` is not a template of type {kind}"),
                "name another template".to_owned(),
            ),
            [] if named.is_empty() => (
                format!("no file holds the template `{written}`"),
                "save its YAML anywhere in this repository, or beside the pipeline".to_owned(),
            ),
            [] => (
                format!("the template `{written}` has no version `{version}`"),
                suggest(&version, "versions", versions()),
            ),
            several if version.is_empty() => (
                format!(
                    "{} files hold `{written}`, and only Harness knows which version is stable",
                    several.len()
                ),
                format!("add `versionLabel`; there are: {}", list(versions())),
            ),
            several => (
                format!("several files hold version `{version}` of `{written}`"),
                format!(
                    "keep one of: {}",
                    list(
                        several
                            .iter()
                            .map(|(number, _)| documents.templates[*number].name)
                    )
                ),
            ),
        };
        self.reader.refuse(&reference, message, hint);
        None
    }

    /// `account.` and `org.` say at which level a template is, and its file says the same by the identifiers that it has.
    fn is_named(&self, template: &Node<'_>, reference: &str) -> bool {
        let pipeline = self.reader.top.get("pipeline");
        let lacks = |key: &str| template.get(key).is_empty();
        let agrees = |key: &str| {
            lacks(key)
                || pipeline.get(key).is_empty()
                || pipeline.get(key).raw() == template.get(key).raw()
        };
        let (identifier, is_in_scope) = match reference.split_once('.') {
            Some(("account", rest)) => (rest, lacks("orgIdentifier") && lacks("projectIdentifier")),
            Some(("org", rest)) => (
                rest,
                !lacks("orgIdentifier") && agrees("orgIdentifier") && lacks("projectIdentifier"),
            ),
            _ => (
                reference,
                agrees("orgIdentifier") && agrees("projectIdentifier"),
            ),
        };
        is_in_scope && template.get("identifier").raw() == identifier
    }
}
