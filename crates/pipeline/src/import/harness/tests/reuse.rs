//! Templates, loops and input sets.

use super::*;

const SAY: &str = "---
template:
  identifier: say
  versionLabel: 1.10
  type: Step
  spec:
    type: ShellScript
    timeout: <+input>.default(5m)
    spec:
      shell: Bash
      source: {type: Inline, spec: {script: 'true'}}
      environmentVariables:
        - {name: A, type: String, value: <+input>}
        - {name: B, type: String, value: <+input>}
";
const DEPLOY: &str = "\u{feff}template:
  identifier: deploy
  versionLabel: v1
  type: Stage
  orgIdentifier: o
  spec:
    type: Custom
    variables: [{name: size, type: String, value: <+input>}]
    spec:
      execution:
        steps:
          - step:
              identifier: say
              template:
                templateRef: account.say
                versionLabel: 1.10
                templateInputs:
                  type: ShellScript
                  spec:
                    environmentVariables:
                      - {name: B, type: String, value: <+input>}
                      - {name: A, type: String, value: <+stage.variables.size>}";

/// A stage that uses `DEPLOY`, on one line.
fn deploying(id: &str, size: &str, b: &str, more: &str) -> String {
    let step = format!(
        "{{step: {{identifier: say, template: {{templateInputs: {{spec: {{environmentVariables: [{{name: B, value: '{b}'}}]}}}}}}}}}}"
    );
    let inputs = format!(
        "{{type: Custom, variables: [{{name: size, value: '{size}'}}], spec: {{execution: {{steps: [{step}]}}}}}}"
    );
    format!(
        "  - stage: {{identifier: {id}, {more} template: {{templateRef: org.deploy, templateInputs: {inputs}}}}}\n"
    )
}

fn pipeline_with(stages: &str, files: &[&str]) -> String {
    let named = |(index, text): (usize, &&str)| (format!("t{index}.yaml"), (*text).to_owned());
    let text = format!("pipeline:\n  identifier: p\n  orgIdentifier: o\n  stages:\n{stages}");
    with_templates(&text, &Vec::from_iter(files.iter().enumerate().map(named)))
}

/// By wave, each stage's id with the values of its first step.
fn outline_of(text: &str, variables: Value) -> Vec<Vec<String>> {
    let line = |stage: &plangate_spec::StageSpec| {
        format!(
            "{} {}",
            stage.id,
            values_in(&stage.steps[0].action).join(" ")
        )
    };
    let waves = spec_of(text, variables).unwrap().waves;
    waves
        .iter()
        .map(|wave| wave.iter().map(line).collect())
        .collect()
}

#[test]
fn templates_within_templates_take_their_inputs_by_name_and_each_use_has_its_own() {
    let stages =
        deploying("dev", "small", "b", "") + &deploying("prod", "<+input>", "<+input>", "");
    let (unused, other_version) = (SAY.replace("say", "unused"), SAY.replace("1.10", "1.1"));
    let text = pipeline_with(
        &stages,
        &[
            &unused,
            &other_version,
            &SAY.replace('\n', "\r\n"),
            DEPLOY,
            "template: [",
        ],
    );
    assert_eq!(
        Vec::from_iter(text.lines().filter(|line| line.starts_with("--- #"))),
        ["--- # t2.yaml", "--- # t3.yaml"]
    );
    assert_eq!(
        with_templates(&text, &[("again.yaml".to_owned(), SAY.to_owned())]),
        text
    );
    assert_eq!(
        outline_of(&text, json!({"prod_size": "large", "say_B": "c"})),
        [["dev small b"], ["prod large c"]]
    );
}

#[test]
fn a_fault_in_a_template_names_both_lines_and_one_that_cannot_be_found_says_why() {
    let stage = deploying("dev", "small", "b", "");
    let second = DEPLOY.replace("v1", "v2");
    let of_another_org = DEPLOY.replace(": o\n", ": other\n");
    let endless = "template: {identifier: deploy, type: Stage, orgIdentifier: o, spec: {template: {templateRef: org.deploy}}}";
    let cases: [(&[&str], &str); 6] = [
        (
            &[DEPLOY, &SAY.replace("Bash", "PowerShell")],
            "5: `shell: PowerShell` is not supported (line 10 of t1.yaml)",
        ),
        (
            &[DEPLOY],
            "5: no file holds the template `account.say` (line 15 of t0.yaml)",
        ),
        (
            &[DEPLOY, &SAY.replace("1.10", "2")],
            "5: the template `account.say` has no version `1.10` (line 15 of t0.yaml)",
        ),
        (
            &[&of_another_org, SAY],
            "5: no file holds the template `org.deploy`",
        ),
        (
            &[DEPLOY, &second, SAY],
            "5: 2 files hold `org.deploy`, and only Harness knows which version is stable",
        ),
        (
            &[endless],
            "5: the template `org.deploy` uses itself (line 1 of t0.yaml)",
        ),
    ];
    for (files, refusal) in cases {
        assert_eq!(refusals(&pipeline_with(&stage, files)), [refusal]);
    }
    let broken = refusals(&pipeline_with(
        &stage,
        &[
            &DEPLOY.replace("    type: Custom", "\ttype: Custom"),
            "template: [",
        ],
    ));
    assert!(
        broken.len() == 2 && broken[0].ends_with("(line 7 of t0.yaml)"),
        "{broken:?}"
    );
    let broken = refusals("pipeline:\n  identifier: p\n\tstages: []\n");
    assert!(broken[0].ends_with("found a tab"), "{broken:?}");
}

