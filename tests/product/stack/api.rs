use serde_json::Value;

use crate::support::*;

#[test]
fn lists_come_in_pages_newest_first() {
    let case = Case::with("pages", APPROVAL_ALONE, "");
    let mut runs: Vec<Run<'_>> = (0..3).map(|_| case.run("awaiting_approval", &[])).collect();
    runs.reverse();
    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        let (_, page) = stack().api(
            "GET",
            &format!("/runs?pipeline={}&limit=2{from}", case.id),
            &[],
            Value::Null,
        );
        assert!(items(&page["items"]).len() <= 2);
        listed.extend(column(&page["items"], "id").into_iter().map(str::to_owned));
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert_eq!(
        listed,
        runs.iter().map(|run| run.id.clone()).collect::<Vec<_>>()
    );

    runs[1].approve().reaches("succeeded");
    let waiting = case
        .json(&[
            "runs",
            "--pipeline",
            "@ID@",
            "--status",
            "awaiting_approval",
        ])
        .exits(0)
        .json();
    assert_eq!(column(&waiting, "id"), [&runs[0].id, &runs[2].id]);
    assert!(
        column(
            &case
                .json(&["--stack", "plangate", "pipelines"])
                .exits(0)
                .json(),
            "name"
        )
        .contains(&case.id.as_str())
    );
    [0, 2].iter().for_each(|index| _ = runs[*index].approve());
}
