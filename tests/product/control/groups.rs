//! Plans that make the same change are read once and decided once.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{fixtures::outages::refusal, support::*};

/// A provisioner for each of `accounts` in two regions. `own` are the keys under `provisioners`.
fn fleet(name: &str, accounts: &str, own: &str) -> Case {
    let pipeline = format!(
        "
name: @ID@
discover:
  - source: {{path: ./tf}}
    matrix: {{account: [{accounts}], region: [eu, us]}}
    with: {{vars: {{value: 'queue of <+discover.account> in <+discover.region>'}}}}
provisioners: {{{own}}}"
    );
    Case::with(name, &pipeline, RECORDER)
}

fn sizes(run: &Run<'_>) -> Vec<usize> {
    let groups = items(&run.view["groups"]).iter();
    groups
        .map(|group| items(&group["provisioners"]).len())
        .collect()
}

fn largest_group(run: &Run<'_>) -> String {
    text(&items(&run.view["groups"]).last().unwrap()["digest"]).to_owned()
}

/// The stages whose approvals wait, less the test's identifier.
fn waiting(case: &Case, view: &Value) -> Vec<String> {
    let approvals = items(&view["approvals"]).iter();
    let waiting = approvals.filter(|approval| approval["waiting"] == true);
    waiting
        .map(|approval| text(&approval["stage"]).replace(&case.fill("@ID@-"), ""))
        .collect()
}

#[test]
fn outliers_come_first_and_one_decision_applies_all_the_others() {
    let odd = "@ID@-b-us: {vars: {value: odd}}, @ID@-f-eu: {vars: {value: queue of a in eu}}";
    let case = fleet("outliers", "a, b, c, d, e, f, g, h, i, j, k, l", odd);
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(sizes(&run), [1, 1, 22]);
    assert_eq!(run.view["groups"][2]["changes"]["create"], 1);

    let shown = case.plangate(&["show", &run.id]).exits(0).stdout;
    let headings: Vec<&str> = shown
        .lines()
        .filter(|line| line.starts_with("Plan for"))
        .collect();
    let heading = |name: &str| {
        case.fill(&format!(
            "Plan for @ID@-{name}: 1 to create, 1 output change"
        ))
    };
    assert_eq!(
        headings,
        ["b-us", "f-eu", "a-eu and 21 more alike"].map(heading)
    );
    assert_has(&shown, "region   eu, us");
    assert_eq!(shown.matches("\nApproval ").count(), 3);
    let markdown = case
        .plangate(&["show", &run.id, "--format", "markdown"])
        .exits(0)
        .stdout;
    assert_eq!(markdown.matches("````diff").count(), 3);

    let group = largest_group(&run);
    let after = case
        .json(&["approve", &run.id, "--group", &group])
        .exits(0)
        .json();
    assert_eq!(waiting(&case, &after), ["b-us", "f-eu"]);
    for (approval, plan) in items(&after["approvals"])
        .iter()
        .zip(items(&after["plans"]))
    {
        assert_eq!(approval["digest"], plan["digest"]);
        assert_eq!(
            items(&approval["decisions"]).len(),
            usize::from(approval["waiting"] == false)
        );
    }
    assert_eq!(
        case.json(&["approve", &run.id, "--group", &group])
            .refusal(),
        "not_awaiting_approval"
    );

    case.json(&["approve", &run.id, "--step", "@ID@-f-eu"])
        .exits(0);
    case.json(&["reject", &run.id, "--step", "@ID@-b-us"])
        .exits(0);
    let ended = case.plangate(&["wait", &run.id, "--until-done"]).exits(1);
    assert_has(&ended.stdout, "rejected (23 applied, 1 rejected)");
    assert_eq!(case.runs_of("@ID@")[0]["result"], "23 applied, 1 rejected");
    assert_eq!(
        case.outputs_of("@ID@-l-us"),
        json!({"value": "queue of l in us"})
    );
}

