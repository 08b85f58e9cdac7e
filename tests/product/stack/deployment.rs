//! What takes a stack of its own: `selftest` and `doctor` on a broken one, other parameters, and a restart.

use std::{fs, time::Instant};

use serde_json::{Value, json};

use crate::support::*;

fn with_status<'a>(verdict: &'a Value, status: &str) -> Vec<&'a str> {
    let checks = items(&verdict["checks"])
        .iter()
        .filter(|check| check["status"] == status);
    let mut names: Vec<&str> = checks.map(|check| text(&check["check"])).collect();
    names.sort_unstable();
    names
}

fn found<'a>(verdict: &'a Value, name: &str) -> &'a str {
    text(
        &items(&verdict["checks"])
            .iter()
            .find(|check| check["check"] == name)
            .unwrap()["found"],
    )
}

/// Puts a statement on one of the stack's roles, in the place of the last that was put there.
fn tamper(case: &Case, role: &str, effect: &str, action: &str) {
    let (aws, arn) = (&case.stack().aws, case.stack().own_role(role));
    let name = arn.rsplit('/').next().unwrap();
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": effect, "Action": action, "Resource": "*"}]});
    let policy = policy.to_string();
    let fields = [
        ("Action", "PutRolePolicy"),
        ("RoleName", name),
        ("PolicyName", "more"),
        ("PolicyDocument", &policy),
    ];
    aws.query("iam", &fields).ok();
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn selftest_passes_leaves_nothing_and_fails_with_a_permission_taken_away_or_added() {
    let case = Case::new("selftest").on_own_stack(&[]);
    let stack = case.stack();
    let verdict = case.json(&["selftest"]).exits(0).json();
    let all = "approval branches cancel cleanup codebuild event isolation key outbox outputs parameter policy preview quotas rollback \
               rollout runs scripts tick toolchain";
    assert_eq!(with_status(&verdict, "held").join(" "), all);
    let assert_nothing_left = || {
        for command in [["pipelines"].as_slice(), &["drift", "list"], &["locks"]] {
            assert_eq!(case.json(command).exits(0).json(), json!([]), "{command:?}");
        }
        for folder in ["state", "revisions"] {
            let listing =
                String::from_utf8(stack.object(&format!("?versions&prefix={folder}"))).unwrap();
            assert!(!listing.contains("<Key>"), "{listing}");
        }
        let outputs = json!({"Path": "/plangate/outputs", "Recursive": true});
        assert_eq!(
            stack.aws.call("AmazonSSM.GetParametersByPath", outputs)["Parameters"],
            json!([])
        );
        assert!(!stack.table_items().to_string().contains("revision#"));
    };
    assert_nothing_left();

    tamper(&case, "JobRole", "Deny", "kms:Decrypt");
    let ran = case.plangate(&["selftest", "--no-codebuild"]).exits(1);
    assert_has(&ran.stdout, "FAULT  preview: ");
    assert_has(&ran.stdout, "not authorized to perform");
    assert_has(
        &ran.stdout,
        "hint: read the stack's log groups; if a call was denied",
    );
    tamper(&case, "JobRole", "Deny", "sqs:*");

    tamper(&case, "ApplyRunnerRole", "Allow", "dynamodb:GetItem");
    let verdict = case.json(&["selftest", "--no-codebuild"]).exits(1).json();
    assert_eq!(with_status(&verdict, "failed"), ["approval"]);
    assert_has(
        found(&verdict, "approval"),
        "the runner's credentials can read the table",
    );
    assert_nothing_left();

    // A provisioner of anyone else's cannot be erased that way.
    assert_eq!(
        stack
            .api(
                "DELETE",
                "/selftests/plangate-selftest-prod",
                &[],
                Value::Null
            )
            .0,
        404
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_run_awaits_approval_through_a_restart_and_doctor_sees_the_tick_stop() {
    let case = Case::with("restart", PIPELINE, RECORDER).on_own_stack(&[]);
    let run = case.run("awaiting_approval", &[]);
    case.stack().local(&["down"]);
    case.stack().local(&["up"]);
    // It returns only once the tick has run, and so has had its chance to give the run up.
    case.plangate(&["doctor"]).exits(0);
    eventually("the execution to wait again", || {
        (run.tasks("approval").len() > 1).then_some(())
    });
    run.reaches("awaiting_approval").approve().ends("succeeded");
    assert_eq!(case.read("applied"), "v1\n");

    let _stopped =
        case.inject(json!({"function": "tick", "fault": "fail", "always": true, "holding": []}));
    eventually("a fault", || {
        case.plangate(&["doctor"])
            .stdout
            .contains("FAULT  tick: it last ran")
            .then_some(())
    });
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_stack_can_do_without_tenants_and_parameters_and_throttles_its_open_routes() {
    let case = Case::with("plain", &unattended(), RECORDER);
    let issuer = format!("--parameter=ReviewIssuer={}", outside().url);
    let case = case.on_own_stack(&[&issuer]);
    let stack = case.stack();
    case.run("succeeded", &[]);
    assert_eq!(stack.parameters(&case.id).len(), 1);

    stack.local(&[
        "up",
        "--parameter=TenantIsolation=false",
        "--parameter=OutputParameters=other-*, more",
    ]);
    assert_eq!(stack.aws.invoke("plan-runner", &json!({})).status, 404);
    case.write(
        "pipeline.yaml",
        &unattended().replace("    vars:", "    runner: lambda\n    vars:"),
    );
    let run = case.run("succeeded", &["--var", "value=v2"]);
    assert_eq!(
        column(&run.view["steps"], "note"),
        ["on CodeBuild, because the deployment has no tenant isolation"; 2]
    );
    assert_eq!(
        (stack.parameters(&case.id).len(), &case.outputs()["value"]),
        (0, &json!("v2"))
    );
    let calls = case.inject(json!({"service": "ssm", "fault": "count"}));
    case.run("succeeded", &["--var", "value=v2"]);
    assert_eq!(fs::read_to_string(calls.hits()).ok(), None);

    let anyone = Aws::new(&stack.exports["PLANGATE_URL"], Keys(None));
    for (method, path, burst, rate) in [
        ("POST", "/hooks/none", 4.0, 4.0),
        ("GET", "/review", 60.0, 10.0),
    ] {
        let began = Instant::now();
        let statuses = std::thread::scope(|scope| {
            let calls =
                [(); 150].map(|()| scope.spawn(|| anyone.api(method, path, &[], Value::Null).0));
            calls.map(|call| call.join().unwrap())
        });
        let served = statuses.iter().filter(|status| **status != 429).count() as f64;
        assert!(
            (burst..=burst + rate * began.elapsed().as_secs_f64()).contains(&served),
            "{path}: {statuses:?}"
        );
    }

    // The second changes the stage, which still has the settings of the page's route.
    stack.local(&["up", "--parameter=ReviewIssuer="]);
    stack.local(&["up", "--parameter=WebhookRate=7"]);
    assert_eq!(anyone.api("GET", "/review", &[], Value::Null).0, 404);
}
