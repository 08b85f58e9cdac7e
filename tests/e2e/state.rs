use serde_json::{Value, json};

use crate::{encryption::encryption, support::*};

#[test]
fn restore_is_byte_exact_and_shows_what_it_would_orphan() {
    let configuration = "variable \"value\" {}\nresource \"terraform_data\" \"item\" { count = var.value }\noutput \"count\" { value = var.value }";
    let case = Case::with("restore", &unattended(), configuration);
    case.run("succeeded", &["--var", "value=1"]);
    let first = case.plangate(&["state", "pull", "@ID@"]).exits(0).stdout;
    let version = case.json(&["state", "versions", "@ID@"]).exits(0).json()[0].clone();
    assert_eq!(version["current"], true);
    case.run("succeeded", &["--var", "value=2"]);
    let second = case.plangate(&["state", "pull", "@ID@"]).exits(0).stdout;

    let run = case.expect(
        "awaiting_approval",
        &[
            "state",
            "restore",
            "@ID@",
            "--version",
            text(&version["version"]),
        ],
    );
    assert_eq!(
        run.view["plans"][0]["hazards"],
        json!(["terraform_data.item[1] would be orphaned"])
    );
    assert_eq!(case.locks()[0]["holder"]["run"], run.id);
    run.approve().reaches("succeeded");
    assert_eq!(
        case.plangate(&["state", "pull", "@ID@"]).exits(0).stdout,
        first
    );
    assert_eq!(case.outputs(), json!({"count": "1"}));
    let replaced = case.json(&["state", "versions", "@ID@"]).exits(0).json()[1].clone();
    assert_eq!(
        case.plangate(&[
            "state",
            "pull",
            "@ID@",
            "--version",
            text(&replaced["version"])
        ])
        .exits(0)
        .stdout,
        second
    );

    assert_eq!(
        case.expect(
            "failed",
            &["state", "restore", "@ID@", "--version", "unknown"]
        )
        .code(),
        "not_found"
    );
    assert_eq!(
        case.json(&["state", "push", "@ID@", "pipeline.yaml"])
            .exits(2)
            .refusal(),
        "invalid_state"
    );
}

#[test]
fn a_state_that_the_backend_refused_is_recovered() {
    let case = Case::with("errored", &unattended(), RECORDER);
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    // More refusals than the engine and its runner will sit out, so a recovery job has to save it.
    let fault = case.inject(json!({"service": "s3", "fault": "deny", "times": 1000, "holding": ["PUT ", "state/@ID@/terraform.tfstate"]}));
    // That job cannot start until the backend works again.
    let delay = case.inject(
        json!({"function": "apply-runner", "fault": "throttle", "always": true, "holding": [run.id]}),
    );
    case.remove("hold");
    eventually("the apply's end", || {
        run.logs()
            .contains("the backend refuses the state")
            .then_some(())
    });
    drop(fault);
    drop(delay);
    let run = run.ends("failed");
    assert_has(run.logs(), "Recovering after the apply");
    assert_has(
        run.logs(),
        "The state that the engine could not save is now saved",
    );
    assert_eq!(run.view["unrecorded"], json!([]));
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["changes"]["create"],
        0
    );
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn in_the_users_backend_our_dead_runners_lock_is_released_and_anyone_elses_is_named() {
    let stack = stack();
    let settings = format!(
        "    lock_timeout: 2s
    backend_config: {{bucket: @ID@, key: app.tfstate, use_lockfile: true, use_path_style: true}}
    env: {{AWS_ACCESS_KEY_ID: {}, AWS_SECRET_ACCESS_KEY: '<+secrets.getValue(\"@ID@-key\")>'}}
    vars:",
        stack.exports["AWS_ACCESS_KEY_ID"]
    );
    let case = Case::with(
        "backend",
        &trusted(&unattended().replace("    vars:", &settings)),
        &format!("terraform {{\n backend \"s3\" {{}}\n}}\n{RECORDER}"),
    );
    case.create_secret("key", &stack.exports["AWS_SECRET_ACCESS_KEY"]);
    let object = |method: &str, key: &str, body: Value| {
        stack.aws.s3(
            method,
            &case.id,
            key,
            if body.is_null() {
                Vec::new()
            } else {
                body.to_string().into_bytes()
            },
        )
    };
    object("PUT", "", Value::Null).ok();

    let theirs = json!({"ID": "their-lock", "Operation": "OperationTypeApply", "Who": "someone@laptop", "Created": jiff::Timestamp::now().to_string()});
    object("PUT", "app.tfstate.tflock", theirs.clone()).ok();
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "state_locked");
    assert_has(run.message(), "someone@laptop");
    assert_eq!(
        object("GET", "app.tfstate.tflock", Value::Null).json(),
        theirs
    );
    object("DELETE", "app.tfstate.tflock", Value::Null).ok();

    case.write("hold", "");
    let _kill = case
        .inject(json!({"function": "apply-runner", "fault": "kill", "when": "@DIR@/applied", "timeout": 45}));
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "runner_lost");
    assert_has(run.logs(), "Released the state lock");
    assert_eq!(object("GET", "app.tfstate.tflock", Value::Null).status, 404);

    case.remove("hold");
    let run = case.run("succeeded", &[]);
    let snapshot = case
        .plangate(&[
            "state",
            "pull",
            "@ID@",
            "--version",
            &format!("{}.main.apply.after", run.id),
        ])
        .exits(0)
        .json();
    assert_eq!(
        snapshot["resources"],
        object("GET", "app.tfstate", Value::Null).json()["resources"]
    );
    assert_eq!(case.state()["resources"], snapshot["resources"]);
}

