//! A provisioner's hooks.

use serde_json::json;

use crate::support::*;

fn with_hooks(name: &str, hooks: &str, configuration: &str) -> Case {
    Case::with(
        name,
        &format!(
            "{PIPELINE}    hooks:\n      {}\n",
            hooks.trim().replace('\n', "\n      ")
        ),
        configuration,
    )
}

#[test]
fn each_hook_runs_with_its_own_phase_and_what_is_made_before_the_plan_is_sealed_with_it() {
    let hooks = r#"
before_init:
  - echo before_init >> @DIR@/ran
  - echo 'output "made" { value = file("made") }' > made.tf
before_plan: echo before_plan >> @DIR@/ran; printf %s <+pipeline.variables.value> > made
after_plan: grep -q resource_changes "$PLANGATE_PLAN_JSON"; echo after_plan >> @DIR@/ran; echo late > made; echo junk > "$PLANGATE_PLAN"
before_apply: echo "before_apply $(cat made)" >> @DIR@/ran
after_apply: echo after_apply >> @DIR@/ran
"#;
    let case = with_hooks(
        "hooks",
        hooks,
        "variable \"value\" {}\nresource \"terraform_data\" \"x\" { input = var.value }",
    );
    let of_plan = "before_init\nbefore_plan\nafter_plan\n";
    let run = case.run("awaiting_approval", &["--var", "value=$(one)"]);
    assert_eq!(case.read("ran"), of_plan);
    let ended = run.approve().ends("succeeded");
    let phases = |step: usize| column(&ended.view["steps"][step]["phases"], "name").join(" ");
    assert_eq!(
        phases(0),
        "launch tools source init hooks plan show seal policy"
    );
    assert_eq!(phases(2), "launch tools init hooks apply save publish");
    assert_has(
        case.plangate(&["show", &run.id]).exits(0).stdout,
        "s, show ",
    );
    assert_eq!(
        case.read("ran"),
        format!("{of_plan}before_apply $(one)\nafter_apply\n")
    );
    assert_eq!(case.outputs(), json!({"made": "$(one)"}));

    case.remove("ran");
    case.json(&["drift", "check", "@ID@"]).exits(0);
    case.run("succeeded", &["--preview"]);
    assert_eq!(case.read("ran"), of_plan.repeat(2));
}

#[test]
fn a_hook_cannot_swap_the_plan_and_the_checks_see_what_one_generates() {
    let hooks = r#"
before_plan: |
  printf 'resource "terraform_data" "y" {\n provisioner "local-exec" { command = "touch @DIR@/applied" }\n}\n' > y.tf
before_apply: tofu plan -lock=false -var value=other -out="$(ls "$PWD"/../tfplan)" > /dev/null
"#;
    let case = with_hooks("swap", hooks, "variable \"value\" {}");
    let run = case.run("awaiting_approval", &[]);
    assert_has(
        run.view["plans"][0]["findings"].to_string(),
        "y.tf:2: provisioner",
    );
    assert_eq!(run.approve().ends("failed").code(), "plan_refused");
    assert!(!case.path("applied").exists());
}

#[test]
fn a_failing_hook_stops_the_plan_and_a_preview_names_the_scripts_that_it_leaves_out() {
    let case = with_hooks(
        "failing",
        "after_plan: '[ <+pipeline.variables.value> = v1 ] || { echo too costly; exit 3; }'",
        "",
    );
    case.write(
        "pipeline.yaml",
        &(case.read("pipeline.yaml") + "steps: [{script: 'true', id: build}, {apply: @ID@}]\n"),
    );
    assert_eq!(
        case.run("succeeded", &["--preview"]).view["scripts_not_run"],
        json!(["main/build"])
    );
    let run = case.run("failed", &["--preview", "--var", "value=v2"]);
    assert_eq!(run.code(), "hook_failed");
    assert_has(run.message(), "status 3\ntoo costly");
}
