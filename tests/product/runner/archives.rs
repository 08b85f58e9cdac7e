//! Sources by URL and in S3.

use std::{fs, process::Command};

use serde_json::json;

use crate::{fixtures::archives::tree, support::*};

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
