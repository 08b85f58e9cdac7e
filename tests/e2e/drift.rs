//! Drift checks and their remedies.

use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "resource \"local_file\" \"settings\" {\n filename = \"@DIR@/settings\"\n content = \"managed\"\n}";

fn watched(drift: &str) -> String {
    applying(&format!(
        "source: {{path: ./tf}}\napproval: {{}}\ndrift: {drift}"
    ))
    .replace("trusted", "@ID@")
}

fn listed(case: &Case) -> Value {
    items(&case.json(&["drift", "list"]).exits(0).json())
        .iter()
        .find(|line| line["id"] == case.id)
        .unwrap()["drift"]
        .clone()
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

    assert_eq!(
        column(&case.notices("Drift Changed", 2).into(), "status"),
        ["drifted", "clean"]
    );
    case.json(&["unregister", "@ID@"]).exits(0);
    let log = std::fs::read_to_string(stack().home.join("stack/emulator.log")).unwrap();
    assert!(
        log.lines()
            .any(|line| line.contains("\"DriftClean\":1") && line.contains(&case.id))
    );
}

#[test]
fn a_check_reads_the_live_revision_and_accepting_changes_only_the_state() {
    let case = Case::with("accept", &applying("source: {path: ./tf}"), FILE);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    assert_eq!(
        case.json(&["drift", "check", "@ID@"]).refusal(),
        "no_revision"
    );
    case.run("succeeded", &[]);
    case.write(
        "tf/main.tf",
        &FILE.replace("managed", "registered, and never applied"),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    assert_eq!(
        case.json(&["drift", "check", "@ID@"]).exits(0).json()["drift"],
        "clean"
    );

    case.write("settings", "changed by hand");
    assert_has(
        case.plangate(&["drift", "check", "@ID@"]).exits(4).stderr,
        "Changed outside",
    );
    case.expect("succeeded", &["drift", "accept", "@ID@"]);
    assert_eq!(
        (case.read("settings").as_str(), &case.state()["resources"]),
        ("changed by hand", &json!([]))
    );
    assert_eq!(
        case.json(&["drift", "check", "@ID@"]).exits(0).json()["drift"],
        "clean"
    );
}

#[test]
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

#[test]
fn a_check_after_a_run_with_a_target_looks_at_everything_and_idle_applies_add_no_revisions() {
    let configuration =
        format!("{FILE}\nresource \"terraform_data\" \"other\" {{ input = \"one\" }}");
    let pipeline = applying("source: {path: ./tf}").replace(
        "[{apply: @ID@}]",
        "[{apply: @ID@}, {apply: @ID@}, {apply: @ID@}]",
    );
    let case = Case::with("targeted", &pipeline, &configuration);
    let revisions = || items(&case.json(&["revisions", "@ID@"]).exits(0).json()).len();
    case.run("succeeded", &[]);
    assert_eq!(revisions(), 1);

    case.write("pipeline.yaml", &applying("source: {path: ./tf}"));
    case.write("tf/main.tf", &configuration.replace("one", "two"));
    case.run("succeeded", &["--target", "terraform_data.other"]);
    case.write("settings", "changed by hand");
    let check = case.found(case.json(&["drift", "check", "@ID@"]).exits(4).json());
    assert_has(check.show().to_string(), "local_file.settings");
    let history = check.history();
    let states: Vec<&Value> = items(&history)
        .iter()
        .map(|event| &event["stateEnteredEventDetails"]["name"])
        .collect();
    assert!(
        states.contains(&&json!("CheckDrift")) && !states.contains(&&json!("Rollback")),
        "{states:?}"
    );
}

fn states(run: &Run<'_>) -> Vec<String> {
    let history = run.history();
    let names = items(&history)
        .iter()
        .filter_map(|event| event["stateEnteredEventDetails"]["name"].as_str());
    names.map(str::to_owned).collect()
}

#[test]
fn a_clean_check_takes_the_short_way_and_a_scheduled_one_that_fails_says_so() {
    let configuration = format!("{FILE}\noutput \"read\" {{ value = file(\"@DIR@/needed\") }}");
    let case = Case::with("frugal", &applying("source: {path: ./tf}"), &configuration);
    case.write("needed", "");
    let run = case.run("succeeded", &[]);
    assert!(!states(&run).contains(&"Lock".to_owned()));
    let first = case.found(case.json(&["drift", "check", "@ID@"]).exits(0).json());
    eventually("the end of its execution", || {
        states(&first).into_iter().find(|name| name == "Succeeded")
    });
    let mut entered = states(&first);
    // It goes round again if it has had to wait for a slot.
    entered.sort();
    entered.dedup();
    assert_eq!(
        entered,
        ["CheckDrift", "Checked", "EndCheck", "Kind", "Succeeded"]
    );

    case.remove("needed");
    case.write(
        "pipeline.yaml",
        &applying("source: {path: ./tf}\ndrift: {schedule: rate(10s)}"),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let failed = eventually("an error", || {
        Some(listed(&case)).filter(|check| check["run"] != first.id)
    });
    case.json(&["unregister", "@ID@"]).exits(0);
    assert_eq!(failed["status"], "error");
}
