//! Tells whether the plans of several provisioners make the same change, but for each one's own facts.
//!
//! A plan is written out with the names of its facts in the place of their values, and that is hashed. Two plans that
//! come out the same have the same addresses, actions and paths, and each can be read from the other and its facts.
//! Whatever is in doubt stays as it is, which can only keep plans apart.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use plangate_base::Digest;
use plangate_expression::as_text;
use plangate_mask::Redactor;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Effect, Summary,
    diff::{Difference, Pair},
    plan::{Change, PlanJson, ResourceChange, marks_any},
};
use crate::redact::Sensitive;

/// A stage's record has the facts of each form, and a review shows them in a table.
const MOST_FACTS: usize = 20;
const LONGEST_FACT: usize = 100;
/// They differ between any two objects, and say nothing of which one is meant.
const ASSIGNED_IDS: [&str; 2] = ["id", "arn"];
/// They tell which object is replaced.
const NAMES: [&str; 3] = ["name", "key", "description"];

/// The name of the fact that is the provisioner's identifier.
pub const PROVISIONER_FACT: &str = "provisioner";

/// Values by their names, such as `environment` or `var.size`.
pub type Facts = BTreeMap<String, String>;

/// What a plan job is told, so that its plan can be compared with others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnFacts {
    /// The provisioner's name, its environment, and its values in a matrix.
    pub declared: Facts,
    /// What [`PlanJson::variable_digests`] was for its live revision.
    pub live_variables: BTreeMap<String, Digest>,
}

/// A plan, with some of its provisioner's facts taken out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    /// It covers sensitive values too, so it is never shown.
    pub digest: Digest,
    /// Those that were found in the plan.
    pub facts: Facts,
}

/// A value can equal a fact by chance, as `1` and `true` often do. So a plan has a form for each of these, with the
/// facts of that kind and of those before it, and is like any plan that has one of its forms.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum FactKind {
    None,
    Declared,
    TextVariable,
    OtherVariable,
}

struct Fact {
    kind: FactKind,
    name: String,
    value: String,
}

impl PlanJson {
    /// By name.
    pub fn variable_digests(&self) -> BTreeMap<String, Digest> {
        self.variables()
            .map(|(name, value)| (name.clone(), Digest::of(value.to_string())))
            .collect()
    }

    pub fn forms(&self, own: &OwnFacts, sensitive: &Sensitive) -> Vec<Form> {
        let facts = self.facts(own, sensitive);
        let redactor = sensitive.redactor();
        let mut forms: Vec<Form> = Vec::new();
        for kind in [
            FactKind::None,
            FactKind::Declared,
            FactKind::TextVariable,
            FactKind::OtherVariable,
        ] {
            if kind == FactKind::None || facts.iter().any(|fact| fact.kind == kind) {
                let chosen = facts.iter().filter(|fact| fact.kind <= kind);
                forms.push(FormWriter::new(chosen, &redactor).plan(self));
            }
        }
        forms.dedup();
        forms.retain(|form| form.facts.len() <= MOST_FACTS);
        forms
    }

    /// Of two that have one value, only the first.
    fn facts(&self, own: &OwnFacts, sensitive: &Sensitive) -> Vec<Fact> {
        let declared = own.declared.iter().map(|(name, value)| Fact {
            kind: FactKind::Declared,
            name: name.clone(),
            value: value.clone(),
        });
        let mut facts: Vec<Fact> = declared.collect();
        let secrets = sensitive.among(self.variables().map(|(name, value)| (name, value.clone())));
        let digests = self.variable_digests();
        for (name, value) in self.variables() {
            let is_left_alone = own.live_variables.get(name) == digests.get(name);
            if is_left_alone && !secrets.contains(name) && !self.is_sensitive_variable(name) {
                add_variable(format!("var.{name}"), value, &mut facts);
            }
        }
        let mut values = BTreeSet::new();
        facts.retain(|fact| {
            let fits = |text: &String| (1..=LONGEST_FACT).contains(&text.len());
            fits(&fact.name) && fits(&fact.value) && values.insert(fact.value.clone())
        });
        facts
    }
}

fn add_variable(name: String, value: &Value, facts: &mut Vec<Fact>) {
    match value {
        Value::Null => {}
        Value::Object(entries) => entries
            .iter()
            .for_each(|(key, entry)| add_variable(format!("{name}.{key}"), entry, facts)),
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(index, item)| add_variable(format!("{name}[{index}]"), item, facts)),
        _ => facts.push(Fact {
            kind: match value {
                Value::String(_) => FactKind::TextVariable,
                _ => FactKind::OtherVariable,
            },
            name,
            value: as_text(value),
        }),
    }
}

impl Form {
    /// Takes in what a review shows beside the changes.
    pub fn with_remarks(self, summary: &Summary) -> Self {
        let remarks = json!([
            self.digest,
            summary.failed_checks,
            summary.targets,
            summary.excludes,
            summary.put_off,
            summary.versions,
            summary.replace,
            summary.scanners,
            summary.findings
        ]);
        Self {
            digest: Digest::of(remarks.to_string()),
            ..self
        }
    }
}

struct FormWriter<'a> {
    facts: Vec<&'a Fact>,
    finder: AhoCorasick,
    redactor: &'a Redactor,
    /// The places in `facts` of those that have been found.
    found: BTreeSet<usize>,
}

