//! `retry_after` and `on_error`.

use crate::support::*;

#[test]
fn a_script_is_tried_again_after_its_pause_and_a_cancel_cuts_a_pause_short() {
    let pipeline = "name: @ID@
steps:
  - {id: flaky, retry_after: [1s, 1s], script: 'echo >> @DIR@/tries; n=$(wc -l < @DIR@/tries); echo n=$n > $PLANGATE_OUTPUT; test $n = 2'}
  - {id: ignored, on_error: continue, script: exit 1}
  - {id: patient, retry_after: [1h], script: 'echo <+steps.flaky.outputs.n> >> @DIR@/seen; exit 1'}
";
    let case = Case::with("pauses", pipeline, "");
    let run = case.detach(&[]);
    eventually("the pause", || {
        run.show()["steps"][2]["note"]
            .as_str()?
            .contains("after 1h")
            .then_some(())
    });
    case.json(&["cancel", &run.id]).exits(0);
    let run = run.ends("cancelled");
    assert_eq!(
        run.steps(),
        ["flaky:succeeded", "ignored:failed", "patient:cancelled"]
    );
    assert_eq!(run.view["steps"][0]["note"], "on try 2");
    assert_eq!(case.read("seen"), "2\n");
}
