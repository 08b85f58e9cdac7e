//! Who, and what, can pass an approval.

use std::thread;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{fixtures::gates::ticket_gate, support::*};

fn gate(name: &str, keys: &str) -> Case {
    Case::with(
        name,
        &format!("name: @ID@\nsteps: [{{approval: Go, {keys}}}]"),
        "",
    )
}

#[test]
fn an_approval_needs_distinct_people_of_its_groups_and_passes_their_inputs_on() {
    let steps = "
steps:
  - {approval: Go, id: ask, groups: [platform], minimum: 2, allow_starter: false, inputs: {replicas: {type: number}, note: none}}
  - script: echo <+steps.ask.outputs.replicas> <+steps.ask.outputs.note> > @DIR@/inputs
";
    let case = Case::with("people", &format!("name: @ID@{steps}"), "");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| stack().exports_of(name));
    let run = case.found(
        case.json_as(&alice, &["run", "pipeline.yaml"])
            .exits(3)
            .json(),
    );
    let approve = |who, input: &str| case.json_as(who, &["approve", &run.id, "--input", input]);
    assert_eq!(
        [
            approve(&alice, "replicas=3").refusal(),
            approve(&bob, "replicas=3").refusal()
        ],
        ["forbidden"; 2]
    );
    assert_eq!(
        case.json_as(&bob, &["reject", &run.id]).refusal(),
        "forbidden"
    );

    let [first, second] =
        ["morning", "evening"].map(|session| stack().session_of("shared-login", session));
    assert_eq!(
        approve(&first, "replicas=many").refusal(),
        "invalid_variable"
    );
    approve(&first, "replicas=3").exits(0);
    assert_eq!(
        [
            approve(&second, "replicas=3").refusal(),
            approve(&carol, "replicas=4").refusal()
        ],
        ["conflict"; 2]
    );
    run.reaches("awaiting_approval");
    case.json_as(&carol, &["approve", &run.id]).exits(0);
    run.reaches("succeeded");
    assert_eq!(case.read("inputs"), "3 none\n");
}

#[test]
fn racing_decisions_have_one_outcome() {
    let case = gate("race", "");
    let run = case.run("awaiting_approval", &[]);
    let decide = |verdict: &'static str| (verdict, case.json(&[verdict, &run.id]).code);
    let results = thread::scope(|scope| {
        ["approve", "reject", "approve", "reject"]
            .map(|verdict| scope.spawn(move || decide(verdict)))
            .map(|racer| racer.join().unwrap())
    });
    let [(winner, _)] = results
        .into_iter()
        .filter(|(_, code)| *code == 0)
        .collect::<Vec<_>>()[..]
    else {
        panic!("{results:?}")
    };
    let run = run.ends(if winner == "approve" {
        "succeeded"
    } else {
        "rejected"
    });
    assert_eq!(
        column(&run.view["approvals"][0]["decisions"], "verdict"),
        [winner]
    );
}

/// Starts the `decide` machine, as the console does, and returns the execution once it has ended.
fn paste(input: &Value) -> Value {
    let machine = "arn:aws:states:us-east-1:000000000000:stateMachine:plangate-decide";
    let started = stack().aws.call(
        "AWSStepFunctions.StartExecution",
        json!({"stateMachineArn": machine, "input": input.to_string()}),
    );
    eventually("the decision", || {
        Some(stack().aws.call(
            "AWSStepFunctions.DescribeExecution",
            json!({"executionArn": started["executionArn"]}),
        ))
        .filter(|found| found["status"] != "RUNNING")
    })
}

/// What the waiting Approval state shows as its input.
fn review(run: &Run<'_>) -> Value {
    let history = run.history();
    let results = items(&history).iter().filter_map(|event| {
        serde_json::from_str::<Value>(event["taskSucceededEventDetails"]["output"].as_str()?).ok()
    });
    results
        .rev()
        .find(|result| result["Payload"]["state"] == "Approval")
        .unwrap()["Payload"]["review"]
        .clone()
}

