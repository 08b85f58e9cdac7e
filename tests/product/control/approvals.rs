use serde_json::json;

use crate::support::*;

#[test]
fn a_rejection_ends_the_run_and_applies_nothing() {
    let case = Case::with("reject", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    case.json(&["reject", &run.id, "--comment", "not today"])
        .exits(0);
    let run = run.reaches("rejected");
    assert_has(run.message(), "not today");
    assert_eq!(
        run.steps(),
        ["plan:succeeded", "approval:rejected", "apply:skipped"]
    );
    assert_eq!(case.read("applied"), "");
    assert!(case.locks().is_empty());
}

#[test]
fn an_approval_that_times_out_ends_the_run_and_applies_nothing() {
    let case = Case::with(
        "expire",
        &format!(
            "{PIPELINE}steps: [{{plan: @ID@}}, {{approval: Go on, timeout: 2s}}, {{apply: @ID@}}]"
        ),
        RECORDER,
    );
    let run = case.detach(&[]).ends("expired");
    assert_eq!(run.code(), "approval_expired");
    assert_eq!(
        case.json(&["approve", &run.id]).exits(1).refusal(),
        "not_awaiting_approval"
    );
    assert_eq!(case.read("applied"), "");
    assert!(case.locks().is_empty());
}

#[test]
fn answering_the_task_token_applies_nothing() {
    let case = Case::with("token", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    let task = run.tasks("approval").remove(0);
    let forged = json!({"state": "Apply", "turn": 99, "approved": true}).to_string();
    stack().aws.call(
        "AWSStepFunctions.SendTaskSuccess",
        json!({"taskToken": task["token"], "output": forged}),
    );
    let task = eventually("the machine to come back to the approval", || {
        run.tasks("approval").get(1).cloned()
    });
    stack().aws.invoke("apply", &task).ok();

    assert_eq!(
        run.reaches("awaiting_approval").steps(),
        [
            "plan:succeeded",
            "approval:awaiting_approval",
            "apply:pending"
        ]
    );
    assert_eq!(case.read("applied"), "");
    run.approve().reaches("succeeded");
    assert_eq!(case.read("applied"), "v1\n");
}