impl<'a> FormWriter<'a> {
    fn new(facts: impl Iterator<Item = &'a Fact>, redactor: &'a Redactor) -> Self {
        let facts: Vec<&Fact> = facts.collect();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(facts.iter().map(|fact| &fact.value))
            .expect("the facts are short");
        Self {
            facts,
            finder,
            redactor,
            found: BTreeSet::new(),
        }
    }

    fn plan(mut self, plan: &PlanJson) -> Form {
        let mut parts = Vec::new();
        let mut add = |part: Value| parts.push(Digest::of(part.to_string()).0);
        for resource in &plan.resource_changes {
            if resource.effect().is_some() || resource.change.does("read") {
                add(json!(["resource", self.resource(resource)]));
            }
        }
        for resource in plan.drift() {
            add(json!(["drift", self.resource(resource)]));
        }
        for (name, change) in plan.changed_outputs() {
            add(json!(["output", name, self.change(change)]));
        }
        for action in &plan.action_invocations {
            let trigger = format!("{:?}", action.lifecycle_action_trigger);
            let change = self.change(&action.as_change());
            add(json!(["action", action.address, trigger, change]));
        }
        // The engine lists actions as it happens to meet them.
        parts.sort_unstable();
        let found = self.found.iter().map(|index| self.facts[*index]);
        Form {
            digest: Digest::of(parts.concat()),
            facts: found
                .map(|fact| (fact.name.clone(), fact.value.clone()))
                .collect(),
        }
    }

    fn resource(&mut self, resource: &ResourceChange) -> Value {
        let change = &resource.change;
        let mut names = Vec::new();
        for field in NAMES {
            if resource.effect() == Some(Effect::Replace) {
                let is_masked =
                    change.before_sensitive == true || marks_any(&change.before_sensitive[field]);
                names.push(self.value(Some(&change.before[field]), is_masked, &|_| true));
            }
        }
        json!([
            resource.address,
            resource.moved_from(),
            resource.deposed,
            resource.action_reason,
            resource.triggered_by,
            change.replace_paths,
            self.value(change.importing.as_ref(), false, &|_| true),
            names,
            self.change(change),
        ])
    }

    fn change(&mut self, change: &Change) -> Value {
        let mut differences = Vec::new();
        Pair::of(change).walk(&mut |difference| {
            differences.push(self.difference(change, &difference));
        });
        json!([change.actions, differences])
    }

    fn difference(&mut self, change: &Change, difference: &Difference<'_>) -> Value {
        let Difference { path, pair, within } = difference;
        let is_masked = pair.is_masked();
        let is_gone = change.after.is_null() && !pair.after.is_unknown();
        let is_assigned = matches!(path, [field] if ASSIGNED_IDS.iter().any(|id| field == id));
        // What the apply will compute does not depend on what is there now.
        let is_computed = pair.after.is_unknown() && pair.after.value.is_none();
        let before = pair
            .before
            .value
            .filter(|_| is_masked || !(is_computed || is_gone && is_assigned));

        // A value that was the same everywhere must stay so. A new one may go by any fact only in a new object.
        let in_before: BTreeSet<usize> = (before.into_iter())
            .flat_map(|value| self.find(&as_text(value)))
            .map(|(index, _)| index)
            .collect();
        let facts = self.facts.clone();
        let may_differ_by = |index: usize| match before {
            Some(_) => in_before.contains(&index),
            None => change.before.is_null() || facts[index].kind == FactKind::Declared,
        };
        json!([
            path,
            self.value(within.map(Value::from).as_ref(), false, &|_| true),
            is_masked,
            pair.remasking(),
            pair.after.is_unknown(),
            self.value(before, is_masked, &|_| true),
            self.value(pair.after.value, is_masked, &may_differ_by),
        ])
    }

    /// As its type, and then its text in pieces. What a review hides keeps its facts, since nobody could see them differ.
    fn value(
        &mut self,
        value: Option<&Value>,
        is_masked: bool,
        may_differ_by: &dyn Fn(usize) -> bool,
    ) -> Value {
        let Some(value) = value else {
            return Value::Null;
        };
        let text = as_text(value);
        let mut found = self.find(&text);
        found.retain(|(index, _)| may_differ_by(*index));
        if is_masked || !found.is_empty() && self.redactor.finds(&value.to_string()) {
            found.clear();
        }
        let mut pieces = vec![json!(value.is_string())];
        let mut end = 0;
        for (index, start) in found {
            let fact = self.facts[index];
            pieces.extend([json!(text[end..start]), json!(fact.name)]);
            end = start + fact.value.len();
            self.found.insert(index);
        }
        pieces.push(json!(text[end..]));
        pieces.into()
    }

    /// The facts that stand in `text` as whole words: the place of each in `facts`, and where it starts.
    fn find(&self, text: &str) -> Vec<(usize, usize)> {
        let is_edge = |next: Option<char>| !next.is_some_and(char::is_alphanumeric);
        self.finder
            .find_iter(text)
            .filter(|found| {
                is_edge(text[..found.start()].chars().next_back())
                    && is_edge(text[found.end()..].chars().next())
            })
            .map(|found| (found.pattern().as_usize(), found.start()))
            .collect()
    }
}
