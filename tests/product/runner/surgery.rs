//! Changes to a state or an identifier that leave the infrastructure alone.

use serde_json::json;

use crate::support::*;

#[test]
fn objects_are_imported_moved_and_removed_past_the_gate() {
    let case = Case::with(
        "surgery",
        PIPELINE,
        "resource \"terraform_data\" \"x\" { for_each = toset([\"a\", \"b\"]) }",
    );
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    case.write(
        "tf/more.tf",
        "resource \"terraform_data\" \"old\" {}\nresource \"terraform_data\" \"unrelated\" {}",
    );
    case.json(&["register", "pipeline.yaml"]).exits(0);
    let operate = |command: &[&str], counted: &str| {
        let before = case.addresses("@ID@");
        let run = case.expect("awaiting_approval", command);
        assert_eq!(
            run.view["plans"][0]["changes"][counted], 1,
            "{}",
            run.view["plans"]
        );
        assert_eq!(case.addresses("@ID@"), before);
        run.approve().ends("succeeded");
    };
    operate(
        &["import", "@ID@", "terraform_data.old", "an ${id}"],
        "import",
    );
    operate(
        &[
            "state",
            "mv",
            "@ID@",
            "terraform_data.x[\"a\"]",
            "terraform_data.x[\"c\"]",
        ],
        "move",
    );
    operate(
        &["state", "rm", "@ID@", "terraform_data.x[\"b\"]"],
        "forget",
    );
    assert_eq!(
        case.addresses("@ID@"),
        json!(["terraform_data.old", "terraform_data.x[\"c\"]"])
    );
    assert_has(case.state().to_string(), "an ${id}");
    assert_has(
        case.expect("failed", &["state", "rm", "@ID@", "terraform_data.none"])
            .message(),
        "No matching objects",
    );
}

#[test]
fn a_rename_keeps_state_revisions_and_outputs_and_a_forgotten_name_starts_afresh() {
    let case = Case::with("rename", &unattended(), RECORDER);
    case.run("succeeded", &[]);
    case.run("succeeded", &["--var", "value=v2"]);
    let original = case.read("pipeline.yaml");
    case.write(
        "pipeline.yaml",
        &unattended()
            .replace("  @ID@:", "  @ID@-new:")
            .replace("apply: @ID@", "apply: @ID@-new"),
    );
    assert_has(
        case.plangate(&["register", "pipeline.yaml"])
            .exits(0)
            .stderr,
        "its state is left behind",
    );
    case.expect("succeeded", &["rename", "@ID@", "@ID@-new"]);
    assert_eq!(case.outputs_of("@ID@-new"), json!({"value": "v2"}));
    eventually("the parameters to move", || {
        (stack().parameters(&case.id).is_empty()
            && stack().parameters(&case.fill("@ID@-new")).len() == 1)
            .then_some(())
    });
    assert_eq!(
        case.run("succeeded", &["--var", "value=v2"]).view["plans"][0]["has_changes"],
        false
    );
    case.found(case.json(&["rollback", "@ID@-new", "--to", "1"]).json())
        .approve_all();
    assert_eq!(case.read("applied"), "v1\nv2\nv1\n");

    case.write("pipeline.yaml", &original);
    assert_has(case.run("failed", &[]).message(), "has been renamed");
    case.expect("succeeded", &["forget", "@ID@"]);
    assert_has(case.run("failed", &[]).message(), "may be the successor");
    let forgetting = case.expect("awaiting_approval", &["forget", "@ID@-new"]);
    assert_has(
        forgetting.view["plans"][0]["hazards"].to_string(),
        "terraform_data.recorder would be orphaned",
    );
    forgetting.approve().ends("succeeded");
    assert_eq!(
        case.json(&["revisions", "@ID@-new"]).exits(0).json(),
        json!([])
    );
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["changes"]["create"],
        1
    );
}
