//! An approval holds only while its plan and its gates still stand.

use serde_json::json;

use crate::support::*;

const LIMIT: &str = r#"
variable "value" {}
resource "local_file" "limit" {
  filename = "@DIR@/limit"
  content  = var.value
}
"#;

/// [`PIPELINE`], in which any wait is too long.
fn impatient() -> String {
    format!("{PIPELINE}    recheck_after: 1s\n")
}

fn approve_late(run: &Run<'_>) {
    std::thread::sleep(std::time::Duration::from_millis(1100));
    run.approve();
}

#[test]
fn a_plan_that_would_overwrite_a_hotfix_is_made_again_and_asks_again() {
    let case = Case::with("hotfix", PIPELINE, LIMIT);
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    let first = case.run("awaiting_approval", &["--var", "value=v2"]);
    case.write("limit", "hotfix");
    case.json(&["drift", "check", "@ID@"]).exits(4);
    // What is pushed meanwhile is not what was sealed.
    case.write("tf/main.tf", "not HCL");

    case.json_as(&stack().exports_of("bob"), &["approve", &first.id])
        .exits(0);
    let second = first.reaches("awaiting_approval");
    assert_eq!(case.read("limit"), "hotfix");
    assert_ne!(second.digest(), first.digest());
    let shown = case.plangate(&["show", &first.id]).exits(0).stdout;
    assert_has(
        &shown,
        "local_file.limit is now to be created, not replaced",
    );
    assert_has(&shown, "a check has found drift since");

    let approve = |more: &[&str]| case.json(&[&["approve", &first.id], more].concat());
    assert_eq!(
        approve(&["--digest", first.digest()]).refusal(),
        "digest_mismatch"
    );
    assert_eq!(approve(&[]).refusal(), "conflict");
    approve(&["--digest", second.digest()]).exits(0);
    first.ends("succeeded");
    assert_eq!(case.read("limit"), "v2");

    // Its revision is whole, though two jobs made it.
    case.json(&["drift", "check", "@ID@"]).exits(0);
}

#[test]
fn a_plan_for_an_output_that_was_rolled_back_replaces_nothing() {
    let network = "variable \"value\" {}\noutput \"cidr\" { value = var.value }";
    let upstream = Case::with("network", &unattended(), network);
    let reads = format!("<+provisioner.{}.cidr>", upstream.id);
    let case = Case::with(
        "database",
        &PIPELINE.replace("<+pipeline.variables.value>", &reads),
        RECORDER,
    );
    upstream.run("succeeded", &[]);
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");

    upstream.run("succeeded", &["--var", "value=v2"]);
    let run = case.run("awaiting_approval", &[]);
    upstream.expect("succeeded", &["rollback", "@ID@"]);
    let run = run.approve().ends("succeeded");
    assert_eq!(run.view["plans"][0]["has_changes"], false);
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn a_plan_that_has_waited_is_applied_as_it_was_sealed_whatever_its_clocks_say() {
    let clocks = r#"
variable "value" {}
data "local_file" "source" { filename = "@DIR@/source" }
resource "terraform_data" "clocks" { input = [timestamp(), plantimestamp(), uuid()] }
resource "terraform_data" "read" { input = data.local_file.source.content }
output "read" { value = terraform_data.read.output }
"#;
    let case = Case::with("clocks", &impatient(), clocks);
    case.write("source", "one");
    let waiting = case.run("awaiting_approval", &[]);
    approve_late(&waiting);
    let ended = waiting.reaches("succeeded");
    assert_eq!(ended.digest(), waiting.digest());
    assert_has(text(&ended.view["steps"][0]["note"]), "and it stands");

    // A value that has really moved asks again. One that moves at every look, as a slow clock does, asks only once.
    case.write("source", "two");
    let run = case.run("awaiting_approval", &[]);
    case.write("source", "three");
    approve_late(&run);
    let again = run.reaches("awaiting_approval");
    let findings = again.view["plans"][0]["findings"].to_string();
    assert_has(
        &findings,
        "terraform_data.read input is to get another value",
    );
    assert!(!findings.contains("clocks"), "{findings}");
    case.write("source", "four");
    approve_late(&run);
    run.reaches("succeeded");
    assert_eq!(case.outputs()["read"], "three");
    // The revision of a plan that was made again has the source of the first.
    let check = case.json(&["drift", "check", "@ID@"]).exits(4).json();
    assert_eq!(
        check["plans"][0]["drifted"]["addresses"],
        json!(["terraform_data.read"])
    );
}

#[test]
fn a_remedy_that_stands_after_a_recheck_leaves_a_revision_that_opens() {
    let case = Case::with("remedied", PIPELINE, LIMIT);
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    case.write("limit", "by hand");
    let remedy = case.expect("awaiting_approval", &["drift", "revert", "@ID@"]);
    case.json(&["drift", "check", "@ID@"]).exits(4);
    assert_has(remedy.approve().ends("succeeded").logs(), "which stands");
    case.json(&["drift", "check", "@ID@"]).exits(0);
}
