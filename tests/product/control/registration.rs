//! A registration that is refused changes nothing.

use serde_json::Value;

use crate::support::*;

/// The table's items of provisioners.
fn provisioners() -> Vec<Value> {
    let pages = stack().table_items();
    let all = items(&pages).iter().flat_map(|page| items(&page["Items"]));
    all.filter(|item| text(&item["pk"]["S"]).starts_with("provisioner"))
        .cloned()
        .collect()
}

#[test]
fn a_file_that_names_another_pipelines_provisioner_leaves_its_own_as_they_were() {
    let pipeline = |provisioners: &str| format!("name: @ID@\nprovisioners: {{{provisioners}}}");
    let gated = "@ID@: {source: {path: ./tf}, approval: {groups: [platform]}, expires_after: 30d}";
    let case = Case::with("refused", &pipeline(gated), RECORDER);
    case.write(
        "other.yaml",
        "name: @ID@-other\nprovisioners: {@ID@-taken: {source: {path: ./tf}}}",
    );
    case.json(&["register", "other.yaml"]).exits(0);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let before = provisioners();
    assert_eq!(before.len(), 2);

    let loose = "@ID@: {source: {path: ./tf}, expires_after: 20s}, @ID@-new: {extends: @ID@}, @ID@-taken: {extends: @ID@}";
    case.write("pipeline.yaml", &pipeline(loose));
    assert_eq!(
        case.json(&["register", "pipeline.yaml"]).refusal(),
        "provisioner_taken"
    );
    assert_eq!(provisioners(), before);
}
