//! Harness's pipelines, as they are.

use serde_json::{Value, json};

use crate::support::*;

/// A Harness pipeline with these stages, of a project that may use anything, on the repository `repo`.
fn harness(name: &str, stages: &str) -> Case {
    let case = Case::new(name);
    let configuration = r#"
        variable "value" { default = "v1" }
        resource "terraform_data" "x" { input = var.value }
        output "value" { value = terraform_data.x.output }
    "#;
    case.write("repo/main.tf", configuration);
    case.commit();
    stack().amend(json!({
        "connectors": {&case.id: {"url": case.fill("file://@DIR@/repo")}},
        "selectors": {"tofu": {"engine": "opentofu"}},
        "teams": {"trusted": {"projects": ["tests/*"]}},
    }));
    let files = "configFiles: {store: {type: Git, spec: {connectorRef: @ID@, gitFetchType: Branch, branch: main}}}";
    let head = "pipeline:\n  identifier: @ID@\n  orgIdentifier: tests\n  projectIdentifier: @ID@\n  delegateSelectors: [tofu]";
    case.write(
        "pipeline.yaml",
        &format!("{head}\n{}", stages.replace("FILES", files)),
    );
    case
}

#[test]
fn a_plan_is_approved_and_applied_across_stages_with_inputs_secrets_and_a_policy() {
    let stages = r#"
  variables:
    - {name: value, type: String, value: <+input>}
    - {name: key, type: Secret, value: account.@ID@}
  stages:
    - stage:
        identifier: prepare
        type: Custom
        spec:
          execution:
            steps:
              - stepGroup:
                  identifier: group
                  steps:
                    - step:
                        identifier: login
                        type: ShellScript
                        spec:
                          shell: Bash
                          outputVariables: [{name: token, type: Secret, value: TOKEN}, {name: lines, value: LINES_}]
                          source:
                            type: Inline
                            spec:
                              script: |
                                # <+trigger.anything> is only a comment
                                false
                                TOKEN=made-$RANDOM$RANDOM
                                LINES_=$(cat <<'END'
                                $HOME <+pipeline.variables.value>
                                END
                                )
                                test <+pipeline.variables.key> = the-key && exit 0
                                exit 1
              - step:
                  identifier: plan
                  type: TerraformPlan
                  spec:
                    provisionerIdentifier: @ID@
                    configuration: {command: Apply, FILES, varFiles: [{varFile: {type: Inline, spec: {content: 'value = "<+pipeline.variables.value>"'}}}]}
              - step:
                  identifier: judge
                  type: Policy
                  spec: {type: Custom, policySets: [@ID@], policySpec: {payload: '{"plan": <+steps.plan.plan.jsonFilePath>, "token": "<+steps.group.steps.login.output.outputVariables.token>"}'}}
    - stage:
        identifier: review
        type: Approval
        when: {pipelineStatus: Success, condition: <+pipeline.stages.prepare.spec.execution.steps.plan.plan.detailedExitCode> eq 2}
        spec:
          execution:
            steps:
              - step:
                  identifier: ask
                  type: HarnessApproval
                  spec:
                    approvalMessage: Use <+pipeline.stages.prepare.spec.execution.steps.group.steps.login.output.outputVariables.token>?
                    approvers: {userGroups: [security], minimumCount: 1}
                    approverInputs: [{name: reason, defaultValue: none}]
    - stage:
        identifier: change
        type: Custom
        spec:
          execution:
            steps:
              - step: {identifier: apply, type: TerraformApply, spec: {provisionerIdentifier: @ID@, configuration: {type: InheritFromPlan, encryptOutput: {outputSecretManagerRef: any}}}}
              - step:
                  identifier: report
                  type: ShellScript
                  spec:
                    shell: Bash
                    source:
                      type: Inline
                      spec:
                        script: |
                          printf '%s\n' <+execution.steps.apply.output.value> <+stages.review.spec.execution.steps.ask.output.approverInputs.reason>-<+stages.prepare.spec.execution.steps.judge.output.status> \
                            <+stages.prepare.spec.execution.steps.group.steps.login.output.outputVariables.lines> > @DIR@/report
                          echo <+steps.apply.output.TF_JSON_OUTPUT_ENCRYPTED> > @DIR@/all
"#;
    let case = harness("across", stages);
    let set = hosts().put("sets/main.rego",  "package custom\ndeny[message] { input.plan.variables.value.value == \"bad\"; message := sprintf(\"not with %s\", [input.token]) }");
    stack().amend(json!({"policy_sets": {&case.id: set.parent()}}));
    stack().set_secret(&case.fill("account.@ID@"), "the-key");
    assert_has(
        case.plangate(&["validate", "pipeline.yaml"])
            .exits(0)
            .stderr,
        "the stages from `prepare` to `change` run as one",
    );
    assert_has(
        case.run("failed", &["--var", "value=bad"]).message(),
        "custom.deny: not with (sensitive)",
    );

    let sly = "\"; touch @DIR@/sly $(touch @DIR@/sly)\n${x}";
    let run = case.run("awaiting_approval", &["--var", &format!("value={sly}")]);
    assert_eq!(run.view["approvals"][0]["message"], "Use (sensitive)?");
    assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
    case.json_as(
        &stack().exports_of("dave"),
        &["approve", &run.id, "--input", "reason=needed"],
    )
    .exits(0);
    run.reaches("succeeded");
    assert_eq!(
        case.read("report"),
        case.fill(&format!("{sly}\nneeded-pass\n$HOME {sly}\n"))
    );
    assert!(!case.path("sly").exists());
    assert_eq!(
        case.outputs(),
        json!({}),
        "encryptOutput makes every output sensitive"
    );
    assert_eq!(
        serde_json::from_str::<Value>(&case.read("all")).unwrap()["value"]["value"],
        case.fill(sly)
    );

    // Another pipeline of the same Harness project takes it away.
    let destroy = "{identifier: remove, type: TerraformDestroy, spec: {provisionerIdentifier: @ID@, configuration: {type: InheritFromApply}}}";
    let other = |project: &str| {
        let stage = format!(
            "{{identifier: only, type: Custom, spec: {{execution: {{steps: [{{step: {destroy}}}]}}}}}}"
        );
        case.write("pipeline.yaml", &format!("pipeline: {{identifier: other_@ID@, orgIdentifier: tests, projectIdentifier: {project}, stages: [{{stage: {stage}}}]}}"));
    };
    other("elsewhere");
    assert_eq!(
        case.json(&["run", "pipeline.yaml"]).refusal(),
        "provisioner_taken"
    );
    other("@ID@");
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["changes"]["delete"],
        1
    );
}

