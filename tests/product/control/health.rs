//! Each provisioner's health and each run's row, in the terminal.

use serde_json::json;

use crate::{fixtures::health::health, support::*};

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
