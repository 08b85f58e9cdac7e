//! Script and deploy steps.

use serde_json::{Value, json};

use crate::support::*;

const OUTPUTS: &str = r#"
variable "value" {}
output "subnets" { value = ["a", "b"] }
output "token" {
  value     = "s3cret-${var.value}"
  sensitive = true
}
"#;

#[test]
fn scripts_and_deploy_steps_get_outputs_and_pass_theirs_on() {
    let steps = r#"
steps:
  - apply: @ID@
  - id: build
    env: {SUBNETS: <+provisioner.@ID@.subnets>, TOKEN: <+provisioner.@ID@.token>}
    script: |
      echo "$SUBNETS $TOKEN" | tee @DIR@/seen
      printf '%s|' <+pipeline.variables.value> "in <+pipeline.variables.value>" 'and <+pipeline.variables.value>' > @DIR@/quoted
      echo "image=app:7" >> "$PLANGATE_OUTPUT"
  - {id: unwanted, when: <+steps.build.outputs.image> != "app:7", script: touch @DIR@/unwanted}
  - deploy: {function: "arn:aws:lambda:us-east-1:000000000000:function:@ID@"}
    when: <+provisioner.@ID@.subnets[1]> == b
    input: {subnets: <+provisioner.@ID@.subnets>, image: <+steps.build.outputs.image>, token: <+provisioner.@ID@.token>}
  - deploy: {state_machine: "arn:aws:states:us-east-1:000000000000:stateMachine:@ID@"}
    input: {seconds: 8, subnets: <+provisioner.@ID@.subnets>}
  - script: echo <+provisioner.@ID@.subnet>
on_failure:
  - script: exit 7
  - script: touch @DIR@/told
"#;
    let case = Case::with("steps", &trusted(&format!("{PIPELINE}{steps}")), OUTPUTS);
    case.create_function();
    case.create_machine();
    let tricky = case.fill("$(touch @DIR@/ran) '\" `x` *\n--flag");
    let run = case.run("failed", &["--var", &format!("value={tricky}")]);
    assert_eq!(
        run.message(),
        case.fill("provisioner @ID@ has no output `subnet`; its outputs are: subnets, token")
    );
    let expected = [
        "build:succeeded",
        "unwanted:skipped",
        "deploy:succeeded",
        "deploy-2:succeeded",
        "script:failed",
        "script-2:failed",
        "script-3:succeeded",
    ];
    assert_eq!(run.steps()[2..], expected);

    assert_eq!(
        case.read("seen"),
        format!("[\"a\",\"b\"] s3cret-{tricky}\n")
    );
    assert_eq!(
        case.read("quoted"),
        format!("{tricky}|in {tricky}|and {tricky}|")
    );
    assert!(
        case.path("told").exists() && !case.path("ran").exists() && !case.path("unwanted").exists()
    );
    assert_has(run.logs(), "[\"a\",\"b\"] (sensitive)");
    let deployed: Value = serde_json::from_str(&case.read("deployed")).unwrap();
    assert_eq!(
        [&deployed["subnets"], &deployed["image"]],
        [&json!(["a", "b"]), &json!("app:7")]
    );
    assert_eq!(
        deployed["token"]["$ref"]["parameter"],
        case.fill("/plangate/outputs/@ID@/token:1")
    );
    let execution = case.executions().remove(0);
    assert_eq!(
        [&execution["status"], &execution["input"]],
        ["SUCCEEDED", r#"{"seconds":8,"subnets":["a","b"]}"#]
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_deploy_target_that_fails_overruns_or_is_plangates_own_fails_the_step() {
    let machine =
        "deploy: {state_machine: 'arn:aws:states:us-east-1:000000000000:stateMachine:@ID@'}";
    let steps = [
        format!("{machine}, input: {{seconds: 0, fail: true}}"),
        format!("{machine}, input: {{seconds: 3600}}, timeout: 8s"),
        "deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:plangate-publish'}".to_owned(),
        "deploy: {state_machine: 'arn:aws:states:us-east-1:000000000000:stateMachine:plangate-run'}"
            .to_owned(),
    ];
    let stages: String = steps
        .iter()
        .enumerate()
        .map(|(index, step)| format!("  - {{id: s{index}, needs: [], steps: [{{{step}}}]}}\n"))
        .collect();
    let case = Case::with(
        "targets",
        &trusted(&format!("name: @ID@\nstages:\n{stages}")),
        "",
    );
    case.create_machine();
    let run = case.run("failed", &[]);
    let errors: Vec<&str> = items(&run.view["steps"])
        .iter()
        .map(|step| text(&step["error"]["message"]))
        .collect();
    assert_eq!(errors.len(), steps.len());
    for (error, expected) in errors.iter().zip([
        "ended as FAILED: Unhealthy",
        "did not finish within 8s",
        "AccessDeniedException",
        "AccessDeniedException",
    ]) {
        assert_has(error, expected);
    }
    let executions = case.executions().into();
    let mut statuses = column(&executions, "status");
    statuses.sort_unstable();
    assert_eq!(statuses, ["ABORTED", "FAILED"]);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_script_that_overruns_is_stopped_with_all_that_it_started() {
    let script = "sh -c 'echo on > @DIR@/child; sleep 600; : @ID@-child' & set -m; \
                  sh -c 'echo on > @DIR@/detached; sleep 600; : @ID@-detached' & trap 'exit 0' TERM; wait";
    let case = Case::with(
        "overrun",
        &format!("name: @ID@\nsteps: [{{script: \"{script}\", timeout: 15s}}]"),
        "",
    );
    assert_eq!(case.run("failed", &[]).code(), "timeout");
    for name in ["child", "detached"] {
        assert_eq!(case.read(name), "on\n");
        assert!(
            !is_running(&format!("{}-{name}", case.id)),
            "{name} is still there"
        );
    }
}
