//! The toolchain of a release package, and how much of it a job fetches.

use std::{fs, process::Command};

use plangate_base::Digest;
use plangate_spec::layout;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_package_pushes_its_toolchain_with_no_python_and_no_downloads() {
    let case = Case::with("packaged", &applying("source: {path: ./tf}"), RECORDER);
    fs::create_dir(case.path("package")).unwrap();
    let packed = case
        .json(&["toolchain", "pack", "package/toolchain"])
        .exits(0)
        .json();
    for name in [
        "opentofu",
        "opa",
        "git",
        "openssl",
        "terraform-provider-null",
    ] {
        assert_has(
            case.read(&format!("package/toolchain/licenses/{name}/README")),
            "conda-forge's build",
        );
    }
    assert_has(
        case.read("package/toolchain/licenses/tar/COPYING"),
        "GNU GENERAL PUBLIC LICENSE",
    );
    assert_eq!(
        case.json(&["toolchain", "pack", "package"]).refusal(),
        "invalid_request"
    );

    // A package manager links the executable into a folder of the PATH.
    fs::hard_link(PROGRAM, case.path("package/plangate"))
        .or_else(|_| fs::copy(PROGRAM, case.path("package/plangate")).map(drop))
        .unwrap();
    std::os::unix::fs::symlink("package/plangate", case.path("linked")).unwrap();
    let push = |program: &str, more: &[&str]| {
        let mut command = Command::new(case.path(program));
        command.args(["--json", "toolchain", "push"]).args(more);
        command
            .env_clear()
            .envs(&stack().exports)
            .current_dir(case.path(""));
        command
            .env("PATH", "/nowhere")
            .env("PLANGATE_HOME", case.path("home"));
        case.finish(command)
    };
    for pushed in [
        push("linked", &[]),
        push(PROGRAM, &["--from", "package/toolchain"]),
    ] {
        assert_eq!(pushed.exits(0).json(), packed);
    }
    assert!(!case.path("home").exists());
    case.run("succeeded", &[]);

    let git = text(&packed["git"]).trim_start_matches("sha256:");
    case.write(&format!("package/toolchain/{git}.tar.zst"), "cut short");
    assert_has(push("linked", &[]).exits(2).stdout, "is missing or damaged");
    assert_eq!(stack().api("GET", "/toolchain", &[], Value::Null).1, packed);
    assert_has(
        push(PROGRAM, &["--from", "tf"]).exits(2).stdout,
        "toolchain.json cannot be read",
    );
}

/// Gives the toolchain an archive of git that no runner has or can unpack, and returns its digest.
fn break_git(case: &Case) -> String {
    let broken = Digest::of(&case.id);
    stack().put_object(&layout::tool(&broken), b"other bytes".to_vec());
    let toolchain =
        json!({"opentofu": {}, "default_opentofu": null, "git": broken, "providers": {}});
    assert_eq!(stack().api("POST", "/toolchain", &[], toolchain).0, 200);
    broken.hex()
}

const SELF_CONTAINED: &str = "resource \"null_resource\" \"x\" {}";

#[test]
fn git_is_fetched_only_for_a_job_that_can_start_a_program() {
    let case = Case::with("lean", &applying("source: {path: ./tf}"), SELF_CONTAINED);
    let broken = break_git(&case);
    case.run("succeeded", &[]);

    let command = "resource \"null_resource\" \"y\" {\n provisioner \"local-exec\" { command = \"git version\" }\n}";
    case.write("tf/more.tf", command);
    assert_has(case.run("failed", &[]).message(), &broken);
}

#[test]
fn git_is_fetched_for_a_provider_that_only_the_state_still_names() {
    let case = Case::with("former", &applying("source: {path: ./tf}"), SELF_CONTAINED);
    let file = "resource \"local_file\" \"x\" {\n filename = \"x\"\n content = \"x\"\n}";
    case.write("tf/more.tf", file);
    case.run("succeeded", &[]);
    case.remove("tf/more.tf");
    let broken = break_git(&case);
    assert_has(case.run("failed", &[]).message(), &broken);
}
