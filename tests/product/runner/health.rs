//! Each provisioner's health and each run's row, in the terminal.

use serde_json::json;

use crate::{
    fixtures::health::{FRAGILE, health},
    support::*,
};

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
        "an apply would change local_file.first",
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