#[test]
fn the_console_counts_once_and_cannot_stand_for_a_person_unless_allowed() {
    let case = Case::with("console", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    let _flaky = case.inject(json!({"function": "decide", "fault": "fail"}));
    let shown = review(&run);
    assert_eq!(shown["changes"][&case.id]["create"], 1);
    let mut stale = shown["paste_into_the_decide_machine"].clone();
    stale["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    assert_eq!(paste(&stale)["error"], "digest_mismatch");
    let refused = case
        .json(&["audit", "--provisioner", "@ID@", "--action", "refused"])
        .json();
    assert_eq!(refused[0]["by"], "console");
    assert_has(text(&refused[0]["detail"]), "digest_mismatch: ");
    assert_eq!(
        paste(&shown["paste_into_the_decide_machine"])["status"],
        "SUCCEEDED"
    );
    assert_eq!(
        run.ends("succeeded").view["approvals"][0]["decisions"][0]["by"],
        "console"
    );

    let cases = [
        ("groups: [platform]", "forbidden"),
        ("allow_starter: false", "forbidden"),
        ("minimum: 2", "forbidden"),
        (
            "groups: [platform], allow_console: true, minimum: 2",
            "conflict",
        ),
    ];
    for (keys, second) in cases {
        let case = gate("console", keys);
        let run = case.run("awaiting_approval", &[]);
        let mut input = review(&run)["paste_into_the_decide_machine"].clone();
        assert_eq!(
            paste(&input)["status"] == "SUCCEEDED",
            keys.contains("allow_console")
        );
        assert_eq!(paste(&input)["error"], second);
        input["decision"] = "reject".into();
        paste(&input);
        run.ends("rejected");
    }
}

fn await_note(run: &Run<'_>, words: &str) {
    eventually(words, || {
        run.show()["steps"][0]["note"]
            .as_str()
            .filter(|note| note.contains(words))
            .map(drop)
    });
}

#[test]
fn a_ticket_approves_one_run_and_its_retries_unless_an_admin_lists_it() {
    let keys = "jira: {connector: tracker, ticket: @ID@, approve: {status: Approved}}}, {script: test -e @DIR@/mended";
    let case = ticket_gate("ONCE", keys);
    let approved = json!({"status": {"name": "Approved"}});
    outside().ticket(&case.id, |ticket| ticket.fields = Some(approved));
    let start = |arguments: &[&str]| case.found(case.json(arguments).exits(0).json());
    let refused = |run: Run<'_>| {
        let run = run.ends("failed");
        assert_eq!(run.code(), "forbidden");
        assert_has(run.message(), "has already approved run");
    };

    let first = case.detach(&[]).ends("failed");
    assert_eq!(first.code(), "script_failed");
    refused(case.detach(&[]));
    case.write("mended", "");
    let retry = start(&["retry", &first.id, "--detach"]).ends("succeeded");
    refused(start(&["retry", &retry.id, "--detach"]));

    stack().amend(json!({"connectors": {"tracker": {"reusable_tickets": [case.id]}}}));
    case.detach(&[]).ends("succeeded");
}

#[test]
fn a_jira_approval_follows_its_issue_through_errors_and_rate_limits() {
    let keys = "jira: {connector: tracker, ticket: @ID@, approve: {status: [Approved, Done], labels: ready}, reject: {status: Declined}}";
    let [case, declined, missing] =
        ["JIRA", "DECLINED", "MISSING"].map(|name| ticket_gate(name, keys));
    let locked_out = ticket_gate("LOCKED", &keys.replace("tracker", "locked-out"));
    let issue = |status: &str| {
        Some(
            json!({"status": {"name": status, "id": "3"}, "labels": ["ready", "infra"], "summary": "A change"}),
        )
    };
    outside().ticket(&case.id, |ticket| {
        (ticket.fields, ticket.errors) = (issue("Open"), [429, 503].into())
    });
    outside().ticket(&declined.id, |ticket| ticket.fields = issue("Declined"));
    let [run, declined, missing, locked_out] =
        [&case, &declined, &missing, &locked_out].map(|case| case.detach(&[]));

    await_note(&run, "`status` of");
    let (_, mine) = stack().api("GET", "/approvals", &[], Value::Null);
    assert!(
        !column(&mine["items"], "id").contains(&run.id.as_str()),
        "only its ticket can approve it"
    );
    let reads = outside().ticket(&case.id, |ticket| ticket.reads.clone());
    assert!(
        (reads[1] - reads[0]).as_secs() >= 7,
        "Retry-After was not honoured"
    );
    assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
    outside().ticket(&case.id, |ticket| ticket.fields = issue("Done"));
    assert_eq!(
        run.ends("succeeded").view["approvals"][0]["decisions"][0]["by"],
        case.fill("ticket @ID@")
    );
    declined.ends("rejected");
    assert_has(missing.ends("failed").message(), "404");
    assert_has(locked_out.ends("failed").message(), "401");
}

#[test]
fn a_servicenow_approval_waits_for_its_change_window() {
    let keys = "servicenow: {connector: tracker, ticket: @ID@, approve: {state: Implement, approval: approved}, window: {start: start_date, end: end_date}}";
    let [case, missing] = ["CHG", "GONE"].map(|name| ticket_gate(name, keys));
    let record = |opens: i64| {
        let time = |hours| json!({"value": (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%F %T").to_string(), "display_value": "in the user's zone"});
        let (state, approval) = (
            json!({"value": "-1", "display_value": "Implement"}),
            json!({"value": "approved", "display_value": "Approved"}),
        );
        Some(
            json!({"number": {"value": case.id, "display_value": case.id}, "state": state, "approval": approval, "start_date": time(opens), "end_date": time(opens + 2)}),
        )
    };
    outside().ticket(&case.id, |ticket| {
        (ticket.fields, ticket.errors) = (record(1), [429].into())
    });
    let (run, missing) = (case.detach(&[]), missing.detach(&[]));
    await_note(&run, "the change window of");
    outside().ticket(&case.id, |ticket| ticket.fields = record(-1));
    run.ends("succeeded");
    assert_eq!(missing.ends("failed").code(), "ticket_unavailable");
}
