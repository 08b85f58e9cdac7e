use serde_json::{Value, json};

use crate::{fixtures::encryption::encryption, fixtures::state::lose_the_backend, support::*};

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

#[test]
#[ignore = "slow: .ci/release runs it"]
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
