//! Where a plan here would not be the bare engine's, it is refused with the cause.

use crate::support::*;

const FROM_GIT: &str = "source: {git: '@DIR@/repo', folder: app}";

#[test]
fn what_git_has_not_fetched_refuses_any_plan_that_may_read_it() {
    let case = Case::with("unfetched", &applying(FROM_GIT), "");
    case.write("users/ada.yaml", "");
    case.commit_in("users");
    case.write("repo/app/main.tf", "output \"none\" { value = 1 }");
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12\n",
        "0".repeat(64)
    );
    case.write("repo/site/logo.png", &pointer);
    case.commit();
    case.add_submodule("users", "users");
    case.commit();
    std::fs::remove_dir_all(case.path("users")).unwrap();
    case.run("succeeded", &[]);

    for (value, cause) in [
        (
            r#"fileset("${path.module}/../users", "*.yaml")"#,
            "the submodule `users` could not be fetched",
        ),
        (
            r#"fileset(join("/", ["..", "users"]), "*.yaml")"#,
            "the submodule `users` could not be fetched",
        ),
        (
            r#"[for name in fileset("../site", "*") : filemd5("../site/${name}")]"#,
            "`site/logo.png`, which is in Git LFS",
        ),
    ] {
        case.write(
            "repo/app/main.tf",
            &format!("output \"read\" {{ value = {value} }}"),
        );
        case.commit();
        assert_has(case.run("failed", &[]).message(), cause);
    }

    case.write(
        "module/main.tf",
        "output \"sum\" { value = filemd5(\"${path.module}/code.zip\") }",
    );
    case.write("module/code.zip", &pointer);
    case.commit_in("module");
    case.write(
        "repo/app/main.tf",
        "module \"cloned\" { source = \"git::file://@DIR@/module\" }",
    );
    case.commit();
    assert_has(
        case.run("failed", &[]).message(),
        "cloned/code.zip`, which is in Git LFS",
    );
}

#[test]
fn files_that_are_terraforms_do_not_run_on_opentofu_unless_the_pipeline_says_so() {
    let case = Case::with("evidence", &unattended(), RECORDER);
    case.write(
        "tf/.terraform.lock.hcl",
        "provider \"registry.terraform.io/acme/cloud\" {\n  version = \"1.2.3\"\n}\n",
    );
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "engine_changed");
    assert_has(run.message(), "its lock file is for terraform");
    case.write(
        "pipeline.yaml",
        &applying("source: {path: ./tf}\nengine: opentofu"),
    );
    case.run("succeeded", &[]);
}

#[test]
fn a_var_file_has_the_format_that_its_name_says() {
    let case = Case::with(
        "misnamed",
        &applying("source: {path: ./tf}\nvar_files: [values.tfvars]"),
        RECORDER,
    );
    case.write("tf/values.tfvars", r#"{"value": "json"}"#);
    assert_has(case.run("failed", &[]).message(), "values.tfvars");
    assert_eq!(case.read("applied"), "");
}

#[test]
fn a_name_is_never_made_from_the_runners_folders_and_a_check_has_the_runs_folder() {
    let case = Case::with("folders", &applying(FROM_GIT), "");
    let plan = |value: &str, status: &str| {
        let locals = "locals { here = abspath(path.root) }";
        let file = format!("{locals}\nresource \"terraform_data\" \"named\" {{ input = {value} }}");
        case.write("repo/app/main.tf", &file);
        case.commit();
        case.run(status, &[])
    };
    for value in [
        "basename(dirname(path.cwd))",
        r#"reverse(split("/", local.here))[1]"#,
    ] {
        assert_has(
            plan(value, "failed").message(),
            "from above the source's top folder",
        );
    }
    plan(
        r#"[basename(path.cwd), reverse(split("/", local.here))[0], path.cwd]"#,
        "succeeded",
    );
    let check = case.json(&["drift", "check", "@ID@"]).exits(0).json();
    assert_eq!(check["plans"][0]["has_changes"], false);
}

#[test]
fn what_would_plan_something_else_than_its_author_means_is_refused() {
    let case = Case::with("unmeant", &applying(FROM_GIT), "");
    let refusal = |file: &str, content: &str| {
        case.write(
            "repo/app/main.tf",
            "variable \"release\" { default = 1 }\noutput \"release\" { value = var.release }",
        );
        case.write(&format!("repo/app/{file}"), content);
        case.commit();
        let message = case.run("failed", &[]).message().to_owned();
        case.remove(&format!("repo/app/{file}"));
        message
    };
    assert_has(
        refusal("terragrunt.hcl", "inputs = { release = 2 }"),
        "would be planned without Terragrunt",
    );
    let local = "terraform {\n  backend \"local\" { path = \"ignored.tfstate\" }\n}";
    assert_has(refusal("backend.tf", local), "the state would start empty");
    let listing = "output \"files\" { value = fileset(path.module, \"*.tf\") }";
    assert_has(
        refusal("listing.tf", listing),
        "files takes in zz_plangate_override.tf",
    );
    case.write(
        "pipeline.yaml",
        &applying(&format!("{FROM_GIT}\nvars: {{release: 1.10}}")),
    );
    assert_has(refusal("empty.tf", ""), "that 0 would be lost");
}

#[test]
fn a_file_that_is_not_utf8_is_refused_by_its_name() {
    let case = Case::with("latin", PIPELINE, RECORDER);
    std::fs::write(case.path("tf/notes.tf"), b"# caf\xe9\n").unwrap();
    let said = case.plangate(&["run", "pipeline.yaml"]).exits(2).stderr;
    assert_has(&said, "notes.tf");
    assert_has(&said, "not UTF-8");
}
