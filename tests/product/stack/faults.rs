//! The fault matrix. After each fault: a true status, no lock held, no apply twice, no state version lost, and the next run succeeds.

use serde_json::{Value, json};

use crate::{fixtures::faults::Subject, support::*};

const IN_THE_MACHINE: [&str; 12] = [
    "next", "lock", "plan", "policy", "approval", "apply", "script", "deploy", "rollback", "state",
    "publish", "finish",
];

fn in_every_function(fault: &str) -> Vec<Value> {
    let mut rules: Vec<Value> = IN_THE_MACHINE
        .iter()
        .chain(&["broker"])
        .map(|function| json!({"function": function, "fault": fault}))
        .collect();
    rules.push(json!({"function": "api", "fault": fault, "holding": ["@ID@", "idempotency-key"]}));
    rules.push(json!({"function": "tick", "fault": fault, "holding": ["Scheduled Event"]}));
    rules
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn each_control_function_fails_once() {
    Subject::new("fails", RECORDER).endures(in_every_function("fail"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn each_control_function_dies_between_its_write_and_its_answer() {
    Subject::new("dies", RECORDER).endures(in_every_function("die"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn each_event_is_delivered_twice() {
    let runners = ["plan-runner", "apply-runner", "script-runner"]
        .map(|function| json!({"function": function, "fault": "twice"}));
    Subject::new("doubled", RECORDER)
        .endures([in_every_function("twice"), runners.into()].concat());
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn s3_dynamodb_and_lambda_throttle() {
    let services = ["s3", "dynamodb", "lambda"]
        .map(|service| json!({"service": service, "fault": "throttle", "times": 1}));
    let functions = ["plan", "apply", "publish"]
        .map(|function| json!({"function": function, "fault": "throttle"}));
    Subject::new("throttled", RECORDER).endures([services, functions].concat());
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_sweeper_starts_a_lost_execution_resends_lost_answers_and_relaunches_a_runner_killed_before_its_claim()
 {
    let subject = Subject::new("lost", RECORDER);
    let faults = [
        json!({"service": "states", "fault": "deny", "times": 1, "holding": ["StartExecution", "@ID@"]}),
        json!({"function": "lock", "fault": "mute"}),
        json!({"function": "broker", "fault": "mute", "holding": ["@ID@", "finish"]}),
        json!({"function": "apply-runner", "fault": "fail"}),
    ];
    let faults = faults.map(|rule| subject.case.inject(rule));
    subject.case.run("succeeded", &["--var", "value=v2"]);
    faults.iter().for_each(Fault::await_hit);
    drop(faults);
    subject.is_sound("v1 v2");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_runner_is_killed_mid_apply() {
    let subject = Subject::new("mid-apply", RECORDER);
    let case = &subject.case;
    case.write(
        "tf/main.tf",
        &RECORDER.replace(
            "triggers_replace = var.value",
            "triggers_replace = [var.value, random_pet.early.id]",
        ),
    );
    case.write("tf/more.tf", "resource \"random_pet\" \"early\" {}\nresource \"terraform_data\" \"late\" { input = terraform_data.recorder.id }");
    case.write("hold", "");
    let _kill = case.inject(
        json!({"function": "apply-runner", "fault": "kill", "when": "@DIR@/now", "timeout": 45}),
    );
    let run = case.detach(&["--var", "value=v2"]);
    eventually("the log", || {
        run.logs()
            .contains("terraform_data.recorder: Provisioning")
            .then_some(())
    });
    case.write("now", "");
    let run = run.ends("rollback_failed");
    case.remove("hold");

    assert_has(run.message(), "3 planned creates are not in it");
    let unrecorded = &run.view["unrecorded"];
    assert_eq!(
        column(unrecorded, "address"),
        [
            "random_pet.early",
            "terraform_data.late",
            "terraform_data.recorder"
        ]
    );
    assert_eq!(
        column(unrecorded, "creation"),
        ["finished", "unknown", "started"]
    );
    let block = format!(
        "import {{\n  to = random_pet.early\n  id = {}\n}}",
        unrecorded[0]["id"]
    );
    assert_eq!(unrecorded[0]["import_block"], block);
    assert_has(case.plangate(&["show", &run.id]).stdout, &block);
    let started = |index: usize| {
        text(&run.view["steps"][index]["started_at"])
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(
        started(5) >= started(2) + jiff::SignedDuration::from_secs(45),
        "the rollback began before the runner's deadline"
    );
    subject.is_sound("v1 v2");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_runner_is_killed_just_before_it_finishes() {
    let subject = Subject::new("unfinished", RECORDER);
    let case = &subject.case;
    let unheard = case.inject(json!({"function": "broker", "fault": "fail", "always": true, "holding": ["@ID@", "finish", "\"step\": \"apply\"", "outputs"]}));
    let kill = case.inject(
        json!({"function": "apply-runner", "fault": "kill", "when": unheard.hits(), "timeout": 45}),
    );
    let run = case.detach(&["--var", "value=v2"]);
    kill.await_hit();
    drop(unheard);
    let run = run.ends("succeeded");
    assert_has(run.logs(), "only its report was lost");
    assert_eq!(
        (&case.outputs()["value"], &run.view["unrecorded"]),
        (&json!("v2"), &json!([]))
    );
    subject.is_sound("v1 v2");
}

fn stop(run: &Run<'_>) {
    stack().aws.call(
        "AWSStepFunctions.StopExecution",
        json!({"executionArn": run.execution()}),
    );
}

#[test]
fn the_execution_is_stopped_in_lock_approval_and_apply_or_times_out() {
    let subject = Subject::new("stopped", RECORDER);
    let case = &subject.case;
    let approving = case.run("awaiting_approval", &["--var", "value=bad"]);
    let (queued, timing_out) = (case.detach(&[]), case.detach(&[]));
    eventually("Lock", || queued.tasks("lock").pop());
    stop(&queued);
    queued.ends("cancelled");
    let _timeout = case.inject(
        json!({"service": "states", "fault": "time_out", "holding": ["StopExecution", timing_out.id]}),
    );
    stop(&timing_out);
    stop(&approving);
    assert_has(
        approving.ends("cancelled").message(),
        "stopped in Step Functions",
    );
    // Nobody asked for that one to stop, so a new execution has taken it on.
    timing_out.ends("succeeded");

    case.write("hold", "");
    let applying = case.detach(&["--var", "value=v2"]);
    case.await_file("applied", "v2");
    stop(&applying);
    assert_has(applying.ends("cancelled").logs(), "Interrupt received");
    assert_eq!(
        case.state()["resources"][0]["instances"][0]["status"],
        "tainted"
    );
    case.remove("hold");
    subject.is_sound("v1 v2");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_execution_is_stopped_in_plan_script_deploy_rollback_and_settle() {
    let wait =
        |name: &str| format!("touch @DIR@/{name}; while [ -e @DIR@/hold ]; do sleep 0.1; done");
    let slow = |name: &str, when: &str| {
        format!(
            "data \"local_command\" \"slow\" {{\n command = \"sh\"\n arguments = [\"-c\", \"if {when}; then {}; fi\"]\n}}\n",
            wait(name)
        )
    };
    let pipeline = format!(
        "
name: @ID@
provisioners:
  @ID@-plan: {{source: {{path: ./plan}}}}
  @ID@-rollback: {{source: {{path: ./rollback}}}}
stages:
  - {{id: plan, needs: [], steps: [{{plan: @ID@-plan}}]}}
  - {{id: script, needs: [], steps: [{{script: '{}'}}]}}
  - {{id: deploy, needs: [], when: <+pipeline.variables.deploy>, steps: [{{deploy: {{state_machine: 'arn:aws:states:us-east-1:000000000000:stateMachine:@ID@'}}, input: {{seconds: 3600}}}}]}}
  - {{id: settle, needs: [], steps: [{{script: \"trap 'touch @DIR@/settling' TERM; set +e; {}\", timeout: 20s}}]}}
  - {{id: rollback, needs: [], steps: [{{apply: @ID@-rollback}}, {{script: 'test ! -e @DIR@/hold || {{ touch @DIR@/failed; false; }}'}}], on_failure: [{{rollback: @ID@-rollback}}]}}
variables: {{deploy: true}}
",
        wait("scripting"),
        wait("started"),
    );
    let case = Case::with("waiting", &trusted(&pipeline), "");
    case.create_machine();
    case.write("plan/main.tf", &slow("planning", "true"));
    case.write(
        "rollback/main.tf",
        &(slow("rolling-back", "[ -e @DIR@/failed ]") + "resource \"terraform_data\" \"x\" {}"),
    );
    case.write("hold", "");
    let run = case.detach(&[]);
    for name in ["planning", "scripting", "settling", "rolling-back"] {
        eventually(name, || case.path(name).exists().then_some(()));
    }
    eventually("Settle", || {
        run.show()["steps"][3]["note"].as_str().map(drop)
    });
    stop(&run);
    eventually("the other stages to end", || {
        let has_ended = case.locks().is_empty()
            && case.executions()[0]["status"] == "ABORTED"
            && run.show()["steps"][1]["status"] == "cancelled";
        has_ended.then_some(())
    });
    assert_eq!(
        run.show()["status"],
        "running",
        "a script that ignores the signal is still alive"
    );
    case.remove("hold");
    let run = run.ends("rollback_failed");
    assert_eq!(
        run.steps()[..4],
        [
            "plan:cancelled",
            "script:cancelled",
            "deploy:cancelled",
            "script:failed"
        ]
    );
    case.run("succeeded", &["--var", "deploy=false"]);
}