/// Applies while the backend refuses `refused`, until the run has failed. Returns the name of the state that was kept.
fn lose_the_backend(case: &Case, refused: &[&[&str]]) -> String {
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let rule =
        |holding| json!({"service": "s3", "fault": "deny", "times": 1_000_000, "holding": holding});
    let _faults: Vec<Fault> = refused
        .iter()
        .map(|holding| case.inject(rule(holding)))
        .collect();
    case.remove("hold");
    let run = run.ends("failed");
    let versions = case.json(&["state", "versions", "@ID@"]).exits(0).json();
    let kept = column(&versions, "version")
        .into_iter()
        .find(|version| version.contains("errored"))
        .unwrap();
    assert_has(text(&run.view["error"]["hint"]), kept);
    kept.to_owned()
}

#[test]
fn a_state_that_was_kept_but_not_pushed_stops_plans_until_it_is_restored() {
    let case = Case::with(
        "unpushed",
        &(unattended() + "on_failure: [{rollback: @ID@}]"),
        RECORDER,
    );
    let kept = lose_the_backend(&case, &[&["PUT ", "state/@ID@/terraform.tfstate"]]);
    let refused = case.run("failed", &[]);
    assert_has(refused.message(), "has not been pushed");
    case.expect(
        "succeeded",
        &["state", "restore", "@ID@", "--version", &kept],
    );
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn an_encrypted_state_is_kept_even_if_the_unlock_fails_and_can_be_dismissed() {
    let stack = stack();
    let keys = format!(
        "source: {{path: ./tf}}\nlock_timeout: 2s\nbackend_config: {{bucket: @ID@, key: app.tfstate, use_lockfile: true, use_path_style: true}}\n\
         env: {{AWS_ACCESS_KEY_ID: {}, AWS_SECRET_ACCESS_KEY: '<+secrets.getValue(\"@ID@-key\")>'}}",
        stack.exports["AWS_ACCESS_KEY_ID"]
    );
    let configuration = format!(
        "terraform {{\n backend \"s3\" {{}}\n}}\n{}{RECORDER}",
        encryption("\"correct-horse-battery-staple\"", "")
    );
    let case = Case::with("read-only", &applying(&keys), &configuration);
    case.create_secret("key", &stack.exports["AWS_SECRET_ACCESS_KEY"]);
    stack.aws.s3("PUT", &case.id, "", Vec::new()).ok();
    let kept = lose_the_backend(&case, &[&["PUT /@ID@/"], &["DELETE /@ID@/"]]);
    let state = case
        .plangate(&["state", "pull", "@ID@", "--version", &kept])
        .exits(0)
        .json();
    assert!(state["encrypted_data"].is_string(), "{state}");

    stack
        .aws
        .s3("DELETE", &case.id, "app.tfstate.tflock", Vec::new())
        .ok();
    assert_has(case.run("failed", &[]).message(), "has not been pushed");
    case.json(&["state", "dismiss", "@ID@"]).exits(0);
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "v1\nv1\n");
}
