//! A task of plangate's own that keeps failing is shown with its cause, and never keeps a run from being cancelled.

use crate::{
    fixtures::stuck::{cancelled_while_broken, recorder},
    support::*,
};

#[test]
fn an_apply_that_cannot_be_recorded_says_why_and_can_be_cancelled() {
    let case = recorder("no-publish");
    let run = cancelled_while_broken(&case, "publish", true);
    assert_eq!(run.view["status"], "cancelled");
    let error = text(&run.view["steps"][1]["error"]["message"]);
    assert!(error.contains("not on record"), "{error}");

    // The state has what was made, so the next run only has to record it.
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "v1\n");
    assert_eq!(case.outputs()["value"], "v1");
}
