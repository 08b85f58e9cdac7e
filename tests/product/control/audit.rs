//! The audit trail, as an auditor reads it.

use std::time::Duration;

use serde_json::Value;

use crate::support::*;

fn trail(case: &Case, filters: &[&str]) -> Value {
    let auditor = stack().exports_of("auditor");
    let listed = case.json_as(&auditor, &[&["audit"], filters].concat());
    listed.exits(0).json()
}

#[test]
fn each_apply_is_there_with_its_outcome_and_the_filters_narrow_the_trail() {
    let case = Case::with("audited", PIPELINE, RECORDER);
    let other = Case::with("other", &unattended(), RECORDER);
    let first = case.run("awaiting_approval", &[]);
    let approve = ["approve", &first.id, "--comment", "as agreed"];
    assert_eq!(
        case.json_as(&stack().exports_of("auditor"), &approve)
            .refusal(),
        "forbidden"
    );
    case.json_as(&stack().exports_of("on-call"), &approve)
        .exits(0);
    first.ends("succeeded");
    other.run("succeeded", &[]);

    stack().pass(Duration::from_secs(3600));
    case.remove("applied");
    std::fs::create_dir(case.path("applied")).unwrap();
    case.write("pipeline.yaml", &unattended());
    let second = case.run("failed", &["--var", "value=v2"]);

    let own = trail(&case, &["--provisioner", "@ID@"]);
    assert_eq!(
        column(&own, "action"),
        ["apply", "start", "apply", "approve", "refused", "start"]
    );
    let details = column(&own, "detail");
    assert_has(
        details[0],
        &format!(
            "failed part of the way in run {}; planned: 1 to replace",
            second.id
        ),
    );
    assert_eq!(details[1], case.fill("apply, in pipeline @ID@"));
    assert_has(
        details[2],
        &format!("succeeded in run {}; planned: 1 to create", first.id),
    );
    assert_has(
        details[2],
        "revision 1; approved by arn:aws:iam::000000000000:user/on-call",
    );
    assert_eq!(
        details[3],
        format!("{}/approval, plan {}: as agreed", case.id, first.digest())
    );

    assert_eq!(
        column(&trail(&case, &["--by", "Erin"]), "action"),
        ["approve"]
    );
    let applies =
        |period: &[&str]| items(&trail(&case, &[&["--action", "apply"], period].concat())).len();
    let between = text(&own[1]["at"]);
    assert_eq!(
        [
            applies(&[]),
            applies(&["--since", between]),
            applies(&["--until", between])
        ],
        [3, 1, 2]
    );
    let shortened = case.plangate(&["audit", "--limit", "1"]).exits(0);
    assert_has(shortened.stderr, "a higher --limit shows more");

    let misspelt = |filter: &str, value: &str| case.json(&["audit", filter, value]).refusal();
    assert_eq!(misspelt("--action", "aply"), "invalid_request");
    assert_eq!(misspelt("--provisioner", "@ID@-x"), "not_found");
}
