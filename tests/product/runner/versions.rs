//! What newer engines, providers and modules do to a review.

use serde_json::json;

use crate::support::*;

#[test]
fn a_new_version_is_shown_though_no_resource_changes() {
    hosts().release("opentofu@1.9.1");
    let calling = |tag: &str| {
        format!("module \"part\" {{ source = \"git::file://@DIR@/library?ref={tag}\" }}")
    };
    let pipeline = applying("source: {path: ./tf}\nengine: opentofu@1.9.1");
    let case = Case::with("versions", &pipeline, &calling("v1"));
    case.write("library/main.tf", "resource \"terraform_data\" \"x\" {}");
    case.commit_in("library");
    case.git_in("library", &["tag", "v1"]);
    case.git_in("library", &["tag", "v2"]);
    case.run("succeeded", &[]);

    case.write("tf/main.tf", &calling("v2"));
    case.write("pipeline.yaml", &applying("source: {path: ./tf}"));
    let shown = case.plangate(&["preview", "pipeline.yaml"]).exits(0).stderr;
    assert_has(&shown, &case.fill("Plan for @ID@: 2 version changes"));
    assert_has(&shown, "library?ref=v1 -> git::file://");
    assert_has(&shown, "1.9.1 -> ");

    case.run("succeeded", &[]);
    let again = case.run("succeeded", &["--preview"]);
    assert_eq!(again.view["plans"][0]["changes"]["versions"], json!(null));
}

#[test]
fn an_excluded_resource_is_named_left_alone_and_destroyed_with_the_rest() {
    let root = "resource \"terraform_data\" \"a\" { input = var.value }\n\
                resource \"terraform_data\" \"b\" { input = var.value }\nvariable \"value\" {}";
    let keys = "source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>}";
    let case = Case::with("exclude", &applying(keys), root);
    case.run("succeeded", &[]);
    let flags = "\nflags: {plan: [-exclude=terraform_data.b]}";
    case.write("pipeline.yaml", &applying(&format!("{keys}{flags}")));
    let run = case.run("succeeded", &["--var", "value=v2"]);
    let summary = &run.show()["plans"][0]["summary"];
    assert_eq!(
        column(&summary["resources"], "address"),
        ["terraform_data.a"]
    );
    assert_has(
        case.plangate(&["show", &run.id]).stdout,
        "Leaves out terraform_data.b",
    );
    case.expect("succeeded", &["destroy", "@ID@"]);
    assert_eq!(case.addresses("@ID@"), json!([]));

    let newer = "\nflags: {plan: [-minimal-refresh]}";
    case.write("pipeline.yaml", &applying(&format!("{keys}{newer}")));
    let run = case.run("failed", &[]);
    assert_has(text(&run.view["error"]["hint"]), "does not have that flag");
}
