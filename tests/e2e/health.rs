//! Each provisioner's health and each run's row, in the terminal.

use serde_json::{Value, json};

use crate::support::*;

/// `broken` fails the plan. `half` fails the apply of `second`, after `first` and before `third`.
pub const FRAGILE: &str = r#"
variable "value" {
  validation {
    condition     = var.value != "broken"
    error_message = "That value is broken."
  }
}
resource "local_file" "first" {
  filename = "@DIR@/first"
  content  = var.value
}
resource "terraform_data" "second" {
  triggers_replace = local_file.first.content
  provisioner "local-exec" { command = "test ${var.value} != half" }
}
resource "terraform_data" "third" { input = terraform_data.second.id }
"#;

/// The health that `status` gives, which must have `status`, name `run` and exit as it says.
#[track_caller]
fn health(case: &Case, status: &str, run: &Run<'_>) -> Value {
    let is_unwell = !["well", "held", "waiting"].contains(&status);
    let all = case
        .json(&["status", "--pipeline", "@ID@"])
        .exits(is_unwell.into())
        .json();
    let health = all["provisioners"][0]["health"].clone();
    assert_eq!([&health["status"], &health["run"]], [status, &run.id]);
    let query = case.fill(&format!("/provisioners?health={status}&search=@ID@"));
    let (_, found) = stack().api("GET", &query, &[], Value::Null);
    assert_eq!(column(&found["items"], "id"), [&case.id]);
    health
}

#[test]
fn health_follows_failures_a_partial_apply_a_rollback_drift_and_its_mending() {
    let case = Case::with("health", &unattended(), FRAGILE);
    let [first, second] = [(); 2].map(|()| case.run("failed", &["--var", "value=broken"]));
    let failing = health(&case, "failing", &second);
    assert!(
        text(&failing["since"]) < text(&second.view["created_at"]),
        "{failing}"
    );
    let good = case.run("succeeded", &[]);
    case.run("failed", &["--preview", "--var", "value=broken"]);
    health(&case, "well", &good);
    assert_eq!(good.view["plans"][0]["outcome"], "applied");

    let half = case.run("failed", &["--var", "value=half"]);
    health(&case, "half_applied", &half);
    let plan = &half.show()["plans"][0];
    assert_eq!(plan["outcome"], "partly_applied");
    assert_eq!(
        column(&plan["summary"]["resources"], "fate"),
        ["applied", "destroyed_not_recreated", "not_begun"]
    );
    assert_has(
        case.plangate(&["show", &half.id[..12]]).stdout,
        "terraform_data.third (NOT BEGUN)",
    );

    let rollback = case.json(&["rollback", "@ID@", "--detach"]).exits(0).json();
    let rollback = case.found(rollback).approve_all();
    health(&case, "rolled_back", &rollback);
    assert_has(
        case.plangate(&["show", &rollback.id]).stdout,
        &case.fill("Live now in @ID@: revision 3"),
    );
    case.json(&["release", "@ID@"]).exits(0);
    health(&case, "well", &rollback);

    case.write("first", "changed by hand");
    let check = case.found(case.json(&["drift", "check", "@ID@"]).exits(4).json());
    health(&case, "drifted", &check);
    let shown = case
        .plangate(&["status", "--pipeline", "@ID@"])
        .exits(1)
        .stdout;
    for part in [
        "drifted",
        &check.id[..12],
        "1 changed outside",
        "Unwell: 1 of 1",
    ] {
        assert_has(&shown, part);
    }
    let mending = case.run("succeeded", &[]);
    health(&case, "well", &mending);
    assert_has(
        case.plangate(&["drift", "list"])
            .stdout
            .lines()
            .find(|line| line.starts_with(&case.id))
            .unwrap(),
        "clean",
    );

    let runs = |options: &[&str]| {
        case.json(&[&["runs", "--provisioner", "@ID@"], options].concat())
            .exits(0)
            .json()
    };
    let all = eventually("the list of its runs", || {
        Some(runs(&[])).filter(|all| items(all).len() == 8)
    });
    assert_eq!(
        column(&all, "kind"),
        [
            "apply",
            "drift_check",
            "rollback",
            "apply",
            "preview",
            "apply",
            "apply",
            "apply"
        ]
    );
    assert_eq!(
        column(
            &runs(&["--kind", "apply", "--status", "failed", "--limit", "2"]),
            "id"
        ),
        [&half.id, &second.id]
    );
    assert_eq!(
        column(
            &runs(&["--before", &second.id[..12], "--by", "ADMIN"]),
            "id"
        ),
        [&first.id]
    );
    assert_eq!(runs(&["--by", "nobody"]), json!([]));
    let shown = case
        .plangate(&["runs", "--pipeline", "@ID@", "--kind", "drift_check"])
        .stdout;
    assert_has(&shown, &case.fill("drift check of @ID@"));
    assert_has(&shown, "drift found");
}

