//! A registration takes effect whole, or not at all.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{fixtures::outages::refusal, support::*};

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

/// A pipeline of `count` provisioners, which is more than one commit has room for.
fn many(count: usize, keys: &str) -> String {
    let rest: String = (1..count)
        .map(|n| format!("  @ID@-{n}: {{extends: @ID@-0}}\n"))
        .collect();
    format!("name: @ID@\nprovisioners:\n  @ID@-0: {{source: {{path: ./tf}}, {keys}}}\n{rest}")
}

#[test]
fn a_large_registration_that_is_cut_off_takes_effect_whole_or_not_at_all() {
    let case = Case::with("large", &many(120, "expires_after: 30d"), RECORDER);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let before = provisioners();
    assert_eq!(before.len(), 120);

    case.write("pipeline.yaml", &many(120, "expires_after: 7d"));
    let fault = case.inject(refusal("dynamodb", &["TransactWriteItems", "version#"]));
    assert!(case.json(&["register", "pipeline.yaml"]).json()["error"].is_object());
    drop(fault);
    stack().pass(Duration::from_secs(180));
    assert_eq!(provisioners(), before);

    let changed = || {
        provisioners()
            .iter()
            .filter(|item| !before.contains(item))
            .count()
    };
    let fault = case.inject(refusal("dynamodb", &["TransactWriteItems", "@ID@-99"]));
    case.json(&["register", "pipeline.yaml"]).exits(0);
    assert!(changed() < 120);
    drop(fault);
    stack().pass(Duration::from_secs(180));
    assert_eq!(changed(), 120);
}

#[test]
fn a_provisioner_that_never_applied_says_so_and_goes_with_its_pipeline() {
    let case = Case::with("never", PIPELINE, RECORDER);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let listed = || case.json(&["status"]).exits(0).json()["provisioners"].clone();
    assert_eq!(listed()[0]["health"]["status"], "not_applied");
    case.json(&["unregister", "@ID@"]).exits(0);
    assert_eq!(listed(), json!([]));
}
