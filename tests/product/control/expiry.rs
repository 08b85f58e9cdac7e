//! Provisioners with `expires_after`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{fixtures::expiry::expiry_of, support::*};

/// Longer than any of these environments has, and than the tick needs to see that.
const A_WHILE: Duration = Duration::from_secs(20);

fn is_by_expiry(run: &Value) -> bool {
    run["starter"] == "plangate:expiry"
}

#[test]
fn an_environment_is_destroyed_after_a_warning_last_first_and_not_while_it_is_held() {
    let pipeline = "
name: @ID@
team: @ID@
variables: {branch: {}}
provisioners:
  @ID@-net-<+pipeline.variables.branch>: {source: {path: ./tf}, expires_after: 1d}
  @ID@-app: {source: {path: ./tf}, expires_after: 1d, depends_on: [@ID@-net-x]}
steps: [{apply: @ID@-net-<+pipeline.variables.branch>}, {apply: @ID@-app}]
";
    let case = Case::with("expires", pipeline, RECORDER);
    case.open_channels();
    let [net, app] = ["@ID@-net-x", "@ID@-app"].map(|id| case.fill(id));
    case.run("succeeded", &["--var", "branch=x"]);
    case.json(&["hold", &app, "--comment", "a demo"]).exits(0);
    let sooner = pipeline
        .replace("1d", "10s")
        .replace(", {apply: @ID@-app}", "");
    case.write("pipeline.yaml", &sooner);
    case.run("succeeded", &["--var", "branch=x"]);
    assert_has(
        case.plangate(&["status", "--pipeline", "@ID@"]).stdout,
        "EXPIRES AT",
    );

    stack().pass(A_WHILE);
    let notice = |id: &str, words: &str| {
        eventually(&format!("a notice of {id} with {words:?}"), || {
            let mut notices = case.notices("Provisioner Expiring", 1).into_iter();
            notices
                .find(|notice| notice["provisioner"] == id && text(&notice["text"]).contains(words))
        })
    };
    assert_eq!(
        notice(&app, &format!("plangate extend {app}"))["expires_at"],
        expiry_of(&app)
    );
    notice(&app, "a demo");
    notice(&net, &format!("these still depend on it: {app}"));
    assert_eq!(case.outputs_of(&net)["value"], "v1");

    case.json(&["release", &app]).exits(0);
    stack().pass(A_WHILE * 2);
    eventually("both to be gone", || {
        (expiry_of(&net).is_null() && expiry_of(&app).is_null()).then_some(())
    });
    let destroyed_at = |id: &str| {
        let last = case.json(&["revisions", id]).exits(0).json()[0].clone();
        assert_eq!(last["destroyed"], true);
        text(&last["at"]).parse::<jiff::Timestamp>().unwrap()
    };
    assert!(destroyed_at(&app) < destroyed_at(&net));
    assert_eq!(case.json(&["extend", &net]).refusal(), "conflict");
}

#[test]
fn its_destroy_waits_at_the_gate_for_someone_else_and_an_extension_calls_it_off() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@: {source: {path: ./tf}, expires_after: 5s, approval: {allow_starter: false}}
";
    let case = Case::with("expires-gated", pipeline, RECORDER);
    let other = stack().exports_of("carol");
    let run = case.run("awaiting_approval", &[]);
    case.json_as(&other, &["approve", &run.id]).exits(0);
    run.ends("succeeded");

    stack().pass(A_WHILE);
    let first = case
        .await_run("@ID@", is_by_expiry)
        .reaches("awaiting_approval");
    assert_has(
        case.plangate(&["approve", &first.id]).exits(1).stderr,
        "whoever started the run",
    );
    assert_eq!(
        case.json(&["extend", "@ID@", "--by", "soon"]).refusal(),
        "invalid_request"
    );
    case.json(&["extend", "@ID@", "--by", "10s"]).exits(0);
    assert_has(first.ends("cancelled").message(), "no longer due to expire");
    assert_eq!(case.outputs()["value"], "v1");

    stack().pass(A_WHILE);
    let second = case.await_run("@ID@", |run| is_by_expiry(run) && run["id"] != first.id);
    second.reaches("awaiting_approval");
    case.write("pipeline.yaml", &pipeline.replace("5s", "1d"));
    case.json(&["register", "pipeline.yaml"]).exits(0);
    case.json_as(&other, &["approve", &second.id]).exits(0);
    assert_has(
        second.ends("cancelled").message(),
        "no longer due to expire",
    );

    case.write("pipeline.yaml", pipeline);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    stack().pass(A_WHILE);
    let third = case.await_run("@ID@", |run| {
        is_by_expiry(run) && text(&run["id"]) > second.id.as_str()
    });
    third.reaches("awaiting_approval");
    case.json_as(&other, &["approve", &third.id]).exits(0);
    third.ends("succeeded");
    assert_eq!(items(&case.state()["resources"]).len(), 0);
}

#[test]
fn a_new_apply_cancels_the_destroy_that_waits_for_approval() {
    let pipeline = "
name: @ID@
provisioners: {@ID@: {source: {path: ./tf}, expires_after: 10s}}
steps: [{apply: @ID@}]
";
    let case = Case::with("revived", pipeline, RECORDER);
    stack().amend(json!({"gates": [{"provisioners": [case.id]}]}));
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    stack().pass(A_WHILE);
    let destroy = case
        .await_run("@ID@", is_by_expiry)
        .reaches("awaiting_approval");

    case.write("pipeline.yaml", &pipeline.replace("10s", "1d"));
    let apply = case.detach(&[]);
    destroy.ends("cancelled");
    apply.approve_all().ends("succeeded");
    assert_eq!(case.outputs()["value"], "v1");
}
