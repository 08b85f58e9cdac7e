//! The fleet's screens, and the actions on one provisioner, in a real browser.

use serde_json::{Value, json};

use crate::support::*;

const TENANTS: &str = "
name: @ID@
variables: {tenant: dev, value: v1, token: none}
provisioners:
  @ID@-<+pipeline.variables.tenant>:
    source: {path: ./tf}
    vars: {value: <+pipeline.variables.value>, token: <+pipeline.variables.token>}
steps: [{apply: @ID@-<+pipeline.variables.tenant>}]
";

#[test]
fn an_action_changes_its_own_provisioner_and_starts_from_what_is_live() {
    let configuration = format!("{RECORDER}variable \"token\" {{ sensitive = true }}");
    let case = Case::with("tenants", TENANTS, &configuration);
    let qa = [
        "--var",
        "tenant=qa",
        "--var",
        "value=qa-1",
        "--var",
        "token=hunter2-hunter2",
    ];
    case.run("succeeded", &qa);
    case.run("succeeded", &[]);
    let (browser, _server) = case.browse("provisioners/@ID@-dev");
    let values = || {
        browser.sees("Start the run");
        browser.evaluate("[...document.querySelectorAll('dialog input')].map((one) => one.value)")
    };
    browser.click("Start a run");
    assert_eq!(values(), json!(["dev", "none", "v1"]));
    browser.fill("dialog [name=value]", "abandoned");
    browser.go(&case.fill("provisioners/@ID@-qa"));
    browser.sees("\"qa-1\"");
    assert_eq!(browser.texts("dialog"), [""; 0]);
    browser.click("Start a run");
    assert_eq!(values(), json!(["qa", "", "qa-1"]));
    browser.inspect("start");

    browser.click("Start the run");
    browser.sees("It must be given.");
    browser.fill("dialog [name=token]", "hunter2-hunter2");
    browser.fill("dialog [name=tenant]", "dev");
    browser.click("Start the run");
    browser.sees(&case.fill("does not run a provisioner `@ID@-qa`"));
    browser.fill("dialog [name=tenant]", "qa");
    browser.fill("dialog [name=value]", "qa-2");
    browser.click("Start the run");
    case.plangate(&["wait", &browser.shown_run()]).exits(0);
    assert_eq!(case.read("applied"), "qa-1\nv1\nqa-2\n");

    browser.go(&case.fill("provisioners/@ID@-qa"));
    browser.sees("\"qa-2\"");
    browser.click("Roll back");
    browser.sees("Undoes");
    let asked = &browser.texts("dialog")[0];
    for part in [
        "Applied ",
        "value \"qa-2\" → \"qa-1\"",
        "Not compared, as they are hidden: token",
        "Revision 2: 1 to replace terraform_data.recorder",
    ] {
        assert_has(asked, part);
    }
    browser.inspect("rollback");
    browser.click("Roll back to revision 1");
    case.found(case.json(&["show", &browser.shown_run()]).json())
        .approve_all();
    browser.sees(&case.fill("Revision 1 of @ID@-qa is live again"));

    case.json(&["hold", "@ID@-dev", "--comment", "an audit"])
        .exits(0);
    browser.go(&case.fill("provisioners/@ID@-dev"));
    browser.sees_in(".title button", &["Preview", "Release"]);
    assert_has(
        browser.sees("Held by admin since"),
        "Not offered now: Start a run, Roll back",
    );
}

/// It manages a file of its own, which the test can change.
const SETTINGS: &str = r#"
variable "name" {}
resource "local_file" "settings" {
  filename = "@DIR@/${var.name}.conf"
  content  = "safe"
}
"#;

#[test]
fn the_fleet_has_roots_by_environment_find_a_resources_history_and_drift_by_its_cause() {
    let pipeline = "
name: @ID@
discover:
  - source: {path: .}
    roots: ['@ID@-*']
    matrix: {stage: [prod, dev]}
    with: {vars: {name: <+discover.id>}}
rollout: [{environments: ['*'], approval: none}]";
    let case = Case::with("roots", pipeline, "");
    for root in ["app", "net"] {
        case.write(&case.fill(&format!("@ID@-{root}/main.tf")), SETTINGS);
    }
    case.run("succeeded", &[]);
    let named =
        |names: &[&str]| Vec::from_iter(names.iter().map(|name| format!("{}-{name}", case.id)));
    let drifted = named(&["app-dev", "net-dev"]);
    for id in &drifted {
        case.remove(&format!("{id}.conf"));
        case.json(&["drift", "check", id]).exits(4);
    }

    let (browser, _server) = case.browse("?pipeline=@ID@");
    browser.sees_in(".roots th", &["Root", "dev", "prod"]);
    assert_eq!(
        browser.texts(".cell b"),
        named(&["app-dev", "app-prod", "net-dev", "net-prod"])
    );
    assert_eq!(browser.texts(".cell.drifted b"), drifted);
    assert_eq!(browser.texts(".cell .quiet"), ["revision 1"; 4]);
    browser.inspect("roots");

    browser.click("Find");
    browser.fill("[name=type]", "local_*");
    browser.sees(&case.fill("@ID@-net-prod"));
    browser.inspect("find");
    browser.fill("[name=provider]", "local@<1");
    browser.sees("No provisioner has that live");

    browser.click("Drift");
    let remedy = |label: &str| format!("[aria-label='{label} in {} and others']", drifted[0]);
    browser.sees("A change to local_file.settings");
    browser.click_on(&remedy("Ignore for a while"));
    browser.sees("Ignore a difference in 2 provisioners");
    browser.inspect("drift");
    browser.click("Back");
    browser.click_on(&remedy("Revert the drift"));
    browser.click("Start the revert");
    for id in &drifted {
        let is_its = |run: &Value| run["title"] == format!("drift revert of {id}");
        case.await_run("@ID@", is_its).approve_all();
        assert_eq!(case.read(&format!("{id}.conf")), "safe");
    }

    browser.go(&format!("provisioners/{}", drifted[0]));
    browser.sees("No output.");
    browser.click("local_file.settings");
    browser.sees_in("tbody .plain li", &["create local_file.settings"; 2]);
    browser.sees(&format!("drift revert of {}", drifted[0]));
    browser.inspect("history");

    case.remove(&format!("{}.conf", drifted[0]));
    case.json(&["drift", "check", &drifted[0]]).exits(4);
    browser.back();
    browser.click("Ignore for a while");
    browser.fill("dialog [name=Comment]", "being moved");
    browser.click("Ignore it");
    browser.sees("by admin: being moved");
    browser.click("Stop ignoring");
    browser.click("Stop now");
    browser.until("!document.body.innerText.includes('being moved')");
}
