//! Sources by URL and in S3.

use std::process::Command;

use serde_json::json;

use crate::{fixtures::archives::tree, support::*};

fn tarred(case: &Case) -> Vec<u8> {
    Command::new(program("tar"))
        .args(["--create", "--gzip", "."])
        .current_dir(case.path("tree"))
        .output()
        .unwrap()
        .stdout
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn s3_gives_an_archive_to_the_plan_role_and_a_folder_to_a_connectors() {
    let case = Case::new("s3");
    tree(&case);
    let put = |key: &str, bytes: Vec<u8>| stack().aws.s3("PUT", &case.id, key, bytes).ok();
    put("", Vec::new());
    put("infra.tgz", tarred(&case));
    put(
        "plain/main.tf",
        "variable \"value\" {}\noutput \"all\" { value = var.value }".into(),
    );
    put("values/a.tfvars", "value = 2".into());
    let role = stack().role_that_may(&case.id, json!(["s3:GetObject", "s3:ListBucket"]));
    let writer = stack().role_that_may(&case.fill("@ID@-write"), json!("ssm:*"));
    stack().amend(json!({"connectors": {&case.id: {"url": case.fill("s3://@ID@"), "role": role}}}));

    let source = "source: {s3: 's3://@ID@/infra.tgz', folder: live é}";
    case.write("pipeline.yaml", &applying(source));
    assert_has(
        case.run("failed", &[]).message(),
        "takes a `connector` with a role, or the provisioner's `roles`",
    );
    case.write(
        "pipeline.yaml",
        &applying(&format!(
            "{source}\nroles: {{plan: '{role}', apply: '{writer}'}}"
        )),
    );
    case.run("succeeded", &[]);
    assert_eq!(case.outputs()["all"], json!(["beside", "linked", 0]));

    let keys = "source: {s3: plain/, connector: @ID@}\nvar_files: [{source: {s3: ., connector: @ID@}, paths: [values/a.tfvars]}]";
    case.write(
        "pipeline.yaml",
        &applying(&keys.replace("s3: .,", "s3: 's3://@ID@/',")),
    );
    case.run("succeeded", &[]);
    assert_eq!(case.outputs()["all"], 2);
}
