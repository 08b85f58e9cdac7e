//! Faults that outlast every retry. None of them may change infrastructure, lose a record or keep a run from ending.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

/// Its `on_failure` would destroy what a first apply made.
const GUARDED: &str = "
steps: [{apply: @ID@}]
on_failure: [{script: touch @DIR@/paged}, {rollback: @ID@}]
";
/// The local stack's, and a little more.
const LEASE: Duration = Duration::from_secs(25);

fn guarded(name: &str) -> Case {
    Case::with(name, &format!("{PIPELINE}{GUARDED}"), RECORDER)
}

fn hasten(case: &Case) -> Fault {
    case.inject(json!({"service": "states", "fault": "hasten"}))
}

fn refusal(service: &str, holding: &[&str]) -> Value {
    json!({"service": service, "fault": "deny", "times": 1_000_000, "holding": holding})
}

fn failure(function: &str, holding: &[&str]) -> Value {
    json!({"function": function, "fault": "fail", "always": true, "holding": holding})
}

/// The rule comes into force as a first apply is about to finish. It lasts longer than a lease, and for so many `hits`.
fn a_good_apply_outlasts(name: &str, hits: usize, rule: impl Fn(&str) -> Value) {
    let case = guarded(name);
    let _short_retries = hasten(&case);
    // So that a runner which is out of touch is given up in good time.
    let _short_life =
        case.inject(json!({"function": "apply-runner", "fault": "hurry", "timeout": 90}));
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let fault = case.inject(rule(&run.id));
    let began = Instant::now();
    case.remove("hold");
    fault.await_hits(hits);
    std::thread::sleep(LEASE.saturating_sub(began.elapsed()));
    drop(fault);

    run.ends("succeeded");
    assert!(!case.path("paged").exists());
    assert_eq!(case.read("applied"), "v1\n");
    assert_eq!(case.outputs()["value"], "v1");
    assert_eq!(column(&case.state()["resources"], "name"), ["recorder"]);
    assert_eq!(
        items(&case.json(&["revisions", "@ID@"]).exits(0).json()).len(),
        1
    );
    assert_eq!(case.locks(), [Value::Null; 0]);
}

#[test]
fn a_good_apply_outlasts_kms() {
    // Publish has 7 tries before the machine asks again.
    a_good_apply_outlasts("no-kms", 25, |_| refusal("kms", &["@ID@"]));
}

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
    std::thread::sleep(LEASE);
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
fn a_step_that_plangate_cannot_start_fails_with_the_cause_and_nothing_is_rolled_back() {
    let deploy = "{deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:@ID@'}}";
    let steps = [
        ("plan", "{apply: @ID@-plan}"),
        ("policy", "{apply: @ID@-policy}"),
        ("apply", "{apply: @ID@-apply}"),
        ("script", "{script: 'true'}"),
        ("deploy", deploy),
        (
            "secret",
            "{script: 'echo <+secrets.getValue(\"@ID@-token\")>'}",
        ),
        ("sts", "{apply: @ID@-sts}"),
    ];
    let provisioners = ["plan", "policy", "apply", "sts"]
        .map(|name| format!("@ID@-{name}: {{source: {{path: ./tf}}}}"));
    let stages = steps.map(|(name, step)| {
        format!(
            "{{id: @ID@-{name}, needs: [], steps: [{step}], on_failure: [{{script: touch @DIR@/paged}}]}}"
        )
    });
    let pipeline = format!(
        "name: @ID@\nprovisioners: {{{}}}\nstages: [{}]",
        provisioners.join(", "),
        stages.join(", ")
    );
    let case = Case::with("unstarted", &trusted(&pipeline), RECORDER);
    case.create_function();
    case.create_secret("token", "a-secret-value");
    let _short_retries = hasten(&case);
    let functions = steps[..5]
        .iter()
        .map(|(name, _)| failure(name, &[&format!("@ID@-{name}")]));
    let services = [
        refusal("secretsmanager", &["@ID@-token"]),
        refusal("sts", &["@ID@-sts"]),
    ];
    let _faults: Vec<Fault> = functions
        .chain(services)
        .map(|rule| case.inject(rule))
        .collect();

    let run = case.detach(&[]).ends("failed");
    let error = |stage: &str| {
        let mut steps = items(&run.view["steps"]).iter();
        text(
            &steps
                .find(|step| {
                    step["stage"] == format!("{}-{stage}", case.id) && step["status"] == "failed"
                })
                .unwrap()["error"]["message"],
        )
    };
    for (stage, task) in [
        ("plan", "Plan"),
        ("policy", "CheckPolicy"),
        ("apply", "Apply"),
        ("script", "Script"),
        ("deploy", "Deploy"),
    ] {
        assert_has(
            error(stage),
            &format!("the {task} task failed with Runtime.ExitError"),
        );
    }
    for (stage, service) in [("secret", "Secrets Manager"), ("sts", "STS")] {
        assert_has(error(stage), service);
        assert_has(error(stage), "AccessDenied");
    }
    assert_has(text(&run.view["error"]["hint"]), "no `on_failure` step ran");
    assert!(!case.path("paged").exists());
    assert_eq!([case.read("applied"), case.read("deployed")], ["", ""]);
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
