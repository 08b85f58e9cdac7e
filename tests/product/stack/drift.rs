//! Drift checks and their remedies.

use serde_json::{Value, json};

use crate::{
    fixtures::drift::{FILE, listed},
    support::*,
};

fn watched(drift: &str) -> String {
    applying(&format!(
        "source: {{path: ./tf}}\napproval: {{}}\ndrift: {drift}"
    ))
    .replace("trusted", "@ID@")
}

#[test]
fn the_schedule_finds_a_file_changed_by_hand_notifies_once_and_has_it_put_back_after_approval() {
    let case = Case::with(
        "drift",
        &watched("{schedule: rate(10s), remedy: revert}"),
        FILE,
    );
    case.open_channels();
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    eventually("a clean check", || {
        (listed(&case)["status"] == "clean").then_some(())
    });

    case.write("settings", "changed by hand");
    let notice = case.notices("Drift Changed", 1).remove(0);
    assert_eq!(
        (&notice["status"], &notice["drifted"]["addresses"]),
        (&json!("drifted"), &json!(["local_file.settings"]))
    );
    assert_eq!(notice["changes"]["create"], 1);

    // The remedy holds the lock while it waits, and checks go on beside it.
    let remedy = case
        .await_run("@ID@", |run| run["intent"]["command"] == "remedy_drift")
        .reaches("awaiting_approval");
    eventually("another check", || {
        (listed(&case)["run"] != notice["run"]).then_some(())
    });
    assert_eq!(case.read("settings"), "changed by hand");
    remedy.approve().ends("succeeded");
    assert_eq!(case.read("settings"), "managed");

    let notices = case.notices("Drift Changed", 2).into();
    assert_eq!(
        column(&notices, "status"),
        ["drifted", "clean"],
        "{notices}"
    );
    case.json(&["unregister", "@ID@"]).exits(0);
    let log = std::fs::read_to_string(stack().folder.join("emulator.log")).unwrap();
    assert!(
        log.lines()
            .any(|line| line.contains("\"DriftClean\":1") && line.contains(&case.id))
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_check_during_an_apply_neither_waits_nor_reports_and_one_that_cannot_plan_is_an_error() {
    let configuration = format!("{RECORDER}output \"read\" {{ value = file(\"@DIR@/needed\") }}");
    let case = Case::with("flight", &unattended(), &configuration);
    case.write("needed", "");
    case.run("succeeded", &[]);
    case.write("hold", "");
    let run = case.detach(&["--var", "value=v2"]);
    case.await_file("applied", "v2");
    assert_eq!(
        case.json(&["drift", "check", "@ID@"]).exits(1).json()["drift"],
        "inconclusive"
    );
    assert_eq!(listed(&case), Value::Null);
    case.remove("hold");
    run.ends("succeeded");

    case.remove("needed");
    case.json(&["drift", "check", "@ID@"]).exits(1);
    assert_eq!(
        [&listed(&case)["status"], &listed(&case)["error"]["code"]],
        ["error", "plan_failed"]
    );
}
