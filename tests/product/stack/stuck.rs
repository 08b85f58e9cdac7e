//! A task of plangate's own that keeps failing is shown with its cause, and never keeps a run from being cancelled.

use crate::fixtures::stuck::{cancelled_while_broken, recorder};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_run_that_cannot_be_finished_can_be_cancelled() {
    let case = recorder("no-finish");
    let run = cancelled_while_broken(&case, "finish", false);
    assert_eq!(run.view["status"], "succeeded");
}
