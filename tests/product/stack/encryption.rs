//! OpenTofu's state encryption, on a state that plangate manages.

use serde_json::json;

use crate::{
    fixtures::encryption::{PASSPHRASE, encryption, objects, stored_state},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_encrypted_state_is_operated_on_and_stays_encrypted() {
    let objects_of_two =
        "resource \"random_pet\" \"name\" { length = 6 }\nresource \"terraform_data\" \"x\" {}";
    let configuration = encryption(&format!("\"{PASSPHRASE}\""), "") + objects_of_two;
    let case = Case::with("cut", &applying("source: {path: ./tf}"), &configuration);
    let logs = case.run("succeeded", &[]).logs();
    let created = logs
        .lines()
        .find(|line| line.contains("random_pet.name: Creation complete"));
    let name = created
        .unwrap()
        .split_once("[id=")
        .unwrap()
        .1
        .trim_end_matches(']');

    case.expect(
        "succeeded",
        &[
            "state",
            "mv",
            "@ID@",
            "terraform_data.x",
            "terraform_data.y",
        ],
    );
    assert_eq!(
        case.addresses("@ID@"),
        json!(["random_pet.name", "terraform_data.y"])
    );
    assert!(stored_state(&case)["encrypted_data"].is_string());
    let of_runs = case.runs_of("@ID@").into_iter().flat_map(|run| {
        ["plans", "runs", "outputs"].map(|folder| format!("{folder}/{}/", text(&run["id"])))
    });
    let own = ["state", "snapshots", "revisions"].map(|folder| format!("{folder}/{}/", case.id));
    for (key, content) in of_runs.chain(own).flat_map(|prefix| objects(&prefix)) {
        assert!(
            key.contains("/log") || !content.contains(name),
            "{key} holds part of the state in the clear"
        );
    }
}
