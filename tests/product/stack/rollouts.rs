//! A rollout with real engines, and the emulator's alarms.

use serde_json::json;

use crate::{fixtures::rollouts::*, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_alarm_stops_a_change_to_24_provisioners_and_undoes_it() {
    let case = Case::with("rollout", "", RECORDER);
    an_alarm_in_the_second_batch_undoes_two(&case, 24, 2, [1, 5], "20s");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_alarm_that_the_plan_role_may_not_read_does_not_pass() {
    let case = Case::with("unread", "", RECORDER);
    let [plan, apply] = ["plan", "apply"].map(|kind| {
        case.stack()
            .role_that_may(&format!("{}-{kind}", case.id), json!("sqs:ListQueues"))
    });
    let pipeline = format!(
        "
name: @ID@
team: trusted
provisioners:
  @ID@: {{source: {{path: ./tf}}, roles: {{plan: '{plan}', apply: '{apply}'}}}}
rollout: [{{environments: ['*'], approval: none, then: [{{watch: {{alarms: ['@ID@-*'], for: 5s}}}}]}}]"
    );
    case.write("pipeline.yaml", &pipeline);
    set_alarm(&case, "OK");
    let run = case.run("rolled_back", &[]);
    assert_eq!(run.code(), "watch_failed");
    assert_has(run.message(), "cannot be read");
}
