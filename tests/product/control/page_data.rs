//! What the API tells a page: which runs fit a filter, and what may be done to a provisioner.

use serde_json::{Value, json};

use crate::support::*;

const TENANTS: &str = "
name: @ID@
variables: {tenant: dev, value: v1}
provisioners:
  @ID@-<+pipeline.variables.tenant>:
    source: {path: ./tf}
    vars: {value: <+pipeline.variables.value>}
steps: [{apply: @ID@-<+pipeline.variables.tenant>}]
";

#[track_caller]
fn get(case: &Case, path: &str) -> Value {
    let (status, answer) = case.stack().api("GET", &case.fill(path), &[], Value::Null);
    assert_eq!(status, 200, "{answer}");
    answer
}

/// Follows the pages of a list of runs, one run to a page.
fn ids(case: &Case, query: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = get(case, &format!("/runs?{query}&limit=1{cursor}"));
        found.extend(column(&page["items"], "id").into_iter().map(str::to_owned));
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return found,
        }
    }
}

#[test]
fn filters_go_by_the_result_that_a_list_shows_and_page_through_every_match() {
    let pipeline = format!(
        "{PIPELINE}steps: [{{apply: @ID@}}, {{script: 'exit 1', when: <+pipeline.variables.value> != v1}}]\non_failure: [{{rollback: @ID@}}]"
    );
    let case = Case::with("filters", &pipeline, RECORDER);
    let good = case.run("succeeded", &[]).id;
    let undone = case.run("rolled_back", &["--var", "value=v2"]).id;
    let again = case.run("succeeded", &[]).id;
    assert_eq!(ids(&case, "pipeline=@ID@&result=failed"), [&*undone]);

    let start = &good[..2];
    assert_eq!(
        ids(&case, &format!("pipeline=@ID@&prefix={start}")),
        [&*again, &undone, &good]
    );
    assert_eq!(
        ids(
            &case,
            &format!("provisioner=@ID@&prefix={start}&result=succeeded")
        ),
        [&*again, &good]
    );
    assert_eq!(ids(&case, &format!("prefix={}", &undone[..20])), [undone]);
}

#[test]
fn a_provisioner_starts_from_the_values_of_its_live_revision_also_after_a_rollback() {
    let case = Case::with("live-values", TENANTS, RECORDER);
    for value in ["value=one", "value=two"] {
        case.run("succeeded", &["--var", "tenant=qa", "--var", value]);
    }
    case.run("succeeded", &[]);
    let actions = get(&case, "/provisioners/@ID@-qa/actions");
    assert_eq!(
        actions["variables"]["values"],
        json!({"tenant": "qa", "value": "two"})
    );
    assert_eq!([&actions["run"], &actions["rollback"]], [&Value::Null; 2]);
    assert_eq!(actions["rollback_to"], 1);

    let rollback = case.expect("succeeded", &["rollback", "@ID@-qa"]);
    assert_eq!(rollback.show()["live"][0]["restores"]["number"], 1);
    let actions = get(&case, "/provisioners/@ID@-qa/actions");
    assert_eq!(actions["variables"]["values"]["value"], "one");
    assert_eq!(
        get(&case, "/provisioners/@ID@-qa/revisions/2/variables")["values"]["value"],
        "two"
    );
}

#[test]
fn each_action_has_the_refusal_that_starting_it_would_meet_and_asking_starts_nothing() {
    let pipeline = "
name: @ID@
discover: [{source: {path: ./tf}, matrix: {stage: [dev, prod]}}]
rollout: [{environments: [dev], approval: none}, {environments: [prod], approval: none}]";
    let case = Case::with("offered", pipeline, RECORDER);
    case.run("succeeded", &[]);
    let refusals = |id: &str| {
        let actions = get(&case, &format!("/provisioners/@ID@-{id}/actions"));
        ["run", "preview", "check_drift", "remedy_drift", "rollback"]
            .map(|name| actions[name]["code"].as_str().unwrap_or("-").to_owned())
            .join(" ")
    };
    assert_eq!(refusals("dev"), "- - - - no_revision");
    assert_eq!(refusals("prod"), "forbidden - - - no_revision");
    case.json(&["hold", "@ID@-dev", "--comment", "an audit"])
        .exits(0);
    assert_eq!(refusals("dev"), "held - - - no_revision");
    assert_eq!(case.runs_of("@ID@").len(), 1);
}

#[test]
fn a_required_input_is_not_given_by_spaces_alone() {
    let pipeline = "name: @ID@\nsteps: [{approval: Go, inputs: {ticket: {}, note: none}}]";
    let case = Case::with("blank", pipeline, "");
    let run = case.run("awaiting_approval", &[]);
    let approve = |inputs: [&str; 2]| {
        case.json(&[
            "approve", &run.id, "--input", inputs[0], "--input", inputs[1],
        ])
    };
    assert_eq!(
        approve(["ticket= \t", "note=x"]).refusal(),
        "invalid_variable"
    );
    approve(["ticket=CHG-7", "note= "]).exits(0);
}
