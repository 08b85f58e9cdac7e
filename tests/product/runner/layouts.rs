//! Layouts that are planned both ways: by the bare engine, and by plangate.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
    process::Command,
};

use serde_json::{Value, json};

use crate::support::*;

fn bare(case: &Case, folder: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(installed("tofu"));
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("CHECKPOINT_DISABLE", "1")
        .current_dir(case.path(folder))
        .args(arguments);
    case.finish(command).exits(0).stdout
}

/// What a plan's JSON says it would do.
fn effect(plan: &Value) -> Value {
    let resources = plan["resource_changes"].as_array().into_iter().flatten();
    let resources: Vec<Value> = resources
        .map(|resource| {
            json!([
                resource["address"],
                resource["change"]["actions"],
                resource["change"]["after"]
            ])
        })
        .collect();
    json!([resources, plan["output_changes"]])
}

#[track_caller]
fn assert_same_plan(case: &Case, folder: &str, arguments: &[&str]) {
    let run = case.run("succeeded", &["--preview"]);
    let ours = case
        .plangate(&["show", &run.id, "--export", "json"])
        .exits(0)
        .json();
    bare(case, folder, &["init"]);
    bare(
        case,
        folder,
        &[&["plan", "-out=.terraform/plan"], arguments].concat(),
    );
    let theirs: Value =
        serde_json::from_str(&bare(case, folder, &["show", "-json", ".terraform/plan"])).unwrap();
    assert_eq!(effect(&ours), effect(&theirs));
}

#[test]
fn files_and_modules_outside_the_root_module_give_the_plan_of_the_bare_engine() {
    let case = Case::new("layout");
    case.write(
        "pipeline.yaml",
        "name: @ID@\nvariables:\nprovisioners:\n  @ID@:\n    source: {path: ./envs/dev}\n    vars: {commit: 1234e56, phone: +4412345, code: 0x1F, size: 1e3}\n---\n",
    );
    let configuration = r#"
        variable "env" { default = "dev" }
        variable "groups" { default = "../../groups" }
        variable "commit" { type = string }
        variable "phone" { type = string }
        variable "code" { type = string }
        variable "size" { type = number }
        module "chosen" { source = "../../modules/${var.env}" }
        module "linked" { source = "./linked" }
        resource "terraform_data" "user" { for_each = fileset("../users", "*.yaml") }
        resource "terraform_data" "group" { for_each = fileset(var.groups, "*") }
        resource "terraform_data" "data" { for_each = fileset(path.module, "*.json") }
        output "all" { value = [module.chosen.name, module.linked.name, basename(path.cwd), var.commit, var.phone, var.code, var.size] }
    "#;
    for (name, content) in [
        ("envs/dev/main.tf", configuration),
        ("envs/dev/one.json", "{}"),
        ("envs/users/ada.yaml", ""),
        ("groups/admins", ""),
        (
            "modules/dev/main.tf",
            r#"output "name" { value = file("${path.module}/../../texts/name") }"#,
        ),
        ("texts/name", "chosen"),
        ("elsewhere/main.tf", r#"output "name" { value = "linked" }"#),
    ] {
        case.write(name, content);
    }
    // Through its link, the runner would find the folder on this disk. So the link leads where it cannot look.
    let far = tempfile::tempdir().unwrap();
    std::fs::copy(case.path("elsewhere/main.tf"), far.path().join("main.tf")).unwrap();
    symlink(far.path(), case.path("envs/dev/linked")).unwrap();
    assert_same_plan(
        &case,
        "envs/dev",
        &[
            "-var=commit=1234e56",
            "-var=phone=+4412345",
            "-var=code=0x1F",
            "-var=size=1000",
        ],
    );
}

#[test]
fn a_file_that_the_plan_writes_outside_is_there_at_the_apply_or_the_plan_is_refused() {
    let case = Case::with(
        "outside",
        &applying(
            "source: {path: ./repo/dev}\nhooks: {before_plan: mkdir -p ../../build; echo built > ../../build/f}",
        ),
        "",
    );
    case.write(
        "repo/dev/main.tf",
        r#"resource "terraform_data" "x" {
          provisioner "local-exec" { command = "cat ${path.module}/../../build/f > @DIR@/seen" }
        }"#,
    );
    case.run("succeeded", &[]);
    assert_eq!(case.read("seen"), "built\n");
    case.commit();
    case.write(
        "pipeline.yaml",
        &applying("source: {git: '@DIR@/repo', folder: dev}"),
    );
    assert_has(
        case.run("failed", &[]).message(),
        "uses `../../build/f`, which is outside its source",
    );
}

