use serde_json::json;

use crate::support::*;

#[test]
fn the_summary_puts_destruction_first_and_counts_every_kind_of_change() {
    let before = r#"
        variable "value" {}
        resource "terraform_data" "a_updated" { input = "old" }
        resource "terraform_data" "b_old_name" {}
        resource "terraform_data" "c_forgotten" {}
        resource "random_pet" "y_replaced" { length = 1 }
        resource "terraform_data" "z_deleted" {}
        output "kept" { value = 1 }
    "#;
    let case = Case::with("summary", &unattended(), before);
    case.run("succeeded", &[]);
    let after = r#"
        variable "value" { sensitive = true }
        resource "terraform_data" "a_created" { input = { password = var.value, user = "app" } }
        resource "terraform_data" "a_updated" { input = "new" }
        resource "terraform_data" "b_new_name" {}
        moved {
          from = terraform_data.b_old_name
          to   = terraform_data.b_new_name
        }
        removed {
          from = terraform_data.c_forgotten
          lifecycle { destroy = false }
        }
        resource "random_id" "d_imported" { byte_length = 3 }
        import {
          to = random_id.d_imported
          id = "AAAA"
        }
        resource "random_pet" "y_replaced" {
          length = 2
          lifecycle { create_before_destroy = true }
        }
        output "kept" { value = 2 }
    "#;
    case.write("tf/main.tf", after);
    let run = case.run("succeeded", &["--var", "value=hunter2-hunter2"]);
    let shown = run.show();
    let plan = &shown["plans"][0];
    assert_eq!(
        plan["changes"],
        json!({"create": 1, "update": 1, "replace": 1, "delete": 1, "import": 1, "move": 1, "forget": 1})
    );
    assert_eq!(plan["output_changes"], 1);
    let resources = &plan["summary"]["resources"];
    assert_eq!(
        column(resources, "action"),
        [
            "delete", "replace", "forget", "update", "create", "import", "move"
        ]
    );
    assert_eq!(resources[1]["forced_by"], json!(["length"]));

    let text = case.plangate(&["show", &run.id]).exits(0).stdout;
    assert_has(
        &text,
        "± replace random_pet.y_replaced (forced by length)\n              length: 1 -> 2  # forces replacement",
    );
    assert_has(&text, "input.password: (sensitive)");
    assert_has(&text, "input.user: \"app\"");

    // `terraform_data.output` now holds the password with no mask on it.
    case.write("tf/main.tf", &after.replace("\"app\"", "\"other\""));
    let later = case.run("succeeded", &["--var", "value=hunter2-hunter2"]);
    for printed in [
        text,
        shown.to_string(),
        later.show().to_string(),
        later.logs(),
        later.history().to_string(),
    ] {
        assert!(!printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn a_plan_that_only_changes_an_output_is_approved_and_applied() {
    let case = Case::with(
        "output-only",
        PIPELINE,
        "variable \"value\" {}\noutput \"value\" { value = var.value }",
    );
    for value in ["one", "two"] {
        let run = case.run("awaiting_approval", &["--var", &format!("value={value}")]);
        assert_eq!(run.view["plans"][0]["output_changes"], 1);
        run.approve().reaches("succeeded");
        assert_eq!(case.state()["outputs"]["value"]["value"], value);
    }
}

#[test]
fn broken_hcl_fails_the_run_with_the_engines_diagnostic_and_frees_the_lock() {
    let case = Case::with(
        "broken",
        PIPELINE,
        "variable \"value\" {}\nresource \"terraform_data\" \"x\" {\n",
    );
    let run = case.run("failed", &[]);
    assert_has(run.message(), "Unclosed configuration block");
    assert_has(run.message(), "main.tf line 2");
    assert!(case.locks().is_empty());

    case.write(
        "tf/main.tf",
        "variable \"value\" {}\n\noutput \"x\" { value = var.typo }\n",
    );
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "plan_failed");
    assert_has(
        run.message(),
        "Reference to undeclared input variable\n  on main.tf line 3",
    );
    assert_eq!(
        run.steps(),
        ["plan:failed", "approval:skipped", "apply:skipped"]
    );
    assert!(case.locks().is_empty());
}

#[test]
fn a_state_file_among_the_sources_is_not_silently_ignored() {
    let case = Case::with(
        "local-state",
        &unattended(),
        &format!("terraform {{\n backend \"local\" {{}}\n}}\n{RECORDER}"),
    );
    let resource = json!({"mode": "managed", "type": "terraform_data", "name": "recorder", "instances": [{"attributes": {"id": "1"}}]});
    case.write(
        "tf/terraform.tfstate",
        &json!({"version": 4, "serial": 3, "lineage": "x", "resources": [resource]}).to_string(),
    );
    assert_has(
        case.run("failed", &[]).message(),
        "the source holds terraform.tfstate",
    );

    case.remove("tf/terraform.tfstate");
    case.run("succeeded", &[]);
    assert_eq!(
        case.state()["resources"][0]["name"],
        "recorder",
        "a local backend's state must be kept too"
    );
}

#[test]
fn an_identifier_keeps_to_one_workspace() {
    let pipeline = unattended().replace(
        "    vars:",
        "    workspace: <+pipeline.variables.value>\n    vars:",
    );
    let case = Case::with(
        "workspace",
        &pipeline,
        "variable \"value\" {}\noutput \"workspace\" { value = terraform.workspace }",
    );
    case.run("succeeded", &["--var", "value=prod"]);
    assert_eq!(case.state()["outputs"]["workspace"]["value"], "prod");
    assert_eq!(
        case.run("failed", &["--var", "value=dev"]).code(),
        "workspace_changed"
    );
}
