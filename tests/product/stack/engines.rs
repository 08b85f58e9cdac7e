//! Engines and tools: fetched once, checked, and kept in the bucket.

use serde_json::json;

use crate::support::*;

/// Plan, apply, a failure and its rollback, in a workspace of managed state, with AWS keys of the user's own.
fn works_with(engine: &str) {
    hosts().release(engine);
    let pipeline = "
name: @ID@
variables: {value: v1}
provisioners:
  @ID@:
    source: {path: ./tf}
    engine: ENGINE
    workspace: blue
    var_files: [{content: value = <+pipeline.variables.value>}]
    env: {AWS_ACCESS_KEY_ID: AKIANOTFORTHESTATE00, AWS_SECRET_ACCESS_KEY: not-for-the-state}
steps: [{apply: @ID@}, {script: test <+provisioner.@ID@.value> = v1}]
on_failure: [{rollback: @ID@}]
";
    let configuration = r#"
        variable "value" {}
        resource "null_resource" "x" { triggers = {value = var.value} }
        output "value" { value = null_resource.x.triggers.value }
    "#;
    let case = Case::with("engine", &pipeline.replace("ENGINE", engine), configuration);
    case.write("tf/terraform.tfvars", r#"value = "overridden""#);
    case.write("tf/which.tf", r#"output "read" { value = "terraform" }"#);
    case.write("tf/which.tofu", r#"output "read" { value = "opentofu" }"#);
    let (name, version) = engine.split_once('@').unwrap();
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["engine"],
        engine
    );
    case.run("rolled_back", &["--var", "value=v2"]);
    assert_eq!(case.outputs(), json!({"value": "v1", "read": name}));
    assert_eq!(case.state()["terraform_version"], version);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_oldest_terraform_works() {
    works_with("terraform@1.5.7");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_newest_terraform_works() {
    works_with("terraform@1.15.5");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_older_opentofu_works_and_is_downloaded_once() {
    works_with("opentofu@1.9.1");
    assert_eq!(
        [
            hosts().requests("tofu_1.9.1_linux_amd64.zip"),
            hosts().requests("tofu_1.9.1_SHA256SUMS")
        ],
        [1, 1]
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_state_goes_to_the_other_engine_only_when_asked() {
    hosts().release("terraform@1.15.5");
    let keys = "source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>}";
    let case = Case::with("switch", &applying(keys), RECORDER);
    case.run("succeeded", &[]);
    case.write(
        "pipeline.yaml",
        &applying(&format!("{keys}\nengine: terraform@1.15.5")),
    );
    assert_eq!(case.run("failed", &[]).code(), "engine_changed");
    case.write(
        "pipeline.yaml",
        &applying(&format!(
            "{keys}\nengine: terraform@1.15.5\nswitch_engine: true"
        )),
    );
    case.run("succeeded", &[]);
    case.write("pipeline.yaml", &applying(keys));
    assert_eq!(case.run("failed", &[]).code(), "engine_changed");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn declared_tools_are_on_the_path_and_one_that_only_the_host_has_is_not() {
    let pipeline = r#"
name: @ID@
provisioners:
  @ID@: {source: {path: ./tf}, tools: [@ID@-zipped]}
steps:
  - apply: @ID@
  - script: (@ID@-plain; terraform version; ! @ID@-zipped) >> @DIR@/seen
    tools: [@ID@-plain, terraform@1.5.7]
  - script: python3 --version
"#;
    let configuration = r#"
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "@ID@-zipped > @DIR@/seen" }
        }
    "#;
    let case = Case::with("tools", pipeline, configuration);
    hosts().release("terraform@1.5.7");
    case.write(
        &case.fill("tool/dist/@ID@-zipped"),
        "#!/bin/sh\necho zipped\n",
    );
    let archive = hosts().folder.join(case.fill("private/@ID@.zip"));
    zip(&case.path("tool"), &archive);
    let program = hosts().put(&case.fill("public/@ID@"), "#!/bin/sh\necho plain\n");
    assert_has(
        case.plangate(&["run", "pipeline.yaml"]).exits(2).stderr,
        "the project file has no tool",
    );
    stack().amend(json!({"tools": {
        case.fill("@ID@-zipped"): {"url": case.fill("private/@ID@.zip"), "connector": "hosts", "sha256": checksum(&archive), "bin": "dist"},
        case.fill("@ID@-plain"): {"url": hosts().url(&case.fill("public/@ID@")), "sha256": checksum(&program)},
    }}));

    // The tests themselves run python3 from the host's PATH.
    assert_has(
        case.run("failed", &[]).message(),
        "python3: command not found",
    );
    assert_has(case.read("seen"), "zipped\nplain\nTerraform v1.5.7\n");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_release_runs_only_if_the_expected_key_has_signed_its_checksums() {
    let pipeline = "name: @ID@\nprovisioners: {@ID@: {source: {path: ./tf}, engine: terraform@1.15.5}}\nsteps: [{apply: @ID@}]";
    let case = Case::with("signed", pipeline, RECORDER).on_own_stack(&[]);
    let archive = hosts().release("terraform@1.15.5");
    let archive = archive
        .parent()
        .unwrap()
        .with_file_name("terraform_1.15.5_linux_amd64.zip");
    let stem = case.fill("public/@ID@/1.15.5/terraform_1.15.5");
    let list = format!("{}  terraform_1.15.5_linux_amd64.zip\n", checksum(&archive));
    let list_file = hosts().put(&format!("{stem}_SHA256SUMS"), &list);
    std::fs::hard_link(
        archive,
        hosts().folder.join(format!("{stem}_linux_amd64.zip")),
    )
    .unwrap();
    let expect_signature_of = |signer: &str| {
        let releases =
            json!({"mirror": hosts().url(&case.fill("public/@ID@")), "signed_by": signer});
        let project =
            json!({"ca_bundle": hosts().folder.join("ca.pem"), "engines": {"terraform": releases}});
        case.write("project.yaml", &project.to_string());
        case.json(&["configure", "project.yaml"]).exits(0);
    };
    let assert_refused = |cause: &str| assert_has(case.run("failed", &[]).message(), cause);

    expect_signature_of("makers");
    assert_refused("SHA256SUMS.sig: the server has no such file");
    let (_, key) = sign(&case, &list_file);
    assert_refused("not that of a trusted key");

    expect_signature_of(&key);
    std::fs::write(&list_file, format!("{list}\n")).unwrap();
    assert_refused("not that of a trusted key");
    assert_eq!(hosts().requests(&format!("{stem}_linux_amd64.zip")), 0);
    std::fs::write(&list_file, list).unwrap();
    case.run("succeeded", &[]);
}
