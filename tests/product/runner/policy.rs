use crate::support::*;

const INPUT: &str =
    "variable \"value\" {}\nresource \"terraform_data\" \"item\" {\n  input = var.value\n}\n";

#[test]
fn policies_judge_every_plan_and_can_demand_an_approval() {
    let case = Case::with("policy", &unattended(), INPUT);
    let denied = case.run("failed", &["--var", "value=forbidden"]);
    assert_eq!(
        denied.message(),
        "the plan is denied:\nmain.deny: terraform_data.item holds forbidden"
    );
    assert_eq!(denied.steps(), ["plan:failed", "apply:skipped"]);
    assert_eq!(
        case.run("failed", &["--var", "value=forbidden", "--preview"])
            .code(),
        "policy_denied"
    );
    assert_eq!(
        case.run("failed", &["--var", "value=ambiguous"]).code(),
        "policy_failed"
    );

    // A policy in the source under review has no say.
    case.write(
        "tf/policy/main.rego",
        "package main\ndeny contains \"always\"",
    );
    assert_eq!(
        case.run("succeeded", &[]).steps(),
        ["plan:succeeded", "apply:succeeded"]
    );
    let risky = case.run("awaiting_approval", &["--var", "value=risky"]);
    assert_eq!(
        case.json(&["approve", &risky.id]).exits(1).refusal(),
        "forbidden"
    );
    case.json_as(&stack().exports_of("dave"), &["approve", &risky.id])
        .exits(0);
    risky.reaches("succeeded");

    assert_has(
        case.expect("failed", &["destroy", "@ID@"]).message(),
        &case.fill("user/admin may not destroy in stage @ID@"),
    );
    assert_has(
        case.expect("rollback_failed", &["rollback", "@ID@"])
            .message(),
        "there is no going back",
    );
}

#[test]
fn built_in_checks_name_the_file_and_line_and_protect_resources() {
    let configuration = "variable \"value\" {}
module \"inner\" {
  source = \"./inner\"
}
resource \"terraform_data\" \"precious\" {
  count = 6
  triggers_replace = var.value
}
removed {
  from = terraform_data.old
  lifecycle {
    destroy = true
  }
  provisioner \"local-exec\" {
    when    = destroy
    command = \"true\"
  }
}
";
    let case = Case::with("checks", &unattended(), configuration);
    case.write("tf/inner/main.tf", "resource \"terraform_data\" \"x\" {\n  provisioner \"local-exec\" {\n    command = \"true\"\n  }\n}\ndata \"local_command\" \"y\" {\n  command = \"true\"\n}\n");
    let run = case.run("succeeded", &[]);
    let messages = column(&run.view["plans"][0]["findings"], "message");
    let expected = [
        "inner/main.tf:2: provisioner \"local-exec\": no plan",
        "inner/main.tf:6: data \"local_command\"",
        "main.tf:14: provisioner \"local-exec\": at destroy time",
        "main.tf: run `tofu fmt`",
    ];
    assert!(
        messages.len() == 4
            && messages
                .iter()
                .zip(expected)
                .all(|(message, start)| message.starts_with(start)),
        "{messages:#?}"
    );

    let run = case.run("failed", &["--var", "value=v2"]);
    assert_has(
        run.message(),
        "protected: the plan would replace terraform_data.precious[5]",
    );
    assert_has(
        case.plangate(&["show", &run.id]).stdout,
        "WARN deletions: the plan deletes or replaces 6 resources",
    );
}

#[test]
fn configure_refuses_policies_that_do_not_compile_and_keeps_those_in_force() {
    let case = Case::with("policy", &unattended(), INPUT);
    case.write("project.yaml", "policies: ./broken");
    for (policy, cause) in [
        (
            "deny contains msg if {",
            "rules/main.rego:2: unexpected eof",
        ),
        (
            "deny contains msg if { true }",
            "rules/main.rego:2: var msg is unsafe",
        ),
        (
            r#"deny contains "x" if no.such(1)"#,
            "undefined function no.such",
        ),
        (
            r#"deny contains "x" if http.send({"method": "GET", "url": input.url})"#,
            "undefined function http.send",
        ),
    ] {
        case.write("broken/rules/main.rego", &format!("package main\n{policy}"));
        let refused = case.json(&["configure", "project.yaml"]).exits(2);
        assert_has(&refused.stderr, cause);
        assert_eq!(refused.refusal(), "invalid_project");
    }
    // The rule takes the word from `policy_data`, and finds it with a regular expression.
    let denied = case.run("failed", &["--var", "value=BANNED-42"]);
    assert_eq!(
        denied.message(),
        "the plan is denied:\nmain.deny_listed: terraform_data.item      is listed"
    );
}
