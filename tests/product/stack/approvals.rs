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
