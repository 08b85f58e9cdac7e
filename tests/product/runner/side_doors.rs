//! No command, and no edit by the person who is gated, reaches a provisioner through less than its ordinary change needs.

use serde_json::json;

use crate::support::*;

#[test]
fn a_preview_of_a_file_registers_and_claims_nothing() {
    let pipeline = format!("{}team: web\n", unattended());
    let case = Case::with("previewed", &pipeline, RECORDER);
    case.run("succeeded", &["--preview"]);
    assert_eq!(case.json(&["run", "@ID@"]).refusal(), "not_found");
    assert_eq!(case.json(&["outputs", "@ID@"]).refusal(), "not_found");

    case.json(&["register", "pipeline.yaml"]).exits(0);
    case.write(
        "tf/main.tf",
        &RECORDER.replace("= var.value", "= \"uncommitted\""),
    );
    let preview = case.run("succeeded", &["--preview"]);
    for run in [case.expect("succeeded", &["retry", &preview.id]), preview] {
        assert_has(run.show().to_string(), "uncommitted");
    }
    case.expect("succeeded", &["run", "@ID@"]);
    assert_eq!(case.read("applied"), "v1\n");

    // A file can name any of its team's secrets, so it takes the team's own rights, whatever team it says.
    let outsider = stack().exports_of("viewer");
    for text in [pipeline, unattended()] {
        case.write("pipeline.yaml", &text);
        assert_eq!(
            case.json_as(&outsider, &["run", "pipeline.yaml", "--preview"])
                .refusal(),
            "forbidden"
        );
    }
    let request = json!({"pipeline": case.id, "definition": {"text": case.read("pipeline.yaml"), "uploads": {}}});
    assert_eq!(stack().api("POST", "/runs", &[], request).0, 400);
}

#[test]
fn a_protected_resource_cannot_be_forgotten_moved_away_or_left_out_of_a_pushed_state() {
    let case = Case::with(
        "protected",
        &unattended(),
        "variable \"value\" {}\nresource \"terraform_data\" \"precious\" {}",
    );
    case.run("succeeded", &[]);
    for (harm, blocks) in [
        (
            "forget",
            "removed {\n from = terraform_data.precious\n lifecycle { destroy = false }\n}",
        ),
        (
            "move",
            "moved {\n from = terraform_data.precious\n to = terraform_data.plain\n}\nresource \"terraform_data\" \"plain\" {}",
        ),
    ] {
        case.write("tf/main.tf", &format!("variable \"value\" {{}}\n{blocks}"));
        assert_has(
            case.run("failed", &[]).message(),
            &format!("protected: the plan would {harm} terraform_data.precious"),
        );
    }
    let mut state = case.state();
    state["resources"] = json!([]);
    case.write("empty.tfstate", &state.to_string());
    assert_eq!(
        case.expect("failed", &["state", "push", "@ID@", "empty.tfstate"])
            .code(),
        "policy_denied"
    );
}
