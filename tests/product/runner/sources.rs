use std::{os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::support::*;

const FROM_GIT: &str = "
name: @ID@
variables: {branch: main}
provisioners:
  @ID@:
    source: {git: 'file://@DIR@/repo', branch: <+pipeline.variables.branch>, folder: infra/app}
";

#[test]
fn the_working_directory_survives_from_plan_to_apply() {
    let case = Case::new("workdir");
    case.write(
        "pipeline.yaml",
        "name: @ID@\nprovisioners:\n  @ID@: {source: {path: ./live/app}}\n",
    );
    case.write(
        "modules/greeting/main.tf",
        r#"output "text" { value = trimspace(file("${path.module}/text")) }"#,
    );
    case.write("modules/greeting/text", "hello\n");
    case.write(
        "common/locals.tf",
        r#"locals { linked = "through a link" }"#,
    );
    case.write("unrelated/note", "stays home");
    // A command that named `../..` would have all of that folder uploaded.
    let configuration = r#"
        module "greeting" { source = "../../modules/greeting" }
        data "local_command" "build" {
          command   = "sh"
          arguments = ["-c", "echo built >> artefact; echo plan >> @DIR@/builds"]
        }
        resource "terraform_data" "use" {
          input = [path.cwd, module.greeting.text, local.linked]
          provisioner "local-exec" { command = "cat artefact > @DIR@/seen; pwd -P > @DIR@/cwd; ls $(dirname $(dirname $(pwd -P))) > @DIR@/tree" }
        }
        output "used" { value = terraform_data.use.output }
    "#;
    case.write("live/app/main.tf", configuration);
    symlink("../../common/locals.tf", case.path("live/app/locals.tf")).unwrap();

    case.run("awaiting_approval", &[])
        .approve()
        .reaches("succeeded");
    assert_eq!(
        [case.read("seen"), case.read("builds")],
        ["built\n", "plan\n"]
    );
    assert_eq!(
        case.outputs()["used"],
        json!([case.read("cwd").trim(), "hello", "through a link"])
    );
    assert_eq!(case.read("tree"), "common\nlive\nmodules\n");
    assert!(
        !std::path::Path::new(case.read("cwd").trim()).exists(),
        "the runner left its files behind"
    );
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false,
        "path.cwd moved between runs"
    );
}

#[test]
fn a_commit_pushed_during_the_approval_is_not_applied() {
    let case = Case::new("pushed");
    case.write("pipeline.yaml", FROM_GIT);
    case.write("repo/infra/app/main.tf", RECORDER);
    let reviewed = case.commit();
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(run.view["plans"][0]["commit"], reviewed);
    case.write(
        "repo/infra/app/main.tf",
        &RECORDER.replace("v1", "unreviewed"),
    );
    case.commit();
    run.approve().reaches("succeeded");
    assert_eq!(case.read("applied"), "v1\n");
}

#[test]
fn a_git_source_is_found_by_branch_tag_or_commit() {
    let case = Case::new("refs");
    let commit = |value: &str| {
        case.write(
            "repo/main.tf",
            &format!("output \"from\" {{ value = \"{value}\" }}"),
        );
        case.commit()
    };
    let (first, second) = (commit("first"), commit("second"));
    case.git(&["tag", "--annotate", "--message=release", "release/1"]);
    let third = commit("third");
    // A branch with the tag's name must not be taken for it.
    case.git(&["branch", "release/1"]);
    let references = [
        "branch: release/1".to_owned(),
        "tag: release/1".to_owned(),
        format!("commit: {first}"),
        format!("commit: {}", &second[..10]),
    ];
    let steps = references.map(|reference| {
        format!("  - plan: @ID@\n    with: {{source: {{git: '@DIR@/repo', {reference}}}}}\n")
    });
    case.write("pipeline.yaml", &format!("name: @ID@\nprovisioners: {{@ID@: {{source: {{git: '@DIR@/repo'}}}}}}\nsteps:\n  - plan: @ID@\n{}", steps.concat()));
    let run = case.run("succeeded", &[]);
    assert_eq!(
        column(&run.view["plans"], "commit"),
        [&third, &third, &second, &first, &second]
    );
}

#[test]
fn a_missing_branch_or_folder_fails_the_run_by_name() {
    let case = Case::new("missing");
    case.write("pipeline.yaml", FROM_GIT);
    case.write("repo/main.tf", RECORDER);
    case.commit();
    let run = case.run("failed", &["--var", "branch=gone"]);
    assert_eq!(run.code(), "source_failed");
    assert_has(run.message(), "refs/heads/gone");
    assert_has(
        case.run("failed", &[]).message(),
        "no configuration files in `infra/app`",
    );
}

#[test]
fn a_provider_from_a_packed_mirror_is_installed_again_for_the_apply() {
    let configuration = r#"
        terraform {
          required_providers { nothing = { source = "example.com/tests/null" } }
        }
        variable "value" {}
        resource "null_resource" "packed" { provider = nothing }
    "#;
    let case = Case::with("packed", &unattended(), configuration);
    let zip =
        case.path("mirror/example.com/tests/null/terraform-provider-null_1.0.0_linux_amd64.zip");
    std::fs::create_dir_all(zip.parent().unwrap()).unwrap();
    let binary = provider("null");
    let script = "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'w').write(sys.argv[2], 'terraform-provider-null_v1.0.0')";
    assert!(
        Command::new("python3")
            .args(["-c", script])
            .arg(zip)
            .arg(binary)
            .status()
            .unwrap()
            .success()
    );

    assert_eq!(case.run("failed", &[]).code(), "init_failed");
    assert_eq!(
        case.json_as(
            &stack().exports_of("bob"),
            &["toolchain", "push", "--mirror", "mirror"]
        )
        .exits(1)
        .refusal(),
        "forbidden"
    );
    case.json(&["toolchain", "push", "--mirror", "mirror"])
        .exits(0);
    case.run("succeeded", &[]);
    assert_eq!(case.state()["resources"][0]["name"], "packed");
}
