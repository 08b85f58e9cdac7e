use serde_json::json;

use crate::support::*;

#[test]
fn a_run_plans_waits_for_approval_applies_and_unlocks() {
    let case = Case::with("whole", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &["--var", "value=first"]);
    let plan = &run.view["plans"][0];
    assert_eq!(
        plan["changes"],
        json!({"create": 1, "update": 0, "replace": 0, "delete": 0, "import": 0, "move": 0, "forget": 0})
    );
    assert_eq!(case.locks()[0]["holder"]["run"], run.id);
    assert_eq!(case.read("applied"), "");

    let other = format!("sha256:{}", "0".repeat(64));
    assert_eq!(
        case.json(&["approve", &run.id, "--digest", &other])
            .exits(1)
            .refusal(),
        "digest_mismatch"
    );
    let bob = stack().exports_of("bob");
    case.json_as(
        &bob,
        &[
            "approve",
            &run.id,
            "--digest",
            text(&plan["digest"]),
            "--comment",
            "fine",
        ],
    )
    .exits(0);
    let run = run.reaches("succeeded");
    assert_eq!(
        run.steps(),
        ["plan:succeeded", "approval:succeeded", "apply:succeeded"]
    );
    let decision = &run.view["approvals"][0]["decisions"][0];
    assert_eq!(
        [&decision["by"], &decision["comment"]],
        ["arn:aws:iam::000000000000:user/bob", "fine"]
    );
    assert_eq!(case.read("applied"), "first\n");
    assert_eq!(case.outputs(), json!({"value": "first"}));
    assert_eq!(case.state()["resources"][0]["name"], "recorder");
    assert!(case.locks().is_empty());
    assert_has(run.logs(), "terraform_data.recorder: Creation complete");
    assert_eq!(
        case.json(&["approve", &run.id]).exits(1).refusal(),
        "not_awaiting_approval"
    );

    for function in ["plan", "approval", "apply", "publish", "finish"] {
        assert_eq!(run.tasks(function).len(), 1, "{function}");
    }

    let again = case.run("succeeded", &["--var", "value=first"]);
    assert_eq!(
        again.steps(),
        ["plan:succeeded", "approval:skipped", "apply:succeeded"]
    );
    assert_eq!(
        case.plangate(&["outputs", "@ID@", "--run", &again.id])
            .exits(0)
            .json(),
        json!({"value": "first"})
    );
    assert_eq!(case.read("applied"), "first\n");
}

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
