//! Rego on the plan JSON, by conftest's conventions, in every package.
//!
//! regorus is built without `http.send`, which it would answer with undefined and so let a plan through.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use plangate_model::{
    Code, Failure,
    checks::{Finding, Level},
    gate::Gate,
};
use regorus::{
    Engine,
    unstable::{Expr, Rule, RuleHead},
    utils::limits::ExecutionTimerConfig,
};
use serde_json::{Value, json};

/// For all the rules together.
const TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Policies {
    engine: Engine,
    /// The names of the rules of each package.
    packages: BTreeMap<String, BTreeSet<String>>,
}

fn broken(error: anyhow::Error) -> Failure {
    Failure::new(
        Code::PolicyFailed,
        format!("the policies cannot be evaluated: {error:#}"),
        "an admin mends them; `plangate policy check` tries them offline",
    )
}

/// The level of a rule that conftest would read, and its suffix, by which an exception names it.
fn classify(name: &str) -> Option<(Level, &str)> {
    let kinds = [
        ("deny", Level::Deny),
        ("violation", Level::Deny),
        ("warn", Level::Warn),
        ("require_approval", Level::Approval),
    ];
    kinds.into_iter().find_map(|(kind, level)| match name.strip_prefix(kind)? {
        "" => Some((level, "")),
        rest => rest
            .strip_prefix('_')
            .filter(|suffix| suffix.split('_').all(|word| !word.is_empty()))
            .map(|suffix| (level, suffix)),
    })
}

fn root_name(mut expression: &Expr) -> &str {
    while let Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } = expression {
        expression = refr;
    }
    expression.span().text()
}

impl Policies {
    /// `files` are Rego sources by path, each in v1 or in v0.
    pub fn compile(files: &BTreeMap<String, String>) -> Result<Self, Failure> {
        let mut policies = Self { engine: Engine::new(), packages: BTreeMap::new() };
        // As in OPA, a built-in that is given the wrong type is undefined.
        policies.engine.set_strict_builtin_errors(false);
        policies.engine.set_gather_prints(true);
        files.iter().try_for_each(|(path, text)| policies.add(path, text)).map_err(broken)?;
        // Undefined variables and the like are found on the first query.
        policies.engine.eval_query("true".to_owned(), false).map_err(broken)?;
        Ok(policies)
    }

    fn add(&mut self, path: &str, text: &str) -> Result<()> {
        let mut parse = |old: bool| {
            self.engine.set_rego_v0(old);
            self.engine.add_policy(path.to_owned(), text.trim_start_matches('\u{feff}').to_owned())
        };
        let package = parse(false).or_else(|error| parse(true).map_err(|_| error))?;
        let module = self.engine.get_modules().last().context("the policy was not added")?;
        let names = module.policy.iter().filter_map(|rule| match &**rule {
            Rule::Spec { head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. }, .. } => {
                Some(root_name(refr).to_owned())
            }
            Rule::Default { refr, args, .. } if args.is_empty() => Some(root_name(refr).to_owned()),
            _ => None,
        });
        self.packages.entry(package).or_default().extend(names);
        Ok(())
    }

    /// `plan` is the input. `run` is at `data.plangate`. Any error fails the whole check.
    pub fn evaluate(self, plan: &str, run: &Value) -> Result<Vec<Finding>, Failure> {
        self.evaluate_within(plan, run, TIME_LIMIT).map_err(broken)
    }

    fn evaluate_within(self, plan: &str, run: &Value, limit: Duration) -> Result<Vec<Finding>> {
        let Self { mut engine, packages } = self;
        engine.add_data_json(&json!({"plangate": run}).to_string())?;
        engine.set_input_json(plan)?;
        let deadline = Instant::now() + limit;
        let mut results = |package: &str, rule: &str| -> Result<Vec<Value>> {
            let limit = deadline.saturating_duration_since(Instant::now());
            ensure!(!limit.is_zero(), "they ran for too long");
            engine.set_execution_timer_config(ExecutionTimerConfig {
                limit,
                check_interval: NonZeroU32::MIN.saturating_add(99),
            });
            let found = engine
                .eval_query(format!("{package}.{rule}"), false)?
                .result
                .pop()
                .and_then(|mut found| found.expressions.pop());
            Ok(match found.map(|found| serde_json::to_value(found.value)).transpose()? {
                None | Some(Value::Null | Value::Bool(false)) => Vec::new(),
                Some(Value::Array(results)) => results,
                // conftest passes over these forms, but their author meant the rule to hold.
                Some(Value::Object(results)) => {
                    results.into_iter().map(|(message, _)| message.into()).collect()
                }
                Some(Value::Bool(true)) => vec![format!("{rule} holds").into()],
                Some(other) => vec![other],
            })
        };
        let mut findings = Vec::new();
        for (package, rules) in &packages {
            let excepted =
                if rules.contains("exception") { results(package, "exception")? } else { Vec::new() };
            let excepted = |suffix: &str| {
                excepted.iter().filter_map(Value::as_array).flatten().any(|name| name == suffix)
            };
            for (rule, (level, _)) in rules
                .iter()
                .filter_map(|rule| Some((rule, classify(rule)?)))
                .filter(|(_, (_, suffix))| !excepted(suffix))
            {
                for result in results(package, rule)? {
                    findings.push(finding(
                        format!("{}.{rule}", package.trim_start_matches("data.")),
                        level,
                        result,
                    )?);
                }
            }
        }
        Ok(findings)
    }
}

