//! Changes to a state or an identifier that leave the infrastructure alone.

use serde_json::json;

use crate::support::*;

const TWO: &str = "
name: @ID@
provisioners:
  @ID@: {source: {path: ./tf}}
  @ID@-b: {source: {path: ./other}}
steps: [{apply: @ID@}, {apply: @ID@-b}]
";

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_move_that_is_cut_off_between_two_states_loses_nothing_and_is_ended_by_a_retry() {
    let case = Case::with("move", TWO, "resource \"terraform_data\" \"x\" {}");
    case.write("other/main.tf", "");
    case.run("succeeded", &[]);
    let id = case.state()["resources"][0]["instances"][0]["attributes"]["id"].clone();
    let fault = case.inject(json!({"service": "sts", "fault": "refuse", "error": "PackedPolicyTooLarge", "status": 400, "holding": ["%2F@ID@%2Fapply&"]}));
    let cut = case.expect(
        "failed",
        &[
            "state",
            "mv",
            "@ID@",
            "terraform_data.x",
            "terraform_data.y",
            "--into",
            "@ID@-b",
        ],
    );
    drop(fault);
    assert_eq!(
        [case.addresses("@ID@"), case.addresses("@ID@-b")],
        [json!(["terraform_data.x"]), json!(["terraform_data.y"])]
    );
    assert_has(
        case.run("failed", &[]).message(),
        "two states may hold the same objects",
    );

    case.expect("succeeded", &["retry", &cut.id]);
    assert_eq!(case.addresses("@ID@"), json!([]));
    assert_has(
        case.plangate(&["state", "pull", "@ID@-b"]).exits(0).stdout,
        text(&id),
    );
    case.write("tf/main.tf", "");
    case.write("other/main.tf", "resource \"terraform_data\" \"y\" {}");
    let run = case.run("succeeded", &[]);
    let changes = items(&run.view["plans"])
        .iter()
        .map(|plan| &plan["has_changes"]);
    assert_eq!(Vec::from_iter(changes), [false, false]);
}