#[test]
fn a_missing_output_fails_before_any_deploy_step_and_the_stage_rolls_back() {
    let stages = r#"
  stages:
    - stage:
        identifier: deploy
        type: Deployment
        failureStrategies: [{onFailure: {errors: [AllErrors], action: {type: StageRollback}}}]
        spec:
          environment:
            environmentRef: dev
            infrastructureDefinitions: [{identifier: @ID@}]
            provisioner:
              steps:
                - step: {identifier: make, type: TerraformApply, spec: {provisionerIdentifier: @ID@, configuration: {type: Inline, skipStateStorage: true, spec: {FILES}}}}
              rollbackSteps:
                - step: {identifier: undo, type: TerraformDestroy, spec: {provisionerIdentifier: @ID@, configuration: {type: InheritFromApply}}}
          execution:
            steps:
              - step: {identifier: use, type: ShellScript, spec: {shell: Bash, source: {type: Inline, spec: {script: 'echo $TARGET_CLUSTER_NAME $PLANGATE_TARGET <+env.variables.size> > @DIR@/used; test ! -e @DIR@/broken'}}}}
"#;
    let case = harness("target", stages);
    let define = |output: &str| {
        stack().amend(json!({"infrastructure": {&case.id: {"clusterName": format!("<+provisioner.{output}>")}}, "variables": {"env": {"dev": {"size": 3}}}}));
    };
    assert_has(
        case.plangate(&["run", "pipeline.yaml"]).exits(2).stderr,
        "line 15: the project file has no infrastructure definition",
    );
    define("cluster");
    let run = case.run("rolled_back", &[]);
    assert_eq!(
        (run.code(), case.read("used").as_str()),
        ("missing_output", "")
    );
    assert_eq!(run.steps()[2..4], ["infrastructure:failed", "use:skipped"]);
    assert_eq!(case.state()["resources"], json!([]));

    define("value");
    case.run("succeeded", &[]);
    assert_eq!(case.read("used"), "v1 {\"clusterName\":\"v1\"} 3\n");

    // Now the destroy would take what was there before the run.
    case.write("repo/more.tf", "resource \"terraform_data\" \"more\" {}");
    case.commit();
    case.write("broken", "");
    let run = case.run("awaiting_approval", &[]);
    assert_has(
        run.view["plans"][1]["hazards"].to_string(),
        "terraform_data.x would be destroyed, and was there before",
    );
    case.json(&["cancel", &run.id]).exits(0);
}

