//! Engines and tools: fetched once, checked, and kept in the bucket.

use crate::support::*;

#[test]
fn a_release_that_is_missing_or_fails_its_checksum_is_not_run() {
    let case = Case::with(
        "forged",
        &applying("source: {path: ./tf}\nengine: terraform@1.99.0"),
        RECORDER,
    );
    hosts();
    assert_has(
        case.run("failed", &[]).message(),
        "terraform_1.99.0_SHA256SUMS: the server has no such file",
    );
    let folder = "private/terraform/1.99.0/terraform_1.99.0";
    hosts().put(
        &format!("{folder}_SHA256SUMS"),
        format!("{}  terraform_1.99.0_linux_amd64.zip\n", "1".repeat(64)),
    );
    let archive = hosts().put(&format!("{folder}_linux_amd64.zip"), "tampered");
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "toolchain_missing");
    assert_has(
        run.message(),
        &format!("its checksum is {}, not 1111", checksum(&archive)),
    );
}
