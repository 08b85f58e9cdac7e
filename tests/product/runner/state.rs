use serde_json::json;

use crate::{fixtures::state::lose_the_backend, support::*};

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
