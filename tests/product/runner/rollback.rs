use serde_json::json;

use crate::{
    fixtures::rollback::{FILES, files},
    support::*,
};

/// Applies, then fails if the file `broken` exists.
fn checked(on_failure: &str) -> String {
    format!(
        "{PIPELINE}steps: [{{apply: @ID@}}, {{script: 'test ! -e @DIR@/broken'}}]\non_failure: [{on_failure}]\n"
    )
}

fn ids(case: &Case) -> Vec<String> {
    let state = case.state();
    items(&state["resources"])
        .iter()
        .map(|resource| {
            format!(
                "{}={}",
                text(&resource["name"]),
                text(&resource["instances"][0]["attributes"]["id"])
            )
        })
        .collect()
}

#[test]
fn a_half_failed_first_apply_is_destroyed_and_retry_makes_a_new_plan() {
    let case = Case::with("first", PIPELINE, FILES);
    let run = case
        .run("awaiting_approval", &["--var", "value=broken"])
        .approve()
        .reaches("rolled_back");
    assert_has(run.logs(), "local_file.first: Destruction complete");
    assert_eq!(files(&case), ["", ""]);
    assert_eq!((ids(&case).len(), case.outputs()), (0, json!({})));

    case.write("tf/main.tf", &FILES.replace("\"broken\"", "\"never\""));
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let retry = case.expect("awaiting_approval", &["retry", &run.id]);
    assert_eq!(retry.view["retry_of"], run.id);
    retry.approve().reaches("succeeded");
    assert_eq!(files(&case), ["broken", "broken"]);
}

#[test]
fn rollback_survives_moves_imports_new_providers_and_a_force_push() {
    let case = Case::new("survive");
    // One more version of the provider, for the newer revision to upgrade to.
    for version in ["1.0.0", "2.0.0"] {
        let folder = case.path(&format!(
            "mirror/example.com/upgrade/random/{version}/linux_amd64"
        ));
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(provider("random"), folder.join("terraform-provider-random"))
            .unwrap();
    }
    case.json(&["toolchain", "push", "--mirror", "mirror"])
        .exits(0);
    let pipeline =
        checked("{rollback: @ID@}").replace("{path: ./tf}", "{git: '@DIR@/repo', branch: main}");
    case.write("pipeline.yaml", &pipeline);
    let v1 = r#"
        terraform {
          required_providers { random = { source = "example.com/upgrade/random", version = "1.0.0" } }
        }
        variable "value" {}
        resource "random_pet" "old" {}
        moved {
          from = random_pet.older
          to   = random_pet.old
        }
    "#;
    case.write("repo/main.tf", v1);
    let commit = case.commit();
    case.run("succeeded", &[]);
    let before = ids(&case);

    let v2 = r#"
        terraform {
          required_providers {
            random = { source = "example.com/upgrade/random", version = "2.0.0" }
            files  = { source = "hashicorp/local" }
          }
        }
        variable "value" {}
        provider "files" { alias = "extra" }
        resource "random_pet" "renamed" {}
        moved {
          from = random_pet.old
          to   = random_pet.renamed
        }
        resource "random_id" "found" { byte_length = 3 }
        import {
          to = random_id.found
          id = "AAAA"
        }
        resource "local_file" "added" {
          provider = files.extra
          filename = "@DIR@/first"
          content  = "v2"
        }
    "#;
    std::fs::remove_dir_all(case.path("repo")).unwrap();
    case.write("repo/main.tf", v2);
    case.commit();
    case.write("broken", "");
    let run = case.run("rolled_back", &[]);
    let plan = &run.view["plans"][1];
    assert_eq!(
        plan["changes"],
        json!({"create": 0, "update": 0, "replace": 0, "delete": 1, "import": 0, "move": 1, "forget": 1})
    );
    assert_eq!(plan["commit"], commit);
    assert_eq!(
        (
            column(&run.view["plans"][0]["findings"], "source"),
            &plan["findings"]
        ),
        (vec!["fmt"], &json!([]))
    );
    assert_has(
        case.plangate(&["logs", &run.id, "--step", "rollback"])
            .stdout,
        "example.com/upgrade/random v2.0.0",
    );
    assert_eq!((ids(&case), case.read("first")), (before, String::new()));
}

#[test]
fn a_rollback_that_is_not_safe_waits_and_a_rejection_ends_it_as_rollback_failed() {
    let case = Case::with("unsafe", &checked("{rollback: @ID@}"), FILES);
    case.run("succeeded", &[]);
    case.write("tf/main.tf", &format!("{FILES}\nresource \"terraform_data\" \"database\" {{\n lifecycle {{ prevent_destroy = true }}\n}}"));
    case.write("broken", "");
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(
        run.view["plans"][1]["hazards"],
        json!(["terraform_data.database would be destroyed, and has prevent_destroy"])
    );
    case.json(&["reject", &run.id]).exits(0);
    let run = run.reaches("rollback_failed");
    assert_has(
        run.message(),
        &case.fill("@ID@ may still hold what was to be undone: rejected by"),
    );
    assert_has(
        text(&run.view["error"]["hint"]),
        &case.fill("`plangate rollback @ID@`"),
    );
    assert_eq!(
        eventually("the event", || stack()
            .events(&run.id, "Rollback Failed")
            .pop())["error"],
        run.view["error"]
    );
    assert_eq!(ids(&case).len(), 3);
    assert!(case.locks().is_empty());
}

