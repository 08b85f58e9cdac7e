mod reuse;

use std::collections::BTreeMap;

use plangate_expression::Known;
use plangate_spec::{Action, Origin, PlanSpec};
use serde_json::{Value, json};

use super::*;
use crate::project::Project;

const EXAMPLE: &str = include_str!("../../../../../examples/harness/pipeline.yaml");
const FILES: &str = "configFiles: {store: {type: Github, spec: {connectorRef: git, gitFetchType: Branch, branch: main}}}";

fn spec_of(text: &str, variables: Value) -> Result<RunSpec, Failure> {
    spec_in(
        &Project::read(include_str!("../../../../../examples/harness/project.yaml")).unwrap(),
        text,
        variables,
    )
}

fn spec_in(project: &Project, text: &str, variables: Value) -> Result<RunSpec, Failure> {
    let (run, variables) = (
        &"run1".parse().unwrap(),
        &serde_json::from_value(variables).unwrap(),
    );
    let definition = Definition {
        text: text.to_owned(),
        ..Definition::default()
    };
    resolve(
        definition,
        &Start {
            run,
            starter: "alice",
            automatic: false,
            now: plangate_base::Time(jiff::Timestamp::UNIX_EPOCH),
            variables,
            project,
        },
    )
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
fn any_text_comes_through_the_conversion_as_it_was() {
    let texts = [
        "1.10",
        "true",
        "no",
        "~",
        "012",
        " a\n\tb  \n\n",
        "\n  indented\nnot",
        "a: #b",
        "é\r\n✓",
        "- [x]",
        "'\"",
        &"word ".repeat(60),
    ];
    for text in texts {
        assert_eq!(
            converted(&with_steps(&[&script("a", text, "")]))["stages"][0]["steps"][0]["script"],
            text
        );
    }
}

#[test]
fn every_store_and_option_of_a_terraform_step_is_kept() {
    let plan = r#"{step: {identifier: plan, type: TerraformPlan, spec: {provisionerIdentifier: net, configuration: {command: Apply, workspace: dev, targets: [module.a], skipRefreshCommand: true, exportTerraformHumanReadablePlan: true, configFiles: {store: {type: S3, spec: {connectorRef: aws, region: eu-west-1, bucketName: b, folderPath: /live/}}}, backendConfig: {type: Remote, spec: {store: {type: GitLab, spec: {connectorRef: git, repoName: r, gitFetchType: Commit, commitId: v1, folderPath: b.hcl}}}}, varFiles: [{varFile: {identifier: zipped, type: Remote, spec: {optional: true, store: {type: Artifactory, spec: {connectorRef: art, repositoryName: r, artifactPaths: [r/v.zip]}}}}}], environmentVariables: [{name: KEY, type: Secret, value: org.key}], providerCredential: {type: Aws, spec: {connectorRef: aws, region: us-east-2}}, commandFlags: [{commandType: INIT, flag: -upgrade -backend-config=key=k}, {commandType: PLAN, flag: -var size=2}]}}}}"#;
    let apply = "{step: {identifier: apply, type: TerraformApply, spec: {provisionerIdentifier: net, configuration: {type: InheritFromPlan, commandFlags: [{commandType: APPLY, flag: -parallelism=2}]}}}}";
    assert_eq!(
        converted(&with_steps(&[plan, apply]))["provisioners"]["net"],
        json!({
            "source": {"s3": "s3://b/live/", "region": "eu-west-1", "connector": "aws"},
            "engine": "terraform", "workspace": "dev", "targets": ["module.a"], "refresh": false, "export_text": true,
            "var_files": [{"id": "zipped", "source": {"url": "r/v.zip", "connector": "art"}, "optional": true}],
            "vars": {"size": "2"},
            "backend_config_files": [{"id": "TF_BACKEND_CONFIG_FILE", "source": {"git": "r", "commit_or_tag": "v1", "connector": "git"}, "paths": ["b.hcl"]}],
            "backend_config": {"key": "k"},
            "env": {"AWS_REGION": "us-east-2", "KEY": "<+secrets.getValue(\"org.key\")>"},
            "flags": {"init": ["-upgrade"], "apply": ["-parallelism=2"]},
            "credentials": "aws", "selectors": [],
        })
    );
}

#[test]
fn each_step_applies_the_plan_of_its_own_command() {
    let step = |id: &str, kind: &str, configuration: &str| {
        format!(
            "{{step: {{identifier: {id}, type: Terraform{kind}, spec: {{provisionerIdentifier: net, configuration: {{{configuration}}}}}}}}}"
        )
    };
    let steps = [
        step("up", "Plan", "command: Apply, FILES, targets: [a.b]"),
        step("down", "Plan", "command: Destroy, FILES"),
        step("make", "Apply", "type: InheritFromPlan"),
        step("remove", "Destroy", "type: InheritFromPlan"),
        step("again", "Apply", "type: Inline, spec: {FILES}"),
    ];
    let spec = spec_of(
        &with_steps(&steps.each_ref().map(String::as_str)),
        json!({}),
    )
    .unwrap();
    let describe = |action: &Action| match action {
        Action::Plan(PlanSpec {
            origin: Origin::Inputs(inputs),
            destroy,
            ..
        }) => {
            format!("{destroy} {:?}", inputs.targets)
        }
        other => other.applies().unwrap().1.to_string(),
    };
    let actions: Vec<String> = spec.waves[0][0]
        .steps
        .iter()
        .map(|step| describe(&step.action))
        .collect();
    assert_eq!(
        actions,
        [
            "false [\"a.b\"]",
            "true []",
            "up",
            "down",
            "false []",
            "again-plan"
        ]
    );
}

#[test]
fn a_destroy_after_a_plan_to_apply_makes_its_own_plan_and_has_it_approved() {
    let ending = |kind: &str, what: &str| {
        format!(
            "{{step: {{identifier: {what}, type: Terraform{kind}, timeout: 10m, spec: {{provisionerIdentifier: net, configuration: {{type: InheritFromPlan}}}}, when: {{stageStatus: Success, condition: '<+pipeline.variables.v> == \"{what}\"'}}}}}}"
        )
    };
    let text = with_steps(&[
        "{step: {identifier: p, type: TerraformPlan, spec: {provisionerIdentifier: net, configuration: {command: Apply, FILES, targets: [a.b]}}}}",
        "{step: {identifier: ok, type: HarnessApproval, timeout: 2d, spec: {approvers: {userGroups: [ops], minimumCount: 2}}}}",
        &ending("Apply", "up"),
        &ending("Destroy", "down"),
    ]);
    let steps_run = |what: &str| {
        let stage = spec_of(&text, json!({"v": what}))
            .unwrap()
            .waves
            .remove(0)
            .remove(0);
        let destroy = "down-plan".parse().unwrap();
        assert_eq!(
            stage.step(&destroy).unwrap().planned().unwrap().1.targets,
            ["a.b"]
        );
        let (asked, approval) = stage.approvals_of(&destroy).next().unwrap();
        assert_eq!(
            (
                asked.timeout.to_string().as_str(),
                approval.gates[0].minimum
            ),
            ("2days", 2)
        );
        let runs = |step: &&plangate_spec::StepSpec| {
            step.when
                .as_ref()
                .is_none_or(|when| when.holds(&Known::new()).unwrap())
        };
        Vec::from_iter(
            stage
                .steps
                .iter()
                .filter(runs)
                .map(|step| step.id.to_string()),
        )
    };
    assert_eq!(steps_run("up"), ["p", "ok", "up"]);
    assert_eq!(
        steps_run("down"),
        ["p", "ok", "down-plan", "down-ask1", "down"]
    );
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

#[test]
fn methods_and_choices_give_what_they_do_in_harness() {
    for (expression, value) in [
        (r#"<+pipeline.variables.v.toUpperCase()>"#, "A-B,C"),
        (r#"<+<+pipeline.variables.v>.split(",")[1]>"#, "c"),
        (
            r#"<+pipeline.variables["v"].replace("-", '_').substring(0,3)>"#,
            "a_b",
        ),
        (
            r#"<+<+stage.identifier> == "s" ? <+pipeline.variables.v> : "other">"#,
            "a-b,c",
        ),
        (
            r#"<+"<+pipeline.variables.v>".contains("z")?"yes":stage.identifier + "!">"#,
            "s!",
        ),
        (
            r#"<+secrets.getValue("key_" + <+stage.identifier>.toUpperCase())>"#,
            "secret key_S",
        ),
    ] {
        let text = with_steps(&[&script("a", &format!("echo {expression}"), "")]);
        let spec = spec_of(&text, json!({"v": "a-b,c"})).unwrap();
        assert_eq!(
            values_in(&spec.waves[0][0].steps[0].action),
            [value],
            "{expression}"
        );
    }
    let text = with_steps(&[&script(
        "a",
        "echo <+pipeline.variables.v.toUpercase()>",
        "",
    )]);
    assert_eq!(refusals(&text), ["9: there is no method `toUpercase`"]);
}

#[test]
fn a_formula_is_checked_without_the_runs_values_and_what_it_makes_of_them_is_kept() {
    let step = script(
        "a",
        r#"echo <+pipeline.variables.v.split("/")[1].toUpperCase()>"#,
        "",
    );
    let text = with_steps(&[&step]).replace(".default(1.10)", "");
    converted(&text);
    let spec = spec_of(&text, json!({"v": "ada/hunter2"})).unwrap();
    assert!(
        spec.forms_of_variables()
            .any(|(name, form)| name == "v" && form == "HUNTER2")
    );
    assert!(
        spec_of(&text, json!({"v": "ada"}))
            .unwrap_err()
            .message
            .contains("past the end")
    );
}

#[test]
fn notification_rules_name_channels_and_say_what_they_cannot_do() {
    let rules = "notificationRules: [\n\
        {name: Team chat, enabled: true, pipelineEvents: [{type: PipelineEnd}, {type: StepFailed}, {type: StageStart}], notificationMethod: {type: Slack, spec: {webhookUrl: x}}},\n\
        {identifier: mail, pipelineEvents: [{type: AllEvents}], notificationMethod: {type: Email}},\n\
        {identifier: off, enabled: false, pipelineEvents: [{type: AllEvents}], notificationMethod: {type: Slack}}]"
        .replace('\n', " ");
    let text = format!("{}  {rules}\n", with_steps(&[&script("a", "true", "")]));
    assert_eq!(
        converted(&text)["notify"],
        json!([{"channel": "Team_chat", "on": ["succeeded", "failed"]}])
    );
    let notes = format!("{:?}", check(&text, &|_| false).unwrap().1);
    for part in [
        "for StageStart",
        "no Email channel",
        "a channel `Team_chat`",
    ] {
        assert!(notes.contains(part), "{notes}");
    }
}

#[test]
fn the_nearest_failure_strategy_gives_retries_and_what_follows_them_but_passes_over_no_gate() {
    let strategy = |action: &str| {
        format!("failureStrategies: [{{onFailure: {{errors: [AllErrors], action: {action}}}}}]")
    };
    let ask = "{type: ManualIntervention, spec: {timeout: 1h, onTimeout: {action: {type: Abort}}}}";
    let retry = format!(
        "{{type: Retry, spec: {{retryCount: 3, retryIntervals: [10s, 1m], onRetryFailure: {{action: {ask}}}}}}}"
    );
    let apply = format!(
        "{{step: {{identifier: up, type: TerraformApply, {}, spec: {{provisionerIdentifier: net, configuration: {{type: Inline, spec: {{FILES}}}}}}}}}}",
        strategy(&retry)
    );
    let approval =
        "{step: {identifier: ok, type: HarnessApproval, spec: {approvers: {userGroups: [ops]}}}}";
    let text = with_steps(&[&script("a", "true", ""), approval, &apply]);
    let text = format!("{text}      {}\n", strategy("{type: Ignore}"));
    let keys = |step: &Value| json!([step["retry_after"], step["on_error"], step["ask_timeout"]]);
    let pauses = json!(["10s", "1m", "1m"]);
    assert_eq!(
        Vec::from_iter(
            converted(&text)["stages"][0]["steps"]
                .as_array()
                .unwrap()
                .iter()
                .map(keys)
        ),
        [
            json!([null, "continue", null]),
            json!([null, null, null]),
            json!([pauses, null, null]),
            json!([pauses, "ask", "1h"])
        ]
    );
}

#[test]
fn conditions_mean_what_they_do_in_jexl() {
    for (condition, holds) in [
        (
            r#"<+pipeline.variables.v> == "1.10" and <+stage.identifier> ne 't'"#,
            true,
        ),
        (r#"<+<+pipeline.variables.v> == "1.1">"#, false),
        (
            r#"<+pipeline.variables.v>.startsWith("1.") and not <+stage.identifier>.isEmpty()"#,
            true,
        ),
        (r#"<+pipeline.variables.v.length()> > 4"#, false),
        (r#"<+pipeline.variables.v != "x" && !false>"#, true),
        (
            r#""<+pipeline.variables.v>" =~ ["a", "1.10"] && 2 gt 1"#,
            true,
        ),
        (
            r#"<+pipeline.variables["v"]> !~ ["1.10"] || (false)"#,
            false,
        ),
    ] {
        let when = format!(
            "when: {{stageStatus: Success, condition: {}}},",
            json!(condition)
        );
        let spec = spec_of(&with_steps(&[&script("a", "true", &when)]), json!({})).unwrap();
        assert_eq!(
            spec.waves[0][0].steps[0]
                .when
                .as_ref()
                .unwrap()
                .holds(&Known::new()),
            Ok(holds),
            "{condition}"
        );
    }
}

#[test]
fn parallel_stages_are_a_wave_and_each_has_its_own_variables() {
    let stage = |id: &str, value: &str| {
        let step = script("a", "echo <+stage.variables.x>", "timeout: 1d 2h,");
        format!(
            "{{stage: {{identifier: {id}, type: Custom, variables: [{{name: x, value: {}}}], spec: {{execution: {{steps: [{step}]}}}}}}}}",
            json!(value)
        )
    };
    let (a, b, c) = (
        stage("a", "<+input>.allowedValues(\\'p,q\\', r)"),
        stage("b", "<+pipeline.stages.a.variables.x>!"),
        stage("c", "fixed"),
    );
    let text = format!("pipeline: {{identifier: p, stages: [{{parallel: [{a}, {b}]}}, {c}]}}");
    let spec = spec_of(&text, json!({"a_x": "p,q"})).unwrap();
    let value = |action: &Action| match action {
        Action::Script(script) => script.env["PLANGATE_VALUE_1"]
            .text(&BTreeMap::new())
            .unwrap(),
        _ => unreachable!(),
    };
    let waves: Vec<Vec<String>> = spec
        .waves
        .iter()
        .map(|wave| {
            wave.iter()
                .map(|stage| value(&stage.steps[0].action))
                .collect()
        })
        .collect();
    assert_eq!(waves, [vec!["p,q", "p,q!"], vec!["fixed"]]);
    assert_eq!(spec.waves[1][0].steps[0].timeout.to_string(), "1day 2h");
    assert_eq!(
        spec_of(&text, json!({"a_x": "r", "c_x": "y"}))
            .unwrap_err()
            .message,
        "variable `c_x` is fixed by the pipeline"
    );
}

#[test]
fn an_approval_keeps_its_gate_and_its_deadline() {
    let approval = "{step: {identifier: a, type: HarnessApproval, timeout: 53w, spec: {isAutoRejectEnabled: true, approvers: {userGroups: [ops], minimumCount: 2, disallowPipelineExecutor: true}, autoApproval: {action: APPROVE, scheduledDeadline: {timeZone: Asia/Kolkata, time: 2030-01-31 09:24 PM}}}}}";
    let change = "{step: {identifier: b, type: ServiceNowApproval, spec: {connectorRef: now, ticketNumber: CHG1, ticketType: CHANGE_TASK, changeWindow: {startField: s, endField: e}, approvalCriteria: {type: KeyValues, spec: {matchAnyCondition: true, conditions: [{key: state, operator: equals, value: 3}, {key: risk, operator: not in, value: 'a,b'}]}}}}}";
    let steps = &converted(&with_steps(&[approval, change]))["stages"][0]["steps"];
    assert_eq!(
        steps[0],
        json!({"approval": "Go on?", "groups": ["ops"], "minimum": 2, "allow_starter": false, "supersede": true, "approve_at": "2030-01-31T15:54:00Z", "id": "a", "timeout": "30d"})
    );
    assert_eq!(
        steps[1]["servicenow"],
        json!({"connector": "now", "ticket": "CHG1", "table": "change_task", "approve": [{"state": ["3"]}, {"risk": {"not": ["a", "b"]}}], "window": {"start": "s", "end": "e"}})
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

#[test]
fn variables_that_refer_to_each_other_are_refused() {
    let step = script("a", "echo <+pipeline.variables.v>", "");
    let text = with_steps(&[&step]).replace("<+input>.default(1.10)", "x<+pipeline.variables.v>");
    assert_eq!(refusals(&text), ["9: a variable's value refers to itself"]);
}

#[test]
fn each_documented_definition_gives_scripts_its_target() {
    let page = include_str!("../../../../../docs/harness.md");
    let text = format!(
        "infrastructure:{}",
        page.split("```yaml\ninfrastructure:")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    );
    let project = Project::read(&text).unwrap();
    assert_eq!(project.infrastructure.len(), 8);
    for (name, entries) in &project.infrastructure {
        let text = format!(
            "name: p\nprovisioners: {{net: {{source: {{git: /repo}}}}}}\nsteps: [{{apply: net}}, {{infrastructure: {name}}}, {{script: env}}]"
        );
        let spec = spec_in(&project, &text, json!({})).unwrap();
        let Action::Script(script) = &spec.waves[0][0].steps[3].action else {
            panic!("{name}")
        };
        assert_eq!(script.env.len(), entries.len() + 1);
        assert_eq!(script.env.contains_key("TARGET_KEY_FILE"), name == "ssh");
    }
}
