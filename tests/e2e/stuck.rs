//! A task of plangate's own that keeps failing is shown with its cause, and never keeps a run from being cancelled.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_provisioner_runs_again_and_again_with_only_a_comment_edited() {
    let case = recorder("again");
    for edit in 1..=5 {
        case.write("tf/main.tf", &format!("# edit {edit}\n{RECORDER}"));
        let run = case.detach(&[]);
        eventually("the run to end", || {
            assert_eq!(case.stack().take_findings(), "");
            (run.show()["status"] == "succeeded").then_some(())
        });
    }
    let revisions = case.json(&["revisions", "@ID@"]).exits(0).json();
    let mut numbers: Vec<&Value> = items(&revisions).iter().map(|one| &one["number"]).collect();
    numbers.sort_by_key(|number| number.as_u64());
    assert_eq!(numbers, [1, 4, 5]);
}

/// Lets a first apply finish while every call of `function` fails, and cancels the run once that shows.
fn cancelled_while_broken<'a>(case: &'a Case, function: &str, is_locked: bool) -> Run<'a> {
    let _short_retries = case.inject(json!({"service": "states", "fault": "hasten"}));
    case.write("hold", "");
    let run = case.detach(&[]);
    case.await_file("applied", "v1");
    let rule = json!({"function": function, "fault": "fail", "always": true, "holding": [run.id]});
    let _broken = case.inject(rule);
    case.remove("hold");

    let cause = format!("the {function} task failed");
    eventually("`show` to give the cause", || {
        let shown = case.plangate(&["show", &run.id]).exits(0).stdout;
        (shown.contains(&format!("is stuck: {cause}"))).then_some(())
    });
    if is_locked {
        let status = case.json(&["status", "--pipeline", "@ID@"]).exits(1).json();
        let health = &status["provisioners"][0]["health"];
        assert_eq!(health["status"], "stuck");
        assert!(text(&health["reason"]).starts_with(&cause), "{health}");
        let doctor = case.plangate(&["doctor"]).exits(1).stdout;
        assert!(doctor.contains("stuck, such as"), "{doctor}");
    }

    case.json(&["cancel", &run.id]).exits(0);
    let view = eventually("the run to end", || {
        Some(run.show()).filter(|view| !view["ended_at"].is_null())
    });
    assert_eq!(case.locks(), [Value::Null; 0]);
    case.found(view)
}

fn recorder(name: &str) -> Case {
    Case::with(name, &unattended(), RECORDER)
}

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

#[test]
fn a_run_that_cannot_free_its_locks_can_be_cancelled() {
    let case = recorder("no-unlock");
    let run = cancelled_while_broken(&case, "lock", true);
    assert_eq!(run.view["status"], "succeeded");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_run_that_cannot_be_finished_can_be_cancelled() {
    let case = recorder("no-finish");
    let run = cancelled_while_broken(&case, "finish", false);
    assert_eq!(run.view["status"], "succeeded");
}