#[test]
fn a_later_steps_failure_is_the_provisioners_and_its_rollback_says_what_is_live() {
    let steps = "steps: [{apply: @ID@}, {script: 'test ! -e @DIR@/broken'}]\n";
    let case = Case::with(
        "later",
        &format!("{PIPELINE}{steps}on_failure: [{{rollback: @ID@}}]"),
        FRAGILE,
    );
    case.run("succeeded", &[]);
    case.write("broken", "");
    let undone = case.run("rolled_back", &["--var", "value=v2"]);
    assert!(health(&case, "rolled_back", &undone)["reason"].is_string());
    let live = &undone.show()["live"][0];
    assert_eq!(
        [&live["revision"], &live["run"]],
        [&json!(3), &json!(undone.id)]
    );
    case.write("pipeline.yaml", &format!("{PIPELINE}{steps}"));
    health(
        &case,
        "failing",
        &case.run("failed", &["--var", "value=v2"]),
    );
}

#[test]
fn a_wait_and_a_hold_are_not_unwell_and_a_queued_run_names_the_holder() {
    let case = Case::with("waits", PIPELINE, RECORDER);
    let waiting = case.run("awaiting_approval", &[]);
    health(&case, "waiting", &waiting);
    let asked = &case.json(&["status", "--pipeline", "@ID@"]).json()["waiting_for_you"][0];
    assert_eq!(
        [&asked["stage"], &asked["provisioners"][0]],
        [&json!(case.id); 2]
    );
    assert!(text(&asked["since"]) > text(&waiting.view["created_at"]));
    let queued = case.detach(&[]);
    assert_has(
        case.plangate(&["show", &queued.id]).stdout,
        &format!("which run {} holds", &waiting.id[..12]),
    );
    case.json(&["cancel", &queued.id]).exits(0);
    case.json(&["reject", &waiting.id]);
    assert_eq!(
        waiting.ends("rejected").view["plans"][0]["outcome"],
        "not_applied"
    );
    case.json(&["hold", "@ID@", "--comment", "an audit"])
        .exits(0);
    assert_has(
        case.plangate(&["status", "--pipeline", "@ID@"])
            .exits(0)
            .stdout,
        "an audit",
    );
}

/// Copies the one provisioner's item under each of `names`.
fn copy_item(case: &Case, item: &Value, names: &[String]) {
    for batch in names.chunks(25) {
        let puts = batch.iter().map(|name| {
            let copy: Value =
                serde_json::from_str(&item.to_string().replace(&case.id, name)).unwrap();
            json!({"PutRequest": {"Item": copy}})
        });
        let items = json!({"RequestItems": {&case.stack().table: Value::from_iter(puts)}});
        case.stack()
            .aws
            .call("DynamoDB_20120810.BatchWriteItem", items);
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_page_of_five_thousand_opens_without_reading_them_all_and_an_upgrade_reads_the_earlier_runs()
{
    let case = Case::with("zfleet", &unattended(), FRAGILE).on_own_stack(&[]);
    let (aws, table) = (&case.stack().aws, &case.stack().table);
    let key = |partition: &str, sort: &str| json!({"TableName": table, "Key": {"pk": {"S": partition}, "sk": {"S": sort}}});
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let untouched =
        aws.call("DynamoDB_20120810.GetItem", key("provisioner", &case.id))["Item"].clone();
    let failed = case.run("failed", &["--var", "value=broken"]);
    eventually("the outbox to empty", || {
        case.stack().outbox().is_empty().then_some(())
    });

    // As an earlier release would have left it: no health, no list of its runs, and a tick that has not asked for them.
    copy_item(&case, &untouched, std::slice::from_ref(&case.id));
    aws.call(
        "DynamoDB_20120810.DeleteItem",
        key(&case.fill("runs#@ID@"), &failed.id),
    );
    // The newest run is one whose spec is gone. It must not keep the others unread.
    let newest = aws.call("DynamoDB_20120810.GetItem", key("run", &failed.id))["Item"].to_string();
    let newest: Value = serde_json::from_str(&newest.replace(&failed.id, &"7".repeat(26))).unwrap();
    aws.call(
        "DynamoDB_20120810.PutItem",
        json!({"TableName": table, "Item": newest}),
    );
    case.json(&["status"]).exits(0);
    aws.call("DynamoDB_20120810.DeleteItem", key("tick", "last"));
    eventually("the earlier run to be read", || {
        (case.json(&["status"]).json()["unwell"] == 1).then_some(())
    });
    assert_eq!(
        column(&case.json(&["runs", "--provisioner", "@ID@"]).json(), "id"),
        [&failed.id]
    );

    copy_item(
        &case,
        &untouched,
        &Vec::from_iter((0..5000).map(|number| format!("root-{number:04}"))),
    );
    // Whatever came to read this one would fail.
    let mut unreadable = untouched.clone();
    unreadable["body"] = json!({"S": "{}"});
    copy_item(&case, &unreadable, &["root-0100".to_owned()]);
    case.json(&["status"]).refusal();
    let (url, _server) = case.ui();
    let browser = Browser::open(&url);
    let shown = browser.sees("Next page");
    assert_has(&shown, "1 failing");
    assert_has(&shown, &case.id);

    copy_item(&case, &untouched, &["root-0100".to_owned()]);
    browser.click("Next page");
    browser.sees("root-0049");
    browser.fill("[name=search]", "4999");
    browser.sees("root-4999");
    assert_eq!(
        items(&case.json(&["status"]).exits(1).json()["provisioners"]).len(),
        5001
    );
}
