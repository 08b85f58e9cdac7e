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
fn find_goes_page_by_page_and_no_cursor_tells_of_another_teams_match() {
    let rest = (1..5).map(|number| format!("  @ID@-{number}: {{extends: @ID@-0}}\n"));
    let first = "@ID@-0: {source: {path: ./tf}, environment: all}";
    let start = "name: @ID@\nteam: trusted\nrollout: [{environments: [all], approval: none}]";
    let pipeline = format!(
        "{start}\nprovisioners:\n  {first}\n{}",
        String::from_iter(rest)
    );
    let case = Case::with("paged", &pipeline, RECORDER);
    case.run("succeeded", &[]);
    let pages = |user: &str| {
        let api = Aws::new(
            &stack().exports["PLANGATE_URL"],
            Keys::of(&stack().exports_of(user)),
        );
        let (mut sizes, mut cursor) = (Vec::new(), String::new());
        loop {
            let path = format!("/find?type=terraform_data&limit=2{cursor}");
            let (_, page) = api.api("GET", &path, &[], json!(null));
            sizes.push(items(&page["items"]).len());
            match page["next"].as_str() {
                Some(next) => cursor = format!("&cursor={next}"),
                None => return sizes,
            }
        }
    };
    assert_eq!([pages("alice"), pages("bob")], [vec![2, 2, 1], vec![0]]);
}

#[test]
fn a_preview_of_one_provisioner_does_not_read_the_others_one_by_one() {
    let (of_few, of_many) = (table_calls_of_a_preview(20), table_calls_of_a_preview(300));
    assert!(of_many <= of_few, "{of_many} calls, against {of_few}");
}