#[test]
fn a_decision_on_a_group_must_meet_the_gates_of_each_plan() {
    let gates = "@ID@-a-eu: {approval: {groups: [platform]}}, @ID@-a-us: {approval: {minimum: 2}}";
    let case = fleet("gates", "a, b", gates);
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(sizes(&run), [4]);
    let group = largest_group(&run);
    let approve = ["approve", &run.id, "--group", &group];

    let said = case.plangate(&approve).exits(0).stdout;
    assert_has(
        &said,
        &case.fill("Still waiting, as this approval is for: platform: @ID@-a-eu"),
    );
    assert_eq!(waiting(&case, &run.show()), ["a-eu", "a-us"]);
    assert_eq!(case.json(&approve).refusal(), "forbidden");

    case.json_as(&stack().exports_of("carol"), &approve)
        .exits(0);
    run.ends("succeeded");
}

#[test]
fn a_decision_on_a_group_never_covers_a_plan_that_was_made_after_it_was_read() {
    let later = "@ID@-b-eu: {depends_on: [@ID@-a-eu]}, @ID@-b-us: {depends_on: [@ID@-a-us]}";
    let case = fleet("later", "a, b", later);
    let run = case.run("awaiting_approval", &[]);
    let first = largest_group(&run);
    case.json(&["approve", &run.id, "--group", &first]).exits(0);

    let run = run.reaches("awaiting_approval");
    assert_eq!(sizes(&run), [4]);
    let refusal = |group: &str| case.json(&["approve", &run.id, "--group", group]).refusal();
    assert_eq!(refusal(&first), "not_awaiting_approval");
    assert_eq!(refusal(run.digest()), "digest_mismatch");
    assert_eq!(waiting(&case, &run.show()), ["b-eu", "b-us"]);

    case.json(&["reject", &run.id, "--group", &largest_group(&run)])
        .exits(0);
    assert_eq!(run.ends("rejected").view["result"], "2 applied, 2 rejected");
}

#[test]
fn an_approval_that_is_also_for_another_change_is_no_part_of_a_group() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-a: {source: {path: ./tf}}
  @ID@-b: {extends: @ID@-a}
  @ID@-c: {extends: @ID@-a, vars: {value: odd}}
stages:
  - {id: @ID@-one, needs: [], steps: [{plan: @ID@-a}, {approval: Go}, {apply: @ID@-a}]}
  - {id: @ID@-two, needs: [], steps: [{plan: @ID@-b}, {plan: @ID@-c}, {approval: Go}, {apply: @ID@-b}, {apply: @ID@-c}]}";
    let case = Case::with("shared", pipeline, RECORDER);
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(sizes(&run), [1, 2]);
    let after = case.json(&["approve", &run.id, "--group", &largest_group(&run)]);
    assert_eq!(waiting(&case, &after.exits(0).json()), ["two"]);
    run.approve_all();
}

#[test]
fn a_decision_on_a_group_that_is_cut_off_takes_effect_whole_or_not_at_all() {
    let case = fleet("cut", "a, b", "");
    let run = case.run("awaiting_approval", &[]);
    let group = largest_group(&run);
    let approve = ["approve", &run.id, "--group", &group];

    let fault = case.inject(refusal("dynamodb", &["TransactWriteItems", "audit"]));
    assert!(case.json(&approve).json()["error"].is_object());
    drop(fault);
    stack().pass(Duration::from_secs(120));
    assert_eq!(waiting(&case, &run.show()).len(), 4);

    let fault = case.inject(refusal(
        "dynamodb",
        &["TransactWriteItems", "stage#", "@ID@-b-us"],
    ));
    let partly = case.json(&approve).exits(0).json();
    assert!(waiting(&case, &partly).contains(&"b-us".to_owned()));
    drop(fault);
    stack().pass(Duration::from_secs(120));
    run.ends("succeeded");
}
