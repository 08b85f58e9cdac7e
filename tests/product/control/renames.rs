//! A rename that fails part of the way.

use std::time::Duration;

use crate::{fixtures::outages::refusal, support::*};

#[test]
fn a_rename_that_fails_leaves_one_live_state_and_can_be_run_again() {
    let case = Case::with("halfway", &unattended(), RECORDER);
    case.run("succeeded", &[]);
    let state = case.state();
    let fault = case.inject(refusal("dynamodb", &["PutItem", "revision#@ID@-new"]));
    let rename = case.found(
        case.json(&["rename", "@ID@", "@ID@-new", "--detach"])
            .exits(0)
            .json(),
    );
    fault.await_hit();
    case.json(&["cancel", &rename.id]);
    stack().pass(Duration::from_secs(300));
    assert!(rename.show()["ended_at"].is_string());
    drop(fault);
    assert_eq!(case.state(), state);

    let under_new_name = unattended().replace("@ID@", "@ID@-new");
    case.write("new.yaml", &under_new_name);
    let second = case.json(&["run", "new.yaml"]).exits(1);
    assert_has(second.stdout, "rename");
    assert_eq!(case.read("applied"), "v1\n");

    case.json(&["unregister", "@ID@-new"]);
    case.expect("succeeded", &["rename", "@ID@", "@ID@-new"]);
    assert_eq!(
        case.json(&["state", "pull", "@ID@-new"]).exits(0).json(),
        state
    );
}
