//! What work on one provisioner costs when its pipeline has many.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

fn table_calls_of_a_preview(provisioners: usize) -> usize {
    let rest = (1..provisioners).map(|number| format!("  @ID@-{number}: {{extends: @ID@-0}}\n"));
    let pipeline = format!(
        "name: @ID@\nprovisioners:\n  @ID@-0: {{source: {{path: ./tf}}}}\n{}",
        String::from_iter(rest)
    );
    let case = Case::with("fleet", &pipeline, RECORDER);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    stack().pass(Duration::from_secs(180));
    let calls =
        case.inject(json!({"service": "dynamodb", "fault": "count", "holding": ["provisioner"]}));
    case.expect(
        "succeeded",
        &["run", "@ID@", "--preview", "--stage", "@ID@-0"],
    );
    std::fs::read_to_string(calls.hits())
        .unwrap()
        .lines()
        .count()
}

#[test]
fn a_preview_of_one_provisioner_does_not_read_the_others_one_by_one() {
    let (of_few, of_many) = (table_calls_of_a_preview(20), table_calls_of_a_preview(300));
    assert!(of_many <= of_few, "{of_many} calls, against {of_few}");
}
