//! One Harness file taken through each stage of its conversion: templates, loops, and then key by key.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::{
    converter::{Converter, Findings},
    documents::Documents,
    loops,
    node::Expanded,
    templates,
};
use crate::yaml::{self, Fault, Place, Problem};

pub struct Converted<'a> {
    documents: Documents<'a>,
    pub text: String,
    /// For places in `text`, where they came from.
    origins: BTreeMap<Place, Place>,
    /// The variable that each `<+input>` has become.
    pub inputs: BTreeMap<Place, String>,
    pub refusals: Vec<Problem>,
    pub notes: Vec<Problem>,
}

impl<'a> Converted<'a> {
    /// `None` if it is not Harness's, or is too large to be read at all.
    pub fn of(original: &'a str) -> Option<Self> {
        let documents = Documents::of(original);
        let keys: BTreeMap<String, IgnoredAny> = yaml::read(documents.pipeline.text).ok()?;
        keys.get("pipeline")
            .filter(|_| original.len() <= yaml::SIZE_LIMIT)?;

        // Most files have neither templates nor loops, and need no copy.
        let mut findings = Findings::default();
        let has_templates = original.contains("template") || !documents.templates.is_empty();
        let filled = has_templates.then(|| {
            let filled = templates::fill(&documents);
            findings.add(filled.findings);
            Expanded::new(filled.tree)
        });
        let top = filled
            .as_ref()
            .map_or_else(|| documents.pipeline.top(Place::default()), Expanded::top);
        let repeated = original.contains("strategy").then(|| {
            let (tree, found) = loops::write_out(&top, &documents);
            findings.add(found);
            Expanded::new(tree)
        });

        let mut converter = Converter::new(repeated.as_ref().map_or(top, Expanded::top));
        let tree = converter.pipeline();
        findings.add(converter.findings);
        let inputs = converter.inputs;
        let (refusals, notes) = findings.locate(&documents);
        Some(Self {
            documents,
            text: tree.yaml(),
            origins: tree.origins(),
            inputs,
            refusals,
            notes,
        })
    }

    /// Problems in the converted text, at their lines in the original.
    pub fn trace(&self, problems: Vec<Problem>) -> Vec<Problem> {
        let trace = |problem: Problem| {
            let mut ours = Place::default();
            let known = problem.place.keys().iter().filter_map(|key| {
                ours = ours.at(key);
                self.origins.get(&ours)
            });
            Fault {
                place: known.last().cloned().unwrap_or_default(),
                message: problem.message,
                hint: problem.hint,
            }
        };
        self.documents
            .locate(problems.into_iter().map(trace).collect())
    }
}
