//! Holds and freezes.

use serde_json::json;

use crate::support::*;

#[test]
fn a_hold_refuses_new_runs_keeps_an_approved_one_waiting_and_lets_previews_go_on() {
    let case = Case::with("hold", PIPELINE, RECORDER);
    let waiting = case.run("awaiting_approval", &[]);
    case.json(&["hold", "@ID@", "--comment", "an incident"])
        .exits(0);
    let approved = case.plangate(&["approve", &waiting.id]).exits(0);
    assert_has(approved.stdout + &approved.stderr, "an incident");
    for command in [
        &["run", "@ID@"][..],
        &["destroy", "@ID@"],
        &["state", "rm", "@ID@", "a.b"],
        &["forget", "@ID@"],
    ] {
        assert_eq!(case.json(command).refusal(), "held", "{command:?}");
    }
    case.run("succeeded", &["--preview"]);
    assert_eq!(case.read("applied"), "");
    case.json(&["release", "@ID@"]).exits(0);
    waiting.ends("succeeded");
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn a_hold_is_not_replaced_or_released_unseen() {
    let case = Case::with("unseen", &trusted(&unattended()), RECORDER);
    case.run("succeeded", &[]);
    case.json(&["hold", "@ID@", "--comment", "an incident"])
        .exits(0);
    let second = case.json_as(
        &stack().exports_of("alice"),
        &["hold", "@ID@", "--comment", "a demo"],
    );
    assert_has(&second.stdout, "an incident");
    assert_eq!(second.refusal(), "conflict");
    assert_has(
        case.plangate(&["release", "@ID@"]).exits(0).stdout,
        "an incident",
    );
}

#[test]
fn a_freeze_holds_for_all_but_those_who_may_override_it() {
    let case = Case::with("freeze", &trusted(&unattended()), RECORDER);
    let freeze = json!({"provisioners": [case.id], "from": "* * * * *", "for": "1h", "override": ["platform"]});
    stack().amend(json!({"freezes": {&case.id: freeze}}));
    assert_eq!(case.json(&["run", "pipeline.yaml"]).refusal(), "frozen");
    case.json_as(&stack().exports_of("alice"), &["run", "@ID@"])
        .exits(0);
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn an_approval_says_that_a_freeze_has_begun_while_it_waited() {
    let case = Case::with("freezing", PIPELINE, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    let freeze = json!({"provisioners": [case.id], "from": "* * * * *", "for": "1h"});
    stack().amend(json!({"freezes": {&case.id: freeze}}));
    let shown = case.plangate(&["show", &run.id]).stdout;
    assert_has(shown, "Its apply fails while that lasts.");
    assert_eq!(run.approve().ends("failed").code(), "frozen");
}
