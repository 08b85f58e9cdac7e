//! Faults that outlast every retry. None of them may change infrastructure, lose a record or keep a run from ending.

use std::time::Duration;

use serde_json::json;

use crate::{
    fixtures::outages::{guarded, hasten, refusal},
    support::*,
};

#[test]
fn a_run_ends_while_parameter_store_and_the_bus_refuse_and_what_is_owed_follows_in_order() {
    let case = guarded("owed");
    let _short_retries = hasten(&case);
    let parameters = case.inject(refusal("ssm", &["PutParameter", "@ID@"]));
    let bus = case.inject(refusal("events", &["PutEvents", "@ID@"]));
    let first = case.run("succeeded", &[]);
    let second = case.run("succeeded", &["--var", "value=v2"]);
    assert!(!case.path("paged").exists());
    assert_eq!(case.outputs()["value"], "v2");
    let shown = eventually("the failed tries", || {
        Some(case.plangate(&["show", &first.id]).stdout)
            .filter(|shown| shown.contains("`Run Ended`"))
    });
    assert_has(&shown, &case.fill("the outputs of @ID@"));
    assert_has(&shown, "Parameter Store failed with AccessDenied");

    drop((parameters, bus));
    for run in [&first, &second] {
        for kind in ["Outputs Published", "Run Ended"] {
            eventually(kind, || stack().events(&run.id, kind).pop());
        }
    }
    assert_eq!(stack().parameters(&case.id)["value"]["Value"], "v2");
    eventually("nothing to be owed", || {
        first.show().get("owed").is_none().then_some(())
    });
}

#[test]
fn a_deploy_step_waits_for_the_parameters_that_it_may_read_and_says_so() {
    let steps = "steps: [{apply: @ID@}, {deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:@ID@'}, \
                 input: {value: <+provisioner.@ID@.value>}}]";
    let case = Case::with("awaits", &trusted(&format!("{PIPELINE}{steps}")), RECORDER);
    case.create_function();
    let parameters = case.inject(refusal("ssm", &["PutParameter", "@ID@"]));
    let run = case.detach(&[]);
    let note = eventually("the deploy step's note", || {
        run.show()["steps"][2]["note"].as_str().map(str::to_owned)
    });
    assert_has(note, "Parameter Store");
    assert_eq!(case.read("deployed"), "");
    drop(parameters);
    run.ends("succeeded");
    assert_has(case.read("deployed"), "v1");
}

#[test]
fn a_log_keeps_its_end_while_s3_refuses_and_a_huge_last_line_does_not_hold_up_the_run() {
    let script = "echo FIRST; while [ ! -e @DIR@/go ]; do sleep 0.1; done; echo THE-CAUSE; \
                  head -c 7000000 /dev/zero | tr \"\\0\" x; exit 1";
    let case = Case::with(
        "log-end",
        &format!("name: @ID@\nsteps: [{{script: '{script}'}}]"),
        "",
    );
    let run = case.detach(&[]);
    eventually("the log", || run.logs().contains("FIRST").then_some(()));
    let fault = case.inject(refusal("s3", &["PUT ", &run.id, "/log"]));
    case.write("go", "");
    fault.await_hit();
    std::thread::sleep(Duration::from_secs(15));
    drop(fault);
    let run = run.ends("failed");
    assert_eq!(run.code(), "script_failed");
    assert_has(run.logs(), "THE-CAUSE");

    // The console shows which task failed, and of which run.
    let history = run.history();
    let failed = |kind: &str| {
        items(&history)
            .iter()
            .find_map(|event| event.get(kind))
            .cloned()
    };
    assert_eq!(
        failed("taskFailedEventDetails").unwrap()["error"],
        "Plangate.StepFailed"
    );
    assert_has(
        text(&failed("taskFailedEventDetails").unwrap()["cause"]),
        &format!("plangate show {}", run.id),
    );
    let ended = eventually("the execution's end", || {
        let execution = stack().aws.call(
            "AWSStepFunctions.DescribeExecution",
            json!({"executionArn": run.execution()}),
        );
        execution["cause"].as_str().map(str::to_owned)
    });
    assert_has(ended, &format!("plangate show {}", run.id));
}
