mod expressions;
mod reuse;
mod stages;
mod terraform;

use std::collections::BTreeMap;

use plangate_expression::Known;
use plangate_spec::{Action, Origin, PlanSpec};
use serde_json::{Value, json};

use plangate_base::Failure;
use plangate_spec::RunSpec;

use super::*;
use crate::project::Project;
use crate::{
    file::{check, convert, resolve},
    yaml,
};

const EXAMPLE: &str = include_str!("../../../../../../examples/harness/pipeline.yaml");
const FILES: &str = "configFiles: {store: {type: Github, spec: {connectorRef: git, gitFetchType: Branch, branch: main}}}";

fn spec_of(text: &str, variables: Value) -> Result<RunSpec, Failure> {
    spec_in(
        &Project::read(include_str!(
            "../../../../../../examples/harness/project.yaml"
        ))
        .unwrap(),
        text,
        variables,
    )
}

fn spec_in(project: &Project, text: &str, variables: Value) -> Result<RunSpec, Failure> {
    crate::resolve::tests::start(project, text, variables, resolve)
}

/// One stage, whose steps start on line 9.
fn with_steps(steps: &[&str]) -> String {
    let steps: String = steps
        .iter()
        .map(|step| format!("        {},\n", step.replace("FILES", FILES)))
        .collect();
    format!(
        "pipeline:\n  identifier: p\n  variables: [{{name: v, value: <+input>.default(1.10)}}]\n  stages:\n  - stage:\n      identifier: s\n      type: Custom\n      spec: {{execution: {{steps: [\n{steps}      ]}}}}\n"
    )
}

fn script(id: &str, text: &str, more: &str) -> String {
    format!(
        "{{step: {{identifier: {id}, type: ShellScript, {more} spec: {{shell: Bash, source: {{type: Inline, spec: {{script: {}}}}}}}}}}}",
        json!(text)
    )
}

/// The values of the expressions in a script step.
fn values_in(action: &Action) -> Vec<String> {
    let Action::Script(script) = action else {
        panic!("{action:?}")
    };
    let text = |value: &plangate_expression::Expression| match value.secrets().next() {
        Some(name) => format!("secret {name}"),
        None => value.text(&BTreeMap::new()).unwrap(),
    };
    script.env.values().map(text).collect()
}

fn converted(text: &str) -> Value {
    check(text, &|_| false).map(drop).unwrap();
    yaml::read(&convert(text).unwrap()).unwrap()
}

fn refusals(text: &str) -> Vec<String> {
    check(text, &|_| false)
        .err()
        .unwrap()
        .into_iter()
        .map(|problem| format!("{}: {}", problem.line, problem.message))
        .collect()
}

#[test]
fn a_converted_pipeline_resolves_to_the_spec_of_its_original() {
    let ours = convert(EXAMPLE).unwrap();
    assert!(ours.starts_with("name: review_environment\n"), "{ours}");
    let variables = json!({"review": "pr-7"});
    assert_eq!(
        spec_of(&ours, variables.clone()).unwrap(),
        spec_of(EXAMPLE, variables).unwrap()
    );
}

#[test]
fn all_that_cannot_be_done_is_refused_at_once_by_name_and_line() {
    let text = with_steps(&[
        "{step: {identifier: a, type: K8sRollingDeploy}}",
        &script(
            "b",
            "echo <+trigger.branch> # <+trigger.other>",
            "strategy: {parallelism: <+input>},",
        ),
        &script(
            "c",
            "true",
            "failureStrategies: [{onFailure: {errors: [AllErrors], action: {type: RetryStepGroup}}}],",
        ),
        &script(
            "d",
            "true",
            "when: {stageStatus: Success, condition: '<+pipeline.variables.v> != null'}, timeot: 1m,",
        ),
        "{step: {identifier: e, type: TerraformApply, spec: {provisionerIdentifier: n, configuration: {type: Inline, commandFlags: [{commandType: APPLY, flag: -lock=false}], spec: {FILES}}}}}",
    ]);
    let mut found = refusals(&text);
    found.sort();
    assert_eq!(
        found,
        [
            "10: `parallelism` must be written as a number from 1 to 256",
            "10: the expression `<+trigger.branch>` is not supported",
            "11: `type: RetryStepGroup` is not supported",
            "12: the condition's `null` is not supported",
            "12: the key `timeot` is not supported here",
            "13: `-lock` is refused: a plan only reads, and an apply must be the one writer",
            "9: `type: K8sRollingDeploy` is not supported",
        ]
    );
}
