//! AWS's quotas and limits make runs wait. They do not make them fail.

use serde_json::{Value, json};

use crate::support::*;

fn awaited(run: &Run<'_>, shortage: &str) -> String {
    eventually(&format!("a wait for {shortage}"), || {
        let view = run.show();
        let step = items(&view["steps"])
            .iter()
            .find(|step| step["waits_for"] == shortage)?;
        Some(text(&step["note"]).to_owned())
    })
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_new_account_with_the_default_parameters_is_sound_and_finishes_ten_runs_at_once() {
    let case = Case::with("new-account", "", RECORDER).on_own_stack(&["--account=new"]);
    let has_dashboard = || {
        let fields = [
            ("Action", "DescribeStackResources"),
            ("StackName", "plangate"),
        ];
        String::from_utf8_lossy(&case.stack().aws.query("cloudformation", &fields).ok())
            .contains("AWS::CloudWatch::Dashboard")
    };
    assert!(!has_dashboard());
    assert_has(
        case.plangate(&["doctor"]).exits(0).stdout,
        "Lambda allows 10 executions",
    );
    std::thread::scope(|scope| {
        for number in 0..10 {
            let (case, file) = (&case, format!("{number}.yaml"));
            case.write(
                &file,
                &unattended().replace("@ID@", &format!("@ID@-{number}")),
            );
            scope.spawn(move || case.expect("succeeded", &["run", &file]));
        }
    });
    assert_eq!(case.read("applied"), "v1\n".repeat(10));

    // It has no CodeBuild.
    let slow = "variable \"value\" {}\nresource \"terraform_data\" \"slow\" {}";
    case.write("tf/main.tf", slow);
    case.write("project.yaml", "slow_types: [terraform_data]");
    case.json(&["configure", "project.yaml"]).exits(0);
    case.write("pipeline.yaml", &unattended());
    let run = case.detach(&[]);
    assert_has(
        awaited(&run, "build_quota"),
        "waits for room in the account's CodeBuild quota; ask Service Quotas",
    );
    case.stack().local(&["up", "--account=established"]);
    assert_eq!(
        column(&run.ends("succeeded").view["steps"], "runner"),
        ["lambda", "codebuild"]
    );

    case.stack()
        .local(&["up", "--parameter=CreateDashboard=true"]);
    assert!(has_dashboard());
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_job_outlasts_more_refused_launches_than_it_has_launch_tokens_and_says_what_it_waits_for() {
    let case = Case::with("inactive", &unattended(), RECORDER);
    let inactive = case.inject(json!({
        "service": "lambda", "fault": "refuse", "error": "ResourceNotReadyException", "status": 502,
        "holding": ["plan-runner", "@ID@"],
    }));
    let run = case.detach(&[]);
    assert_has(
        awaited(&run, "lambda_network"),
        "make the runner's function active",
    );
    eventually("six launches", || {
        (run.tasks("plan").len() > 6).then_some(())
    });
    drop(inactive);
    assert_eq!(run.ends("succeeded").view["steps"][0]["note"], Value::Null);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_launch_that_lambda_queues_for_want_of_room_waits_until_the_steps_timeout() {
    let case = Case::with(
        "no-room",
        "name: @ID@\nsteps: [{script: 'true', timeout: 70s}]",
        "",
    );
    let _full =
        case.inject(json!({"function": "script-runner", "fault": "throttle", "always": true}));
    let ran = case.json(&["run", "pipeline.yaml"]).exits(1);
    assert_has(&ran.stderr, "main/script waits for room on Lambda");
    let run = case.found(ran.json());
    assert_eq!(run.code(), "runner_not_started");
    assert_has(run.message(), "waited 1m 10s for room on Lambda");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_throttled_task_is_retried_for_longer_than_one_that_fails() {
    let pipeline = format!("{PIPELINE}stages: [{{id: @ID@, steps: [{{plan: @ID@}}]}}]");
    let case = Case::with("throttled-task", &pipeline, RECORDER);
    let throttle = case.inject(json!({"function": "policy", "fault": "throttle", "always": true}));
    let run = case.detach(&[]);
    eventually("six tries", || {
        (run.tasks("policy").len() > 5).then_some(())
    });
    drop(throttle);
    run.ends("succeeded");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_stage_does_not_wait_for_forty_others_of_its_wave() {
    let waiting: String = (0..41)
        .map(|number| format!("  - {{id: s{number}, needs: [], steps: [{{approval: Go}}]}}\n"))
        .collect();
    let last = "  - {id: last, needs: [], steps: [{script: echo ran > @DIR@/last}]}";
    let case = Case::with("wide", &format!("name: @ID@\nstages:\n{waiting}{last}"), "");
    let run = case.detach(&[]);
    case.await_file("last", "ran");
    eventually("every approval", || {
        (items(&run.show()["approvals"]).len() == 41).then_some(())
    });
    case.json(&["cancel", &run.id]).exits(0);
    run.ends("cancelled");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_run_goes_on_in_a_new_execution_when_its_history_is_full() {
    let case = Case::with("crowded", PIPELINE, RECORDER);
    // Each execution has room for a few turns only, so the hand-overs fall in different states.
    let _crowd = case.inject(json!({"service": "states", "fault": "crowd", "events": 24_930}));
    let run = case
        .run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    let first = stack().aws.call(
        "AWSStepFunctions.DescribeExecution",
        json!({"executionArn": run.execution()}),
    );
    assert_has(text(&first["cause"]), "maximum number of history events");
    assert_eq!(
        [case.read("applied"), case.outputs()["value"].to_string()],
        ["v1\n", "\"v1\""]
    );
    assert_eq!(case.locks(), [Value::Null; 0]);
}

#[test]
fn the_longest_names_fit_in_a_session() {
    let long = |start: &str| {
        format!(
            "{start}{:032x}{:032x}",
            rand::random::<u128>(),
            rand::random::<u128>()
        )[..64]
            .to_owned()
    };
    let [id, stage, plan, apply] = ["p", "s", "a", "b"].map(long);
    let pipeline = format!(
        "name: @ID@\nprovisioners:\n  {id}: {{source: {{path: ./tf}}, var_files: [{{source: {{path: ./vars}}, paths: [a.tfvars]}}]}}\n\
         stages: [{{id: {stage}, steps: [{{plan: {id}, id: {plan}}}, {{apply: {id}, id: {apply}}}]}}]"
    );
    let case = Case::with("long", &pipeline, RECORDER);
    case.write("vars/a.tfvars", "value = \"long\"");
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "long\n");
}

#[test]
fn each_managed_policy_fits_in_iam_with_the_longest_stack_name_and_partition() {
    let between = |text: &str, tag: &str| -> Vec<String> {
        text.split(&format!("<{tag}>"))
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap().to_owned())
            .collect()
    };
    let iam =
        |fields: &[(&str, &str)]| String::from_utf8(stack().aws.query("iam", fields).ok()).unwrap();
    let policies = between(
        &iam(&[("Action", "ListPolicies"), ("Scope", "Local")]),
        "Arn",
    );
    assert!(
        policies.iter().any(|arn| arn.contains("JobBoundary")),
        "{policies:?}"
    );
    for arn in &policies {
        let version = iam(&[
            ("Action", "GetPolicyVersion"),
            ("PolicyArn", arn),
            ("VersionId", "v1"),
        ]);
        let encoded =
            reqwest::Url::parse(&format!("text:?={}", between(&version, "Document")[0])).unwrap();
        let document: Value =
            serde_json::from_str(&encoded.query_pairs().next().unwrap().1).unwrap();
        let longest = document
            .to_string()
            .replace("plangate", &"x".repeat(40))
            .replace("arn:aws:", "arn:aws-us-gov:");
        assert!(
            longest.len() <= 6144,
            "{arn} would have {} characters",
            longest.len()
        );
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_stage_with_more_than_an_item_can_hold_rolls_everything_back() {
    let each = |form: &str| {
        (0..19)
            .map(|number| form.replace('#', &number.to_string()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let pipeline = format!(
        "name: @ID@\nprovisioners: {{{}}}\nsteps: [{}, {{script: exit 1}}]\non_failure: [{}]",
        each("@ID@-#: {source: {path: ./tf}}"),
        each("{apply: @ID@-#}"),
        each("{rollback: @ID@-#}"),
    );
    // The project's policy warns of each of these at length.
    let case = Case::with(
        "warned",
        &pipeline,
        "resource \"terraform_data\" \"x\" { count = 25 }",
    );
    let run = case.detach(&[]);
    // `show` would read every plan each time, and take from the run more than the run needs itself.
    for step in (0..96).step_by(4) {
        eventually("the run to go on", || {
            let (_, view) = stack().api("GET", &format!("/runs/{}", run.id), &[], Value::Null);
            (view["steps"][step]["status"].as_str()? != "pending").then_some(())
        });
    }
    let run = run.ends("rolled_back");
    let overflow = stack().object(&format!("?list-type=2&prefix=records/{}/", run.id));
    assert!(
        String::from_utf8(overflow)
            .unwrap()
            .matches("<Key>")
            .count()
            > 38
    );
    assert_eq!(
        case.json(&["state", "pull", "@ID@-18"]).exits(0).json()["resources"],
        json!([])
    );
    assert_eq!(case.locks(), [Value::Null; 0]);
}
