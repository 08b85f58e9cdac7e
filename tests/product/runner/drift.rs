//! Drift checks and their remedies.

use serde_json::{Value, json};

use crate::{
    fixtures::drift::{FILE, classes, listed},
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
    assert_eq!(classes(&listed(&case)), ["accepted local_file.settings"]);
}

const READER: &str = r#"
data "local_file" "image" { filename = "@DIR@/image" }
resource "terraform_data" "server" { triggers_replace = data.local_file.image.content }
"#;

#[test]
fn what_comes_back_after_every_apply_is_clean_and_a_changed_data_source_has_drifted() {
    let noise = r#"
        resource "terraform_data" "applied" { input = timestamp() }
        resource "terraform_data" "planned" { input = plantimestamp() }
        resource "local_file" "scratch" {
          filename = "made-in-the-job"
          content  = "a"
        }
    "#;
    let case = Case::with(
        "classes",
        &applying("source: {path: ./tf}"),
        &format!("{READER}{noise}"),
    );
    case.write("image", "one");
    case.run("succeeded", &[]);
    assert_has(
        case.plangate(&["drift", "check", "@ID@"]).exits(0).stderr,
        "terraform_data.applied (input, output): a perpetual diff",
    );
    let perpetual = [
        "perpetual local_file.scratch",
        "perpetual terraform_data.planned",
        "perpetual terraform_data.applied",
    ];
    assert_eq!(classes(&listed(&case)), perpetual);

    case.write("image", "two");
    case.json(&["drift", "check", "@ID@"]).exits(4);
    assert_eq!(
        classes(&listed(&case)),
        [&["drifted terraform_data.server"], &perpetual[..]].concat()
    );
}

#[test]
fn a_remedy_that_nobody_started_replaces_nothing_unasked_for_a_changed_data_source() {
    let keys = "source: {path: ./tf}\ndrift: {schedule: '0 0 1 1 *', remedy: revert}";
    let case = Case::with("remedied", &applying(keys), READER);
    case.write("image", "one");
    case.run("succeeded", &[]);
    case.write("image", "two");
    case.json(&["drift", "check", "@ID@"]).exits(4);
    let remedy = case
        .await_run("@ID@", |run| run["kind"] == "drift_remedy")
        .reaches("awaiting_approval");
    assert_has(
        text(&remedy.view["plans"][0]["hazards"][0]),
        "terraform_data.server would be destroyed",
    );
}

#[test]
fn a_check_block_or_a_condition_that_fails_makes_it_failing_and_people_hear_of_it() {
    let configuration = r#"
        data "local_file" "site" {
          filename = "@DIR@/site"
          lifecycle {
            postcondition {
              condition     = self.content != "gone"
              error_message = "The site is gone"
            }
          }
        }
        check "site" {
          assert {
            condition     = data.local_file.site.content != "down"
            error_message = "The site is down"
          }
        }
    "#;
    let case = Case::with(
        "failing",
        &applying("source: {path: ./tf}").replace("trusted", "@ID@"),
        configuration,
    );
    case.open_channels();
    case.write("site", "up");
    case.run("succeeded", &[]);
    for (site, reason) in [
        ("down", "check.site fails: The site is down"),
        (
            "gone",
            "data \"local_file\" \"site\" fails: The site is gone",
        ),
    ] {
        case.write("site", site);
        assert_eq!(
            case.json(&["drift", "check", "@ID@"]).exits(1).json()["drift"],
            "failing"
        );
        let health = &case.json(&["status", "--pipeline", "@ID@"]).exits(1).json()["provisioners"]
            [0]["health"];
        assert_eq!([&health["status"], &health["reason"]], ["failing", reason]);
    }
    let notices = Value::from(case.notices("Drift Changed", 2));
    assert!(
        column(&notices, "text").contains(&"check.site fails: The site is down"),
        "{notices}"
    );
}

#[test]
fn a_review_marks_what_only_undoes_drift_and_only_what_a_revert_finds_back_at_once_is_perpetual() {
    let spoiler = r#"provisioner "local-exec" { command = "if [ -e @DIR@/spoil ]; then rm @DIR@/settings; fi" }"#;
    let configuration = FILE.replace("\n}", &format!("\n{spoiler}\n}}"));
    let case = Case::with("back", &applying("source: {path: ./tf}"), &configuration);
    case.run("succeeded", &[]);
    case.write("settings", "changed by hand");
    let review = case.plangate(&["preview", "pipeline.yaml"]).exits(0).stderr;
    assert_has(review, "create  local_file.settings (only undoes drift)");

    case.expect("succeeded", &["drift", "revert", "@ID@"]);
    case.write("settings", "changed by hand");
    case.json(&["drift", "check", "@ID@"]).exits(4);

    case.write("spoil", "");
    case.expect("succeeded", &["drift", "revert", "@ID@"]);
    case.json(&["drift", "check", "@ID@"]).exits(0);
    assert_eq!(classes(&listed(&case)), ["perpetual local_file.settings"]);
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
