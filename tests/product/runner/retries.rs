//! `retry_after` and `on_error`.

use serde_json::json;

use crate::support::*;

/// `second` fails to be made until it has been tried `var.value` times.
const FLAKY: &str = r#"
variable "value" {}
resource "local_file" "first" {
  filename = "@DIR@/first"
  content  = "made"
}
resource "terraform_data" "second" {
  depends_on = [local_file.first]
  provisioner "local-exec" { command = "echo >> '@DIR@/tries'; test $(wc -l < '@DIR@/tries') -ge ${var.value}" }
}
output "id" { value = terraform_data.second.id }
"#;

#[test]
fn an_apply_is_tried_again_only_with_a_new_plan_that_is_approved_anew() {
    let steps = "steps:
  - plan: @ID@
  - approval: Go?
  - {apply: @ID@, retry_after: [1s, 1s]}
  - script: echo <+steps.apply.outputs.id> > @DIR@/id
";
    let case = Case::with("retry", &format!("{PIPELINE}{steps}"), FLAKY);
    let first = case.run("awaiting_approval", &["--var", "value=2"]);
    let second = first.approve().reaches("awaiting_approval");
    assert_eq!(case.read("tries"), "\n");
    let plans = &second.view["plans"];
    assert_eq!(
        [
            &plans[0]["changes"]["create"],
            &plans[1]["changes"]["replace"]
        ],
        [2, 1]
    );

    let run = second.approve().ends("succeeded");
    assert_eq!(
        run.steps(),
        [
            "plan:succeeded",
            "approval:succeeded",
            "apply:failed",
            "apply-try2-plan:succeeded",
            "apply-try2-approval:succeeded",
            "apply-try2:succeeded",
            "script:succeeded"
        ]
    );
    assert_eq!(json!(case.read("id").trim()), case.outputs()["id"]);
    case.json(&["status", "--pipeline", "@ID@"]).exits(0);
}

#[test]
fn a_failure_that_a_person_will_not_pass_over_stands_and_is_rolled_back() {
    let steps = "steps: [{apply: @ID@, on_error: ask}, {script: touch @DIR@/went-on}]\non_failure: [{rollback: @ID@}]";
    let case = Case::with("ask", &format!("{PIPELINE}{steps}"), FLAKY);
    let run = case.run("awaiting_approval", &["--var", "value=9"]);
    case.json(&["reject", &run.id]).exits(0);
    assert_eq!(run.ends("rolled_back").code(), "apply_failed");
    assert!(!case.path("first").exists() && !case.path("went-on").exists());

    case.run("awaiting_approval", &["--var", "value=9"])
        .approve()
        .ends("succeeded");
    assert!(case.path("went-on").exists());
    // The provisioner is half applied, whatever the run came to.
    case.json(&["status", "--pipeline", "@ID@"]).exits(1);
}

#[test]
fn a_plan_that_a_policy_denies_is_neither_tried_again_nor_passed_over() {
    let steps = "steps: [{apply: @ID@, retry_after: [1s], on_error: continue}, {script: touch @DIR@/went-on}]";
    let judged =
        "variable \"value\" {}\nresource \"terraform_data\" \"judged\" { input = var.value }";
    let case = Case::with("policy-retry", &format!("{PIPELINE}{steps}"), judged);
    let run = case.run("failed", &["--var", "value=forbidden"]);
    assert_eq!(run.code(), "policy_denied");
    assert_eq!(
        run.steps(),
        ["plan:failed", "apply:skipped", "script:skipped"]
    );
}