#[test]
fn a_jira_approval_goes_by_display_names() {
    let stages = r#"
  stages:
    - stage:
        identifier: gate
        type: Approval
        spec:
          execution:
            steps:
              - step:
                  identifier: ticket
                  type: JiraApproval
                  spec:
                    connectorRef: tracker
                    issueKey: <+input>
                    approvalCriteria:
                      type: KeyValues
                      spec: {conditions: [{key: Status, operator: in, value: "Done, Approved"}, {key: Change Risk, operator: not equals, value: High}]}
                    rejectionCriteria: {type: Jexl, spec: {expression: <+issue.Status> == "Declined"}}
"#;
    let case = harness("TICKET", stages);
    let set = |risk: &str| {
        let fields = json!({"status": {"name": "Approved"}, "customfield_1": {"value": risk}});
        outside().ticket(&case.id, |ticket| ticket.fields = Some(fields));
    };
    set("High");
    let run = case.run("awaiting_approval", &["--var", "ticket_issueKey=@ID@"]);
    eventually("the ticket to be read", || {
        run.show()["steps"][0]["note"]
            .as_str()?
            .contains("`Change Risk`")
            .then_some(())
    });
    set("Low");
    run.ends("succeeded");
}

#[test]
fn a_matrix_of_a_template_in_another_file_runs_with_an_overlay_of_input_sets() {
    let case = Case::new("reuse");
    let id = case.id.replace('-', "_");
    let template = r#"template:
  identifier: greet
  versionLabel: v1
  type: Stage
  spec:
    type: Custom
    variables: [{name: who, type: String, value: <+input>}]
    spec:
      execution:
        steps:
          - step:
              identifier: first
              type: ShellScript
              spec: {shell: Bash, source: {type: Inline, spec: {script: WORD=<+matrix.word>}}, outputVariables: [{name: word, value: WORD}]}
          - step:
              identifier: second
              type: ShellScript
              spec:
                shell: Bash
                source: {type: Inline, spec: {script: 'echo <+execution.steps.first.output.outputVariables.word.toUpperCase()> <+stage.variables.who> >> @DIR@/said'}}
"#;
    case.write(".harness/templates/greet/v1.yaml", template);
    let stage = |more: &str, who: &str| {
        format!(
            "[{{stage: {{identifier: s, {more} templateInputs: {{variables: [{{name: who, value: '{who}'}}]}}}}}}}}]"
        )
    };
    let looped = "strategy: {matrix: {word: [hello, bye], maxConcurrency: 1}}, template: {templateRef: greet,";
    case.write(
        ".harness/pipelines/p.yaml",
        &format!(
            "pipeline: {{identifier: {id}, stages: {}}}",
            stage(looped, "<+input>")
        ),
    );
    for (name, who) in [("everyone", "all"), ("one", "$(id) ada")] {
        let set = format!(
            "inputSet: {{identifier: {name}, pipeline: {{identifier: {id}, stages: {}}}}}",
            stage("template: {", who)
        );
        case.write(&format!(".harness/sets/{name}.yaml"), &set);
    }
    case.write(
        ".harness/sets/both.yaml",
        "overlayInputSet: {inputSetReferences: [everyone, one]}",
    );

    case.expect(
        "succeeded",
        &[
            "run",
            ".harness/pipelines/p.yaml",
            "--input-set",
            ".harness/sets/both.yaml",
        ],
    );
    assert_eq!(case.read("said"), "HELLO $(id) ada\nBYE $(id) ada\n");
    // What is registered has the template in it.
    case.remove(".harness/templates/greet/v1.yaml");
    case.remove("said");
    case.expect(
        "succeeded",
        &["run", &id, "--input-set", ".harness/sets/everyone.yaml"],
    );
    assert_eq!(case.read("said"), "HELLO all\nBYE all\n");
    assert_has(
        case.plangate(&["validate", ".harness/pipelines/p.yaml"])
            .exits(2)
            .stderr,
        "no file holds the template `greet`",
    );
}