#[test]
fn a_matrix_of_stages_keeps_the_files_order_and_its_copies_share_their_inputs() {
    let strategy = "strategy: {matrix: {zone: [b, a], env: [{name: dev}, {name: pre prod}], exclude: [{zone: a, env: {name: dev}}], maxConcurrency: 2}},";
    let stage = deploying(
        "go",
        "<+input>",
        "<+matrix.zone>/<+matrix.env.name>/<+strategy.iteration>",
        strategy,
    );
    assert_eq!(
        outline_of(&pipeline_with(&stage, &[SAY, DEPLOY]), json!({"size": "x"})),
        [
            vec!["go_0_0 x b/dev/0", "go_0_1 x b/pre prod/1"],
            vec!["go_1_1 x a/pre prod/2"]
        ]
    );
}

#[test]
fn repeated_steps_each_have_their_own_provisioner_and_an_item_is_never_code() {
    let apply = "{step: {identifier: up, type: TerraformApply, strategy: {repeat: {items: [dev, prod]}}, spec: {provisionerIdentifier: net_<+repeat.item>, configuration: {type: Inline, spec: {FILES}}}}}";
    let inner = script(
        "say",
        "echo <+repeat.item> <+matrix.n>",
        "strategy: {repeat: {items: ['$(id); x']}},",
    );
    let group = format!(
        "{{stepGroup: {{identifier: g, strategy: {{matrix: {{n: [1.10, 2]}}}}, steps: [{inner}]}}}}"
    );
    let spec = spec_of(&with_steps(&[apply, &group]), json!({})).unwrap();
    assert_eq!(
        Vec::from_iter(spec.provisioners.keys().map(|id| id.as_str())),
        ["net_dev", "net_prod"]
    );
    let steps = &spec.waves[0][0].steps;
    assert_eq!(
        Vec::from_iter(steps.iter().map(|step| step.id.as_str())),
        ["up_0-plan", "up_0", "up_1-plan", "up_1", "say_0", "say_0_2"]
    );
    assert_eq!(values_in(&steps[4].action), ["$(id); x", "1.10"]);
}

#[test]
fn loops_within_loops_are_refused_before_they_fill_the_memory() {
    let nest = |inner: String, _| {
        format!(
            "{{stepGroup: {{identifier: g, strategy: {{repeat: {{times: 200}}}}, steps: [{inner}]}}}}"
        )
    };
    let found = refusals(&with_steps(&[&(0..6).fold(script("a", "true", ""), nest)]));
    assert_eq!(
        found,
        ["1: with its templates and loops written out, the pipeline holds over 100000 values"]
    );
}

#[test]
fn an_input_set_gives_the_variables_of_its_fields_wherever_they_are() {
    let stages =
        deploying("dev", "<+input>", "b", "") + &deploying("prod", "<+input>", "<+input>", "");
    let pipeline = pipeline_with(&stages, &[SAY, DEPLOY]);
    let set = |id: &str, stage: &str| {
        let stage = stage.replace("templateRef: org.deploy, ", "");
        format!("inputSet:\n identifier: s\n pipeline:\n  identifier: {id}\n  stages:\n{stage}")
    };
    let read = |set: String| {
        let variables = InputSet::variables(&set, &pipeline);
        variables
            .map(|variables| json!(variables))
            .map_err(|problems| format!("{}: {}", problems[0].line, problems[0].message))
    };
    assert_eq!(
        read(set("p", &deploying("prod", "1.10", "c", ""))),
        Ok(json!({"prod_size": "1.10", "say_B": "c"}))
    );
    assert_eq!(
        read(set("p", &deploying("dev", "<+input>", "b", ""))),
        Ok(json!({}))
    );
    for (set, refusal) in [
        (set("q", ""), "4: this is not an input set of this pipeline"),
        (
            set("p", &deploying("dev", "x", "fixed", "")),
            "6: the pipeline has no input for this `value`",
        ),
        (
            set("p", &deploying("prod", "<+run.id>", "c", "")),
            "6: an input set gives only plain values, with no expression",
        ),
    ] {
        assert_eq!(read(set), Err(refusal.to_owned()));
    }
}
