//! What a preview does to those that read its outputs.

use serde_json::{Value, json};

use crate::support::*;

const NETWORK: &str = r#"
variable "value" {}
variable "id" { default = "same" }
resource "terraform_data" "made" { triggers_replace = var.id }
output "name" { value = var.value }
output "id" { value = terraform_data.made.id }
"#;

const READER: &str = r#"
variable "given" {}
resource "terraform_data" "database" { triggers_replace = var.given }
output "passed" { value = "via ${var.given}" }
"#;

const FLEET: &str = "
name: @ID@-readers
team: trusted
provisioners:
  @ID@-app: {source: {path: ./reader}, vars: {given: <+provisioner.@ID@.name>}}
  @ID@-edge: {source: {path: ./edge}, remote_state: {app: @ID@-app}}
  @ID@-by-id: {source: {path: ./reader}, vars: {given: <+provisioner.@ID@.id>}}
";

fn with_network(name: &str) -> Case {
    let pipeline = applying("source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>}");
    let case = Case::with(name, &pipeline, NETWORK);
    case.write("reader/main.tf", READER);
    case.run("succeeded", &[]);
    case
}

/// Each plan downstream as its provisioner, its cause and how many it replaces.
fn downstream(case: &Case, run: &Value) -> Vec<String> {
    let plans = items(&run["plans"])
        .iter()
        .filter(|plan| plan["downstream_of"].is_string());
    let words = plans.map(|plan| {
        format!(
            "{} {} {}",
            text(&plan["provisioner"]),
            text(&plan["downstream_of"]),
            plan["changes"]["replace"]
        )
    });
    words.map(|line| line.replace(&case.id, "@ID@")).collect()
}

#[test]
fn a_preview_follows_changed_outputs_down_the_chain_and_guesses_nothing() {
    let case = with_network("chain");
    let edge = "data \"terraform_remote_state\" \"app\" { backend = \"local\" }\n\
                resource \"terraform_data\" \"cache\" { triggers_replace = data.terraform_remote_state.app.outputs.passed }";
    case.write("edge/main.tf", edge);
    case.write("readers.yaml", FLEET);
    case.expect("awaiting_approval", &["run", "readers.yaml"])
        .approve_all();
    // Only the live revision counts, and a reader that is held is planned all the same.
    case.write("reader/main.tf", "not even HCL");
    case.json(&["hold", "@ID@-app", "--comment", "busy"])
        .exits(0);

    let run = case.run(
        "succeeded",
        &["--preview", "--downstream", "--var", "value=v2"],
    );
    assert_eq!(
        downstream(&case, &run.view),
        ["@ID@-app @ID@ 1", "@ID@-edge @ID@-app 1"]
    );
    assert_eq!(run.view["downstream_unknown"], Value::Null);
    let shown = case.plangate(&["show", &run.id]).stdout;
    assert_has(&shown, "\"via v1\" -> \"via v2\"");
    assert_has(
        &shown,
        &case.fill("Downstream of @ID@-app, in @ID@-edge: 1 to replace"),
    );
    assert_eq!(case.outputs_of("@ID@-app")["passed"], "via v1");

    case.write(
        "tf/main.tf",
        &NETWORK
            .replace("same", "other")
            .replace("value = var.value", "value = terraform_data.made.id"),
    );
    let run = case.expect("succeeded", &["preview", "pipeline.yaml", "--downstream"]);
    assert_eq!(
        downstream(&case, &run.view),
        [
            "@ID@-app @ID@ 1",
            "@ID@-by-id @ID@ 1",
            "@ID@-edge @ID@-app 1"
        ]
    );
    assert_eq!(
        run.view["plans"][2]["unknown_inputs"],
        json!([case.fill("var.given (@ID@.id)")])
    );
    case.pages(&run.id, "may be replaced");
}

#[test]
fn another_team_is_shown_only_counts_and_lends_no_secret_and_a_policy_can_deny_for_what_is_downstream()
 {
    let case = with_network("foreign");
    stack().set_secret(&case.fill("web-@ID@"), "theirs alone");
    let theirs = "
name: @ID@-theirs
team: web
provisioners:
  @ID@-plain: {source: {path: ./reader}, vars: {given: <+provisioner.@ID@.name>}}
  @ID@-secret:
    source: {path: ./reader}
    vars: {given: <+provisioner.@ID@.name>}
    env: {TOKEN: '<+secrets.getValue(\"web-@ID@\")>'}
steps: [{apply: @ID@-plain}, {apply: @ID@-secret}]
";
    case.write("theirs.yaml", theirs);
    case.expect("succeeded", &["run", "theirs.yaml"]);

    let run = case.run(
        "succeeded",
        &["--preview", "--downstream", "--var", "value=v2"],
    );
    assert_eq!(downstream(&case, &run.view), ["@ID@-plain @ID@ 1"]);
    assert_has(
        run.view["downstream_unknown"].to_string(),
        "needs its role or its secrets",
    );
    let all_shown = [run.show().to_string(), run.logs()].concat();
    assert!(!all_shown.contains("database"), "{all_shown}");
    let path = case.fill(&format!(
        "/runs/{}/stages/downstream-@ID@-plain/steps/plan/exports/text",
        run.id
    ));
    assert_eq!(stack().api("GET", &path, &[], Value::Null).0, 404);

    // What is registered is a protected source.
    case.write(
        "precious/main.tf",
        &READER.replace("database", "irreplaceable"),
    );
    case.write("ours.yaml", "name: @ID@-ours\nteam: trusted\nsteps: [{apply: @ID@-ours}]\nprovisioners:\n  @ID@-ours: {source: {path: ./precious}, vars: {given: <+provisioner.@ID@.name>}}");
    case.expect("succeeded", &["run", "ours.yaml"]);
    case.write(
        "pipeline.yaml",
        &case.read("pipeline.yaml").replace("value: v1", "value: v3"),
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let run = case.expect("failed", &["run", "@ID@", "--preview", "--downstream"]);
    assert_eq!(
        downstream(&case, &run.view),
        [
            "@ID@-ours @ID@ 1",
            "@ID@-plain @ID@ 1",
            "@ID@-secret @ID@ 1"
        ]
    );
    assert_eq!(run.view["error"]["code"], json!("policy_denied"));
    assert_has(
        run.message(),
        &case.fill("it would replace terraform_data.irreplaceable of @ID@-ours"),
    );
}
