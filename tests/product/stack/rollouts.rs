//! A rollout with real engines, and the emulator's alarms.

use crate::{fixtures::rollouts::an_alarm_in_the_second_batch_undoes_two, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_alarm_stops_a_change_to_24_provisioners_and_undoes_it() {
    let case = Case::with("rollout", "", RECORDER);
    an_alarm_in_the_second_batch_undoes_two(&case, 24, 2, [1, 5], "20s");
}
