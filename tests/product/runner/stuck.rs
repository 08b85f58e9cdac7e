//! A task of plangate's own that keeps failing is shown with its cause, and never keeps a run from being cancelled.

use serde_json::Value;

use crate::{
    fixtures::stuck::{cancelled_while_broken, recorder},
    support::*,
};

#[test]
fn a_provisioner_runs_again_and_again_with_only_a_comment_edited() {
    let case = recorder("again");
    for edit in 1..=5 {
        case.write("tf/main.tf", &format!("# edit {edit}\n{RECORDER}"));
        let run = case.detach(&[]);
        eventually("the run to end", || {
            assert_eq!(case.stack().take_findings(&case.id), [""; 0]);
            (run.show()["status"] == "succeeded").then_some(())
        });
    }
    let revisions = case.json(&["revisions", "@ID@"]).exits(0).json();
    let mut numbers: Vec<&Value> = items(&revisions).iter().map(|one| &one["number"]).collect();
    numbers.sort_by_key(|number| number.as_u64());
    assert_eq!(numbers, [1, 4, 5]);
}

#[test]
fn a_run_that_cannot_free_its_locks_can_be_cancelled() {
    let case = recorder("no-unlock");
    let run = cancelled_while_broken(&case, "lock", true);
    assert_eq!(run.view["status"], "succeeded");
}
