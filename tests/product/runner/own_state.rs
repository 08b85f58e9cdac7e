//! A provisioner plans against its own state, and no plan builds a second time what another state holds.

use crate::{
    fixtures::own_state::{TF, pipeline},
    support::*,
};

#[test]
fn a_new_name_for_a_root_waits_for_rename_and_an_unrelated_root_does_not() {
    let case = Case::with("successor", &pipeline(&[("old", TF)]), RECORDER);
    case.run("succeeded", &[]);

    case.write(
        "other/main.tf",
        "resource \"terraform_data\" \"unrelated\" {}",
    );
    case.write(
        "pipeline.yaml",
        &pipeline(&[("other", "source: {path: ./other}"), ("new", TF)]),
    );
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "invalid_state");
    let hint = text(&run.view["error"]["hint"]);
    assert_has(hint, &case.fill("`plangate rename @ID@-old @ID@-new`"));
    assert_has(hint, &case.fill("`plangate forget @ID@-old`"));
    assert!(
        run.steps().contains(&"apply:succeeded".to_owned()),
        "{:?}",
        run.steps()
    );

    case.expect("succeeded", &["rename", "@ID@-old", "@ID@-new"]);
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "v1\n");
}
