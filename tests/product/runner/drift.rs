//! Drift checks and their remedies.

use serde_json::{Value, json};

use crate::{
    fixtures::drift::{FILE, listed},
    support::*,
};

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
