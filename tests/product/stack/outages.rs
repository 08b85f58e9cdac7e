//! Faults that outlast every retry. None of them may change infrastructure, lose a record or keep a run from ending.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    fixtures::outages::{LEASE, a_good_apply_outlasts, failure, guarded, hasten, refusal},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_good_apply_outlasts_dynamodb() {
    a_good_apply_outlasts("no-table", 8, |run| {
        refusal("dynamodb", &[&format!("stage#{run}")])
    });
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_good_apply_outlasts_s3() {
    a_good_apply_outlasts("no-bucket", 8, |run| refusal("s3", &[run]));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_good_apply_outlasts_the_broker() {
    a_good_apply_outlasts("no-broker", 8, |run| failure("broker", &[run]));
}

/// These cannot be kept to one run, so the stack is the test's own.
#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_good_apply_outlasts_step_functions_lambda_the_api_the_dispatcher_and_the_sweeper() {
    let case = guarded("no-machine").on_own_stack(&[]);
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let [api, sweeper, dispatcher] =
        ["api", "tick", "dispatcher"].map(|function| case.inject(failure(function, &[])));

    let [machines, lambda] = ["states", "lambda"].map(|service| case.inject(refusal(service, &[])));
    case.remove("hold");
    stack().pass(LEASE);
    assert_ne!(case.json(&["show", &run.id]).code, 0);
    // Each is mended only when it has stood in the way.
    for fault in [lambda, machines, sweeper, api] {
        fault.await_hit();
    }
    run.ends("succeeded");
    dispatcher.await_hit();
    drop(dispatcher);
    assert!(!case.path("paged").exists());
    assert_eq!(case.read("applied"), "v1\n");
    eventually("the outbox to be empty", || {
        case.stack().outbox().is_empty().then_some(())
    });
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_dispatcher_delivers_what_its_caller_wrote_and_leaves_the_rest_to_the_tick() {
    let case = Case::with("own-messages", &unattended(), RECORDER).on_own_stack(&[]);
    let is_owed = |run: &str| case.stack().outbox().concat().contains(run);
    let no_tick = case.inject(failure("tick", &[]));
    no_tick.await_hit();
    let no_call = case.inject(refusal("lambda", &["\"messages\""]));
    let forgotten = case.run("succeeded", &[]);
    // The run's last call comes just after it has ended.
    std::thread::sleep(Duration::from_secs(3));
    drop(no_call);

    let next = case.run("succeeded", &["--var", "value=v2"]);
    eventually("the second run's messages to go", || {
        (!is_owed(&next.id)).then_some(())
    });
    assert!(is_owed(&forgotten.id));
    drop(no_tick);
    eventually("the first run's to go", || {
        (!is_owed(&forgotten.id)).then_some(())
    });
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_state_is_not_replaced_while_its_function_fails_and_a_script_is_not_waited_for_while_its_runner_does()
 {
    let case = Case::with("no-runner", &unattended(), RECORDER);
    case.run("succeeded", &[]);
    let _short_retries = hasten(&case);
    let mut state = case.state();
    let before = state.clone();
    state["resources"] = json!([]);
    case.write("empty.tfstate", &state.to_string());
    let _state = case.inject(failure("state", &["@ID@"]));
    assert_has(
        case.expect("failed", &["state", "push", "@ID@", "empty.tfstate"])
            .message(),
        "ReplaceState task failed",
    );
    assert_eq!(case.state(), before);

    let steps =
        "steps: [{script: 'true', timeout: 30s}]\non_failure: [{script: touch @DIR@/paged}]";
    case.write("pipeline.yaml", &format!("{PIPELINE}{steps}"));
    let _runner = case.inject(failure("script-runner", &["@ID@"]));
    let run = case.run("failed", &[]);
    assert_has(text(&run.view["error"]["hint"]), "no `on_failure` step ran");
    assert_eq!(case.locks(), [Value::Null; 0]);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_rollback_outlasts_each_function_that_it_needs_while_another_stage_waits() {
    let stages = "
stages:
  - {id: @ID@, needs: [], steps: [{apply: @ID@}, {script: exit 1}], on_failure: [{rollback: @ID@}]}
  - {id: @ID@-sibling, needs: [], steps: [{approval: Wait}]}
";
    let case = Case::with("patient", &format!("{PIPELINE}{stages}"), RECORDER);
    let _short_retries = hasten(&case);
    let of_work = ["\"stage\": \"@ID@\""];
    let [next, publish, rollback] =
        ["next", "publish", "rollback"].map(|name| case.inject(failure(name, &of_work)));
    let approval = case.inject(failure("approval", &["@ID@"]));
    let finish = case.inject(failure("finish", &["@ID@"]));
    let run = case.detach(&[]);
    // No task has more than 15 tries.
    for fault in [approval, next, publish] {
        fault.await_hits(16);
    }
    rollback.await_hits(16);
    let unlock = case.inject(failure("lock", &of_work));
    drop(rollback);
    unlock.await_hits(16);
    drop(unlock);
    eventually("the lock to be free", || {
        case.locks().is_empty().then_some(())
    });
    assert_eq!(case.state()["resources"], json!([]));

    run.reaches("awaiting_approval").approve();
    finish.await_hits(16);
    drop(finish);
    assert_eq!(run.ends("rolled_back").code(), "script_failed");
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_execution_that_takes_over_runs_on_failure_and_keeps_the_real_error() {
    let steps = "
steps: [{apply: @ID@}, {script: 'touch @DIR@/checking; while [ ! -e @DIR@/go ]; do sleep 0.1; done; exit 1'}]
on_failure: [{rollback: @ID@}]
";
    let case = Case::with("taken-over", &format!("{PIPELINE}{steps}"), RECORDER);
    let run = case.detach(&[]);
    eventually("the script", || {
        case.path("checking").exists().then_some(())
    });
    let _timeout = case.inject(
        json!({"service": "states", "fault": "time_out", "holding": ["StopExecution", run.id]}),
    );
    stack().aws.call(
        "AWSStepFunctions.StopExecution",
        json!({"executionArn": run.execution()}),
    );
    case.write("go", "");
    assert_eq!(run.ends("rolled_back").code(), "script_failed");
    assert_eq!(case.state()["resources"], json!([]));
}