#[test]
fn a_destroy_on_failure_takes_only_what_the_run_made_unless_approved() {
    let case = Case::with("cleanup", &checked("{destroy: @ID@}"), FILES);
    case.write("broken", "");
    case.run("rolled_back", &[]);
    assert_eq!(files(&case), ["", ""]);

    case.remove("broken");
    case.run("succeeded", &[]);
    case.write("tf/more.tf", "resource \"terraform_data\" \"more\" {}");
    case.write("broken", "");
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(
        run.view["plans"][1]["hazards"][0],
        "local_file.first would be destroyed, and was there before"
    );
    assert_eq!(files(&case), ["v1", "v1"]);
    run.approve().reaches("rolled_back");
    assert_eq!(files(&case), ["", ""]);
}

#[test]
fn the_rollback_and_destroy_commands_meet_the_gate_of_the_last_apply() {
    let case = Case::with("commands", PIPELINE, FILES);
    for value in ["value=v1", "value=v2", "value=v3"] {
        case.run("awaiting_approval", &["--var", value])
            .approve()
            .reaches("succeeded");
    }
    assert_eq!(
        case.expect("failed", &["rollback", "@ID@", "--to", "9"])
            .view["steps"][0]["error"]["code"],
        "no_revision"
    );
    case.expect("awaiting_approval", &["rollback", "@ID@", "--to", "1"])
        .approve()
        .reaches("succeeded");
    assert_eq!(
        (files(&case), case.outputs()),
        (["v1", "v1"].map(String::from), json!({"value": "v1"}))
    );

    let destroy = case.expect("awaiting_approval", &["destroy", "@ID@"]);
    assert_eq!(destroy.view["plans"][0]["changes"]["delete"], 2);
    destroy.approve().reaches("succeeded");
    assert_eq!(
        (files(&case), case.outputs()),
        (["", ""].map(String::from), json!({}))
    );
    assert!(stack().parameters(&case.id).is_empty());

    case.expect("awaiting_approval", &["rollback", "@ID@"])
        .approve()
        .reaches("succeeded");
    assert_eq!(files(&case), ["v1", "v1"]);
    let revisions = case.json(&["revisions", "@ID@"]).exits(0).json();
    assert_eq!(
        [
            &revisions[0]["number"],
            &revisions[0]["live"],
            &revisions[1]["destroyed"]
        ],
        [&json!(6), &json!(true), &json!(true)]
    );
}

#[test]
fn a_destroy_plan_is_approved_and_applied_like_any_other() {
    let steps = "steps: [{apply: @ID@}, {plan: @ID@, destroy: true}, {approval: Remove it}, {destroy: @ID@}]";
    let case = Case::with("ephemeral", &format!("{PIPELINE}{steps}"), FILES);
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(files(&case), ["v1", "v1"]);
    let run = run.approve().reaches("succeeded");
    assert_eq!(
        run.steps()[2..],
        [
            "plan-2:succeeded",
            "approval:succeeded",
            "destroy:succeeded"
        ]
    );
    assert_eq!(
        (files(&case), case.outputs()),
        (["", ""].map(String::from), json!({}))
    );
}

#[test]
fn state_that_was_moved_in_has_no_rollback_until_it_is_adopted() {
    let elsewhere = Case::with("elsewhere", &unattended(), RECORDER);
    elsewhere.run("succeeded", &[]);
    let configuration = format!(
        "{RECORDER}\nresource \"terraform_data\" \"more\" {{ count = var.value == \"v1\" ? 0 : 1 }}"
    )
    .replace("triggers_replace = var.value", "triggers_replace = \"v1\"");
    let [refused, adopted] = ["refused", "adopted"]
        .map(|name| Case::with(name, &checked("{rollback: @ID@}"), &configuration));
    for case in [&refused, &adopted] {
        case.write("old.tfstate", &elsewhere.state().to_string());
        case.write("broken", "");
        case.json(&["register", "pipeline.yaml"]).exits(0);
        case.expect("succeeded", &["state", "push", "@ID@", "old.tfstate"]);
    }
    assert_has(
        refused
            .run("rollback_failed", &["--var", "value=v2"])
            .message(),
        "held resources before this run, but has no revision",
    );
    assert_eq!(ids(&refused).len(), 2);

    assert_eq!(
        adopted
            .expect("failed", &["adopt", "@ID@", "--var", "value=v2"])
            .code(),
        "not_adoptable"
    );
    adopted.expect("succeeded", &["adopt", "@ID@"]);
    adopted.run("rolled_back", &["--var", "value=v2"]);
    assert_eq!(ids(&adopted), ids(&elsewhere));
}
