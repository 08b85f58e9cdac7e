//! Sources by URL and in S3.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::support::*;

const FILES: [(&str, &str); 3] = [
    (
        "live é/main.tf",
        "module \"m\" { source = \"../modules/m\" }\nvariable \"value\" { default = 0 }\noutput \"all\" { value = [module.m.text, local.linked, var.value] }",
    ),
    (
        "modules/m/main.tf",
        "output \"text\" { value = \"beside\" }",
    ),
    ("locals.tf", "locals { linked = \"linked\" }"),
];

fn tree(case: &Case) {
    FILES
        .iter()
        .for_each(|(name, text)| case.write(&format!("tree/{name}"), text));
    symlink("../locals.tf", case.path("tree/live é/locals.tf")).unwrap();
}

/// Runs Python with `zip`, an archive that is open for writing, and returns the archive's bytes.
fn zipped(case: &Case, script: &str) -> Vec<u8> {
    let script = format!(
        "import zipfile, pathlib\nwith zipfile.ZipFile('made.zip', 'w', zipfile.ZIP_DEFLATED) as zip:\n {script}"
    );
    assert!(
        Command::new("python3")
            .args(["-c", &script])
            .current_dir(case.path(""))
            .status()
            .unwrap()
            .success()
    );
    fs::read(case.path("made.zip")).unwrap()
}

fn tarred(case: &Case) -> Vec<u8> {
    Command::new("tar")
        .args(["--create", "--gzip", "."])
        .current_dir(case.path("tree"))
        .output()
        .unwrap()
        .stdout
}

#[test]
fn an_archive_by_url_keeps_its_links_and_modules_and_is_held_to_its_checksum() {
    let case = Case::new("url");
    tree(&case);
    let entries = "for path in pathlib.Path('tree').rglob('*.tf'):
  entry = zipfile.ZipInfo(str(path.relative_to('tree')).replace('/', '\\\\')); entry.external_attr = path.lstat().st_mode << 16
  zip.writestr(entry, str(path.readlink()) if path.is_symlink() else path.read_text())";
    let archive = hosts().put(&case.fill("private/@ID@/infra"), zipped(&case, entries));
    hosts().put(&case.fill("public/@ID@.tfvars"), "value = 1");
    let pipeline = |sha256: &str| {
        let files = format!(
            "[{{source: {{url: '{}'}}}}, {{source: {{url: '{}'}}, optional: true}}]",
            hosts().url("public/@ID@.tfvars"),
            hosts().url("public/none")
        );
        applying(&format!(
            "source: {{url: private/@ID@/infra, connector: hosts, folder: live é, sha256: '{sha256}'}}\nvar_files: {files}"
        ))
    };
    case.write("pipeline.yaml", &pipeline(&"0".repeat(64)));
    assert_has(
        case.run("failed", &[]).message(),
        &format!("its checksum is {}", checksum(&archive)),
    );
    case.write("pipeline.yaml", &pipeline(&checksum(&archive)));
    case.run("succeeded", &[]);
    assert_eq!(case.outputs()["all"], json!(["beside", "linked", 1]));
}

#[test]
fn an_archive_that_escapes_or_is_too_large_is_refused() {
    let case = Case::with(
        "escape",
        &applying(&format!(
            "source: {{url: '{}'}}",
            hosts().url("public/@ID@")
        )),
        "",
    );
    let path = case.fill("public/@ID@");
    hosts().put(
        &path,
        zipped(&case, "zip.writestr('../../../escaped.tf', '')"),
    );
    assert_has(
        case.run("failed", &[]).message(),
        "its entry ../../../escaped.tf would land outside its folder",
    );
    hosts().put(
        &path,
        zipped(
            &case,
            "zip.writestr('bomb', ''); zip.getinfo('bomb').file_size = 3 << 30",
        ),
    );
    assert_has(case.run("failed", &[]).message(), "more than 2 GiB");
    fs::File::create(hosts().folder.join(&path))
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    assert_has(case.run("failed", &[]).message(), "larger than 2048 MiB");
}

#[test]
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