#[test]
fn a_local_backends_state_is_never_passed_over_and_a_check_block_is_no_change() {
    let configuration = r#"
        terraform {
          backend "local" { path = "../states/app.tfstate" }
        }
        resource "terraform_data" "x" {}
        check "healthy" {
          data "terraform_remote_state" "probe" {
            backend = "local"
            config  = { path = "probe.json" }
          }
          assert {
            condition     = length(data.terraform_remote_state.probe.outputs) == 0
            error_message = "not healthy"
          }
        }
    "#;
    let case = Case::with(
        "local",
        "name: @ID@\nprovisioners: {@ID@: {source: {path: ./tf}}}",
        configuration,
    );
    case.write(
        "tf/probe.json",
        r#"{"version": 4, "serial": 1, "lineage": "x", "outputs": {}, "resources": []}"#,
    );
    case.write(".gitignore", "*.tfstate\n");
    bare(&case, "tf", &["init"]);
    bare(&case, "tf", &["apply", "-auto-approve"]);
    assert_has(
        case.run("failed", &[]).message(),
        "../states/app.tfstate, with resources",
    );
    case.expect(
        "awaiting_approval",
        &["state", "push", "@ID@", "states/app.tfstate"],
    )
    .approve_all();
    case.expect("succeeded", &["adopt", "--all", "@ID@"]);
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false
    );
}

#[test]
fn what_is_ignored_stays_at_home_and_what_the_engine_would_miss_is_named() {
    let case = Case::with(
        "ignored",
        "name: @ID@\nprovisioners: {@ID@: {source: {path: ./repo}}}",
        "",
    );
    case.write(
        "repo/main.tf",
        r#"output "files" { value = fileset(path.module, "{data,junk}/**") }"#,
    );
    [
        "data/kept",
        "data/forced.log",
        "data/noise.log",
        "data/wanted.log",
        "junk/big",
    ]
    .iter()
    .for_each(|name| case.write(&format!("repo/{name}"), ""));
    case.write("repo/.gitignore", "*.log\r\n*.tfvars\r\n");
    case.write("repo/.terraformignore", "\u{feff}junk/\n!wanted.log\n");
    case.commit();
    case.git(&["add", "--force", "data/forced.log"]);
    let run = case.expect("succeeded", &["preview", "pipeline.yaml"]);
    let plan = case
        .plangate(&["show", &run.id, "--export", "json"])
        .exits(0)
        .json();
    assert_eq!(
        plan["output_changes"]["files"]["after"],
        json!(["data/forced.log", "data/kept", "data/wanted.log"])
    );
    case.write("repo/terraform.tfvars", "");
    assert_has(
        case.plangate(&["register", "pipeline.yaml"])
            .exits(2)
            .stderr,
        "would read repo/terraform.tfvars",
    );
}

#[test]
fn a_file_that_was_committed_against_a_rule_goes_along_though_its_name_is_not_utf_8() {
    let case = Case::with(
        "latin",
        "name: @ID@\nprovisioners: {@ID@: {source: {path: ./repo}}}",
        "",
    );
    case.write(
        "repo/main.tf",
        r#"output "count" { value = length(fileset(path.module, "*.log")) }"#,
    );
    case.write("repo/.gitignore", "*.log\n");
    case.commit();
    let name = OsStr::from_bytes(b"repo/caf\xe9.log");
    fs::write(case.path("").join(name), "").unwrap();
    case.git(&["add", "--force", "."]);
    let run = case.expect("succeeded", &["preview", "pipeline.yaml"]);
    let plan = case
        .plangate(&["show", &run.id, "--export", "json"])
        .exits(0)
        .json();
    assert_eq!(plan["output_changes"]["count"]["after"], 1);
}

#[test]
fn a_file_in_git_lfs_is_not_taken_for_its_pointer() {
    let case = Case::with("lfs", &applying("source: {git: '@DIR@/repo'}"), "");
    case.write(
        "repo/main.tf",
        r#"output "sum" { value = filemd5("big.zip") }"#,
    );
    case.write(
        "repo/big.zip",
        &format!(
            "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12\n",
            "0".repeat(64)
        ),
    );
    case.commit();
    assert_has(
        case.run("failed", &[]).message(),
        "`big.zip`, which is in Git LFS",
    );
}

#[test]
fn a_root_that_cannot_be_adopted_keeps_no_other_from_it() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@-odd: {source: {path: ./tf}}
  @ID@-net: {source: {path: ./empty}}
  @ID@-app: {source: {path: ./empty}, depends_on: [@ID@-net]}";
    let case = Case::with("adopt", pipeline, RECORDER);
    case.write("empty/main.tf", "# nothing");
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let ended = case.plangate(&["adopt", "--all", "@ID@"]).exits(1);
    assert_has(ended.stdout, "(2 adopted, 1 failed)");
}
