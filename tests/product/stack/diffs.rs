//! A reviewer sees the whole change, in every form, and every error once.

use plangate_plan::summary::PlanJson;

use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_action_is_shown_checked_and_part_of_what_a_plan_does() {
    hosts().release("terraform@1.15.5");
    let configuration = r#"
variable "value" {}
action "local_command" "notify" {
  config {
    command   = "echo"
    arguments = [var.value]
  }
}
resource "terraform_data" "release" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.notify]
    }
  }
}
ephemeral "local_command" "token" {
  command = "true"
}
"#;
    let case = Case::with(
        "action",
        &PIPELINE.replace("    vars:", "    engine: terraform@1.15.5\n    vars:"),
        configuration,
    );
    let runs = ["one", "two", "one"].map(|value| {
        case.run(
            "succeeded",
            &["--preview", "--var", &format!("value={value}")],
        )
    });
    let shown = without_spacing(&case.plangate(&["show", &runs[0].id]).stdout);
    for part in [
        "1 to create, 1 action to invoke",
        r#"invoke action.local_command.notify (after create of terraform_data.release) + arguments[0]: "one" + command: "echo""#,
        r#"WARN provisioner_blocks: main.tf:3: action "local_command""#,
        r#"WARN external_data: main.tf:17: ephemeral "local_command""#,
    ] {
        assert_has(&shown, part);
    }
    // What decides whether a merge makes "the same changes as were previewed".
    let [first, other, again] = runs.map(|run| {
        let json = case
            .plangate(&["show", &run.id, "--export", "json"])
            .exits(0)
            .stdout;
        serde_json::from_str::<PlanJson>(&json).unwrap().effect()
    });
    assert!(first == again && first != other);
}
