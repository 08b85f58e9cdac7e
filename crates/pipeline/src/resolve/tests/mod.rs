mod faults;
mod stages;
mod values;

use plangate_expression::Expression;
use plangate_spec::{Action, ApprovalSpec, Inputs, Origin, PlanSpec};
use serde_json::json;

use super::*;

const NETWORK: &str =
    "name: web\nprovisioners:\n  net: {source: {git: 'https://example.com/infra.git'}}\n";

/// Has `resolve` start a run of the pipeline `text`.
pub fn start<T>(
    project: &Project,
    text: &str,
    variables: Value,
    resolve: impl FnOnce(Definition, &Start<'_>) -> T,
) -> T {
    let definition = Definition {
        text: text.to_owned(),
        ..Definition::default()
    };
    let start = Start {
        run: &"run1".parse().unwrap(),
        starter: "alice",
        automatic: false,
        now: plangate_base::Time(jiff::Timestamp::UNIX_EPOCH),
        variables: &serde_json::from_value(variables).unwrap(),
        project,
    };
    resolve(definition, &start)
}

pub fn spec_of(text: &str, variables: Value) -> Result<RunSpec, Failure> {
    start(&Project::default(), text, variables, |definition, start| {
        resolve(&definition, start, &invalid)
    })
}

/// As if every `path` existed.
fn check_alone(text: &str) -> Result<Checked, Vec<Problem>> {
    check(
        text,
        Files {
            locate: &|path| Some(not_uploaded(path)),
            source_scan: &SourceScan::default(),
        },
    )
}

pub fn problems(text: &str) -> Vec<String> {
    let problems = check_alone(text).err().unwrap_or_default();
    problems
        .into_iter()
        .map(|problem| format!("{}: {}", problem.line, problem.message))
        .collect()
}

fn inputs(spec: &RunSpec) -> Vec<&Inputs> {
    let steps = spec.stages().flat_map(|stage| &stage.steps);
    steps
        .filter_map(|step| {
            if let Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) = &step.action
            {
                Some(&**inputs)
            } else {
                None
            }
        })
        .collect()
}