/// A result is a message, or an object with `msg`. One that demands an approval may also say whose.
fn finding(source: String, level: Level, mut result: Value) -> Result<Finding> {
    let message = match &mut result {
        Value::Object(entries) => {
            entries.remove("msg").with_context(|| format!("a result of {source} has no `msg`"))?
        }
        other => other.take(),
    };
    let gate = match (level, result) {
        (Level::Approval, Value::Null) => Some(Gate::default()),
        (Level::Approval, keys) => {
            Some(serde_json::from_value(keys).with_context(|| format!("a result of {source}"))?)
        }
        _ => None,
    };
    Ok(Finding { level, source, message: plangate_model::expression::as_text(&message), gate })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(policy: &str) -> Result<Vec<Finding>> {
        let policies =
            Policies::compile(&[("policy.rego".to_owned(), format!("package main\n{policy}"))].into())?;
        policies.evaluate_within("{}", &json!({"run": {"starter": "me"}}), Duration::from_millis(500))
    }

    #[test]
    fn a_policy_that_cannot_give_a_verdict_fails_closed() {
        let policies = [
            "deny contains msg if {",
            "deny contains msg if { true }",
            r#"deny contains "x" if { http.send({"url": "http://127.0.0.1:1", "method": "GET"}).status_code != 200 }"#,
            r#"deny contains "x" if { no.such.builtin(1) }"#,
            "f(_) := 1\nf(_) := 2\ndeny contains \"x\" if { f(0) == 3 }",
            r#"deny contains "x" if { n := numbers.range(1, 9000); some a in n; some b in n; some c in n; a + b + c < 0 }"#,
            r#"deny contains {"message": "x"}"#,
        ];
        for policy in policies {
            assert!(check(policy).is_err(), "{policy}");
        }
    }

    #[test]
    fn a_policy_reads_the_run_and_can_demand_an_approval() {
        let findings = check(r#"require_approval contains {"msg": data.plangate.run.starter, "groups": ["security"], "minimum": 2}"#).unwrap();
        let gate = Gate { groups: vec!["security".to_owned()], minimum: 2, ..Gate::default() };
        assert_eq!(
            findings,
            [Finding {
                level: Level::Approval,
                source: "main.require_approval".to_owned(),
                message: "me".to_owned(),
                gate: Some(gate)
            }]
        );
        assert_eq!(check("deny if { true }").unwrap().len(), 1);
    }
}
