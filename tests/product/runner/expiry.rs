//! Provisioners with `expires_after`.

use crate::{fixtures::expiry::expiry_of, support::*};

#[test]
fn nothing_expires_once_its_pipeline_no_longer_says_so_and_a_starter_cannot_choose_the_time() {
    let pipeline = "
name: @ID@
variables: {branch: {}}
provisioners:
  @ID@-<+pipeline.variables.branch>: {source: {path: ./tf}, expires_after: 40s}
steps: [{apply: @ID@-<+pipeline.variables.branch>}, {approval: Go on}]
";
    let case = Case::with("expires-not", pipeline, RECORDER);
    let id = case.fill("@ID@-x");
    let run = case.run("awaiting_approval", &["--var", "branch=x"]);
    assert!(expiry_of(&id).is_string());
    case.write(
        "pipeline.yaml",
        &pipeline.replace(", expires_after: 40s", ""),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    run.approve().ends("succeeded");
    eventually("its expiry to end", || {
        expiry_of(&id).is_null().then_some(())
    });
    assert_eq!(case.outputs_of(&id)["value"], "v1");

    case.write(
        "pipeline.yaml",
        &pipeline.replace("40s", "<+pipeline.variables.branch>"),
    );
    assert_has(
        case.plangate(&["validate", "pipeline.yaml"])
            .exits(2)
            .stderr,
        "whoever starts a run could choose",
    );
}
