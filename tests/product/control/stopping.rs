//! Cancel, timeouts, and the options for an urgent fix.

use serde_json::json;

use crate::{fixtures::outages::LEASE, support::*};

#[test]
fn an_admin_can_break_the_lock_of_a_dead_runner_without_waiting_for_its_deadline() {
    let case = Case::with("break", &unattended(), RECORDER);
    case.write("hold", "");
    let kill = case.inject(
        json!({"function": "apply-runner", "fault": "kill", "when": "@DIR@/applied", "timeout": 900}),
    );
    let run = case.detach(&[]);
    kill.await_hit();
    stack().pass(LEASE);
    eventually("the lease to lapse", || {
        run.show()["steps"][1]["note"]
            .as_str()
            .map(|note| assert_has(note, "stopped renewing its lease"))
    });
    assert_eq!(
        case.locks()[0]["holder"]["run"],
        run.id,
        "the runner might still be alive"
    );

    assert_eq!(
        case.json_as(&stack().exports_of("bob"), &["unlock", "@ID@"])
            .exits(1)
            .refusal(),
        "forbidden"
    );
    case.json(&["unlock", "@ID@", "--comment", "it ran out of memory"])
        .exits(0);
    let run = run.ends("cancelled");
    assert_eq!(run.code(), "lock_broken");
    assert_has(run.message(), "user/admin: it ran out of memory");
    assert_eq!(
        column(&run.view["unrecorded"], "address"),
        ["terraform_data.recorder"]
    );
    assert!(case.locks().is_empty());
}
