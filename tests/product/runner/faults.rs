//! The fault matrix. After each fault: a true status, no lock held, no apply twice, no state version lost, and the next run succeeds.

use serde_json::json;

use crate::{fixtures::faults::Subject, support::*};

#[test]
fn the_runner_is_killed_mid_plan() {
    let slow = "data \"local_command\" \"slow\" {\n command = \"sh\"\n arguments = [\"-c\", \"[ ${var.value} != v2 ] || { touch @DIR@/planning; sleep 600; }\"]\n}";
    let subject = Subject::new("mid-plan", &format!("{RECORDER}{slow}"));
    let _kill = subject.case.inject(
        json!({"function": "plan-runner", "fault": "kill", "when": "@DIR@/planning", "timeout": 900}),
    );
    assert_eq!(
        subject.case.run("failed", &["--var", "value=v2"]).code(),
        "runner_lost"
    );
    subject.is_sound("v1");
}
