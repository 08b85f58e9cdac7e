//! What scripts rely on: one output, the runs of a period, and a preview's exit status.

use std::time::Duration;

use crate::support::*;

#[test]
fn one_output_is_printed_bare_and_a_preview_can_say_by_its_status_that_it_has_changes() {
    let case = Case::with("scripted", &unattended(), RECORDER);
    let preview = |more: &[&str]| case.plangate(&[&["preview", "pipeline.yaml"], more].concat());
    preview(&[]).exits(0);
    preview(&["--detailed-exitcode"]).exits(4);
    case.run("succeeded", &[]);
    preview(&["--detailed-exitcode"]).exits(0);

    case.run("succeeded", &["--var", "value=a \"b\"\tc"]);
    assert_eq!(
        case.plangate(&["outputs", "@ID@", "value"]).exits(0).stdout,
        "a \"b\"\tc\n"
    );
    assert_eq!(
        case.json(&["outputs", "@ID@", "value"]).exits(0).json(),
        "a \"b\"\tc"
    );
    let missing = case.plangate(&["outputs", "@ID@", "valeu"]).exits(1);
    assert_eq!(missing.stdout, "");
    assert_has(missing.stderr, "`value`");
}

#[test]
fn runs_are_listed_for_a_period_also_page_by_page() {
    let case = Case::with("period", &unattended(), RECORDER);
    let runs = ["a", "b", "c", "d"].map(|value| {
        stack().pass(Duration::from_secs(600));
        case.run("succeeded", &["--var", &format!("value={value}")])
    });
    let at = |index: usize| text(&runs[index].view["created_at"]);
    for narrowing in [&[][..], &["--provisioner", "@ID@"], &["--pipeline", "@ID@"]] {
        let period = ["runs", "--since", at(1), "--until", at(3)];
        let listed = case.json(&[&period, narrowing].concat()).exits(0).json();
        assert_eq!(column(&listed, "id"), [&runs[2].id, &runs[1].id]);
    }
    let rest = case
        .json(&["runs", "--since", at(1), "--before", &runs[2].id])
        .exits(0)
        .json();
    assert_eq!(column(&rest, "id"), [&runs[1].id]);
}
