//! The Terraform steps.

use super::*;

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
