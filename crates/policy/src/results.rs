//! Which rules are asked, and what their values mean. Apart from `require_approval`, that is conftest's convention.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use plangate_expression::as_text;
use plangate_plan::{
    checks::{Finding, Level},
    gate::Gate,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::modules::Module;

/// Of the module that gathers the results.
pub const PACKAGE: &str = "plangate_results";
const KINDS: [(&str, Level); 4] = [
    ("deny", Level::Deny),
    ("violation", Level::Deny),
    ("warn", Level::Warn),
    ("require_approval", Level::Approval),
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    package: Vec<String>,
    name: String,
    level: Level,
    /// By which an exception names it.
    suffix: String,
}

/// The value of [`PACKAGE`]. Rules go by their place in the list.
#[derive(Deserialize)]
pub struct Results {
    #[serde(default)]
    values: BTreeMap<usize, Value>,
    #[serde(default)]
    excepted: BTreeSet<usize>,
}

impl Rule {
    /// `None` unless the name is one of the kinds, alone or with words after it, such as `deny_public_bucket`.
    fn named(package: Vec<String>, name: &str) -> Option<Self> {
        let (rest, level) = KINDS
            .iter()
            .find_map(|(kind, level)| Some((name.strip_prefix(kind)?, *level)))?;
        let suffix = match rest {
            "" => rest,
            _ => rest
                .strip_prefix('_')
                .filter(|words| !words.split('_').any(str::is_empty))?,
        };
        Some(Self {
            package,
            name: name.to_owned(),
            level,
            suffix: suffix.to_owned(),
        })
    }

    fn source(&self) -> String {
        format!("{}.{}", self.package.join("."), self.name)
    }

    fn finding(&self, level: Level, message: String) -> Finding {
        Finding {
            level,
            source: self.source(),
            message,
            gate: None,
        }
    }

    /// The value is a set or a list, of messages or of objects with `msg`. conftest passes over anything else, such as the
    /// `true` of `deny if CONDITION`. Whoever wrote that means it, so here it counts.
    fn verdicts(&self, value: Value) -> Result<Vec<Finding>> {
        let unworded = |value: &Value| {
            let message = format!(
                "the rule gives {value}; to say why, write `{} contains MESSAGE if`",
                self.name
            );
            self.finding(self.level, message)
        };
        let results = match value {
            Value::Array(results) => results,
            Value::Null | Value::Bool(false) => Vec::new(),
            Value::Object(entries) if entries.is_empty() => Vec::new(),
            other => return Ok(vec![unworded(&other)]),
        };
        let mut findings = Vec::new();
        for result in &results {
            let message = match result {
                Value::Object(entries) => match entries.get("msg") {
                    Some(Value::String(message)) => message,
                    _ => bail!("a result of {} has no text in `msg`", self.source()),
                },
                other => other.as_str().unwrap_or_default(),
            };
            findings.push(match message {
                "" => unworded(result),
                _ => self.finding(self.level, message.to_owned()),
            });
        }
        Ok(findings)
    }

    /// A demand for approval holds in any form. As an object with `msg`, it may also say whose.
    fn demands(&self, value: Value) -> Result<Vec<Finding>> {
        let results = match value {
            Value::Null | Value::Bool(false) => Vec::new(),
            Value::Bool(true) => vec![format!("{} holds", self.name).into()],
            Value::Array(results) => results,
            Value::Object(results) => results
                .into_iter()
                .map(|(message, _)| message.into())
                .collect(),
            other => vec![other],
        };
        let demand = |result: Value| {
            let what = || format!("a result of {}", self.source());
            let (message, gate) = match result {
                Value::Object(mut keys) => {
                    let message = keys
                        .remove("msg")
                        .with_context(|| format!("{} has no `msg`", what()))?;
                    (
                        message,
                        serde_json::from_value(keys.into()).with_context(what)?,
                    )
                }
                message => (message, Gate::default()),
            };
            Ok(Finding {
                gate: Some(gate),
                ..self.finding(Level::Approval, as_text(&message))
            })
        };
        results.into_iter().map(demand).collect()
    }
}

/// The rules to ask, in every package.
pub fn rules(modules: &BTreeMap<String, Module>) -> Result<Vec<Rule>> {
    let mut rules = BTreeSet::new();
    for (path, module) in modules {
        ensure!(
            module.package()[0] != PACKAGE,
            "{path}: the package `{PACKAGE}` is plangate's own"
        );
        for head in module.heads() {
            let Some(rule) = Rule::named(module.package(), head.first_word()) else {
                continue;
            };
            let name = &rule.name;
            if rule.level == Level::Approval {
                rules.extend((!head.is_function()).then_some(rule));
            } else {
                ensure!(
                    !head.is_function(),
                    "{path}: a function may not be named `{name}`, as a rule would be"
                );
                ensure!(
                    !head.lacks_contains(),
                    "{path}: write `{name} contains MESSAGE if`, not `{name}[MESSAGE] if`"
                );
                rules.extend(head.is_one_word().then_some(rule));
            }
        }
    }
    Ok(rules.into_iter().collect())
}

/// The Rego that asks for them all at once.
pub fn module(rules: &[Rule]) -> String {
    let mut text = format!("package {PACKAGE}\n");
    for (
        index,
        Rule {
            package,
            name,
            suffix,
            ..
        },
    ) in rules.iter().enumerate()
    {
        let package: String = package
            .iter()
            .map(|word| format!("[{}]", json!(word)))
            .collect();
        text += &format!("values[\"{index}\"] := data{package}[{}]\n", json!(name));
        text += &format!(
            "excepted contains {index} if data{package}.exception[_][_] == {}\n",
            json!(suffix)
        );
    }
    text
}

impl Results {
    pub fn findings(self, rules: &[Rule]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (index, value) in self.values {
            let rule = rules
                .get(index)
                .context("OPA answered for a rule that was not asked")?;
            let found = if rule.level == Level::Approval {
                rule.demands(value)?
            } else {
                rule.verdicts(value)?
            };
            if !self.excepted.contains(&index) {
                findings.extend(found);
            }
        }
        Ok(findings)
    }
}
