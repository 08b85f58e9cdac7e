//! Rights, grants and the audit trail.

use serde_json::json;

use crate::{fixtures::access::SECRET_OUTPUT, support::*};

#[test]
fn a_state_that_someone_else_uploaded_cannot_be_taken_by_its_digest() {
    let [theirs, mine] =
        ["uploaded", "taker"].map(|name| Case::with(name, PIPELINE, SECRET_OUTPUT));
    [&theirs, &mine]
        .iter()
        .for_each(|case| _ = case.json(&["register", "pipeline.yaml"]).exits(0));
    theirs.write(
        "old.tfstate",
        r#"{"version": 4, "serial": 7, "lineage": "@ID@"}"#,
    );
    let request = json!({"upload": theirs.expect("awaiting_approval", &["state", "push", "@ID@", "old.tfstate"]).view["intent"]["upload"]});
    let bob = Aws::new(
        &stack().exports["PLANGATE_URL"],
        Keys::of(&stack().exports_of("bob")),
    );
    let (status, reply) = bob.api(
        "POST",
        &mine.fill("/provisioners/@ID@/state/push"),
        &[],
        request,
    );
    assert_eq!(status, 400);
    assert_has(text(&reply["error"]["message"]), "has not been uploaded");
}
