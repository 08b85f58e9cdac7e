use std::io::Read;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_plan_that_was_changed_or_swapped_is_refused() {
    let case = Case::with("tamper", PIPELINE, RECORDER);
    let first = case.run("awaiting_approval", &["--var", "value=plain-marker"]);
    let sealed = stack().object(&first.plan_object());
    assert!(sealed.starts_with(b"PGSEAL"));
    assert_has(case.plangate(&["show", &first.id]).stdout, "plain-marker");
    // The marker would not show in compressed data either, so it is also looked for in what decompresses from any offset near the start.
    let decompressed = (0..64).map(|start| {
        let mut content = Vec::new();
        _ = plangate_seal::decompress(Box::new(&sealed[start..]))
            .and_then(|mut data| data.read_to_end(&mut content));
        content
    });
    for content in decompressed.chain([sealed.clone()]) {
        assert!(
            !content
                .windows(b"plain-marker".len())
                .any(|bytes| bytes == b"plain-marker")
        );
    }
    let mut changed = sealed.clone();
    changed[sealed.len() / 2] ^= 1;
    stack().put_object(&first.plan_object(), changed);
    assert_eq!(first.approve().reaches("failed").code(), "plan_refused");

    let second = case.run("awaiting_approval", &[]);
    stack().put_object(&second.plan_object(), sealed);
    assert_eq!(second.approve().reaches("failed").code(), "plan_refused");
    assert_eq!(case.read("applied"), "");
    assert!(case.locks().is_empty());
}

#[test]
fn invoking_apply_twice_applies_once() {
    let case = Case::with("twice", &unattended(), RECORDER);
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let task = run.tasks("apply").remove(0);
    stack().aws.invoke("apply", &task).ok();
    case.remove("hold");
    run.ends("succeeded");
    stack().aws.invoke("apply", &task).ok();

    // A second execution for the run gets nowhere either.
    let input = stack().aws.call(
        "AWSStepFunctions.DescribeExecution",
        json!({"executionArn": run.execution()}),
    );
    let twin = stack().aws.call(
        "AWSStepFunctions.StartExecution",
        json!({"stateMachineArn": input["stateMachineArn"], "input": input["input"]}),
    );
    eventually("the twin to end", || {
        (stack().aws.call(
            "AWSStepFunctions.DescribeExecution",
            json!({"executionArn": twin["executionArn"]}),
        )["status"]
            != "RUNNING")
            .then_some(())
    });
    assert_eq!(case.read("applied"), "v1\n");
    assert_eq!(run.logs().matches("Creating...").count(), 1);
}

#[test]
fn a_plan_is_stale_once_the_state_changes_even_under_the_same_serial() {
    let case = Case::with("stale", PIPELINE, RECORDER);
    case.run("awaiting_approval", &[])
        .approve()
        .reaches("succeeded");
    let run = case.run("awaiting_approval", &["--var", "value=v2"]);
    let key = case.fill("state/@ID@/terraform.tfstate");
    let mut state: Value = serde_json::from_slice(&stack().object(&key)).unwrap();
    state["outputs"] = json!({"planted": {"value": "x", "type": "string"}});
    stack().put_object(&key, state.to_string().into_bytes());
    assert_eq!(run.approve().reaches("failed").code(), "stale_plan");
    assert_eq!(case.read("applied"), "v1\n");
}
