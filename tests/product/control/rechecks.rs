//! An approval holds only while its plan and its gates still stand.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_gate_that_is_added_while_a_run_waits_must_be_met() {
    let case = Case::with("new-gate", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    stack().amend(json!({"gates": [{"provisioners": [case.id], "groups": ["security"], "allow_starter": false}]}));
    let again = run.approve().reaches("awaiting_approval");
    assert_eq!(again.digest(), run.digest());
    assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
    assert_eq!(case.read("applied"), "");

    case.json_as(&stack().exports_of("dave"), &["approve", &run.id])
        .exits(0);
    run.ends("succeeded");
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn a_script_whose_role_gets_a_gate_while_its_run_waits_does_not_run() {
    let role = "arn:aws:iam::000000000000:role/@ID@";
    let steps = format!(
        "name: @ID@\nsteps: [{{approval: Go}}, {{script: touch @DIR@/ran, role: '{role}'}}]"
    );
    let case = Case::with("script-gate", &trusted(&steps), "");
    stack().role_that_may(&case.id, "s3:GetObject".into());
    let run = case.run("awaiting_approval", &[]);
    stack().amend(json!({"gates": [{"roles": [case.fill(role)], "groups": ["security"]}]}));
    assert_eq!(run.approve().ends("failed").code(), "plan_refused");
    assert!(!case.path("ran").exists());
}

#[test]
fn a_run_applies_nothing_once_its_identifier_has_another_owner() {
    let case = Case::with("new-owner", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    case.json(&["unregister", "@ID@"]).exits(0);
    case.write(
        "other.yaml",
        &trusted(PIPELINE).replace("name: @ID@", "name: @ID@-other"),
    );
    case.json(&["register", "other.yaml"]).exits(0);
    assert_eq!(run.approve().ends("failed").code(), "provisioner_taken");
    assert_eq!(case.read("applied"), "");
    assert_eq!(case.locks(), [Value::Null; 0]);
}
