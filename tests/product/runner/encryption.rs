//! OpenTofu's state encryption, on a state that plangate manages.

use serde_json::json;

use crate::{
    fixtures::encryption::{PASSPHRASE, encryption, objects, stored_state},
    support::*,
};

/// It is only ever in the state: no configuration, variable or change of the second run holds it.
const IN_THE_STATE: &str = "resource \"random_pet\" \"name\" { length = 6 }";

#[test]
fn with_the_passphrase_under_vars_it_is_applied_rolled_back_and_destroyed_and_no_plain_copy_is_kept()
 {
    let keys = "source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>, passphrase: '<+secrets.getValue(\"@ID@-phrase\")>'}";
    let variable =
        "variable \"passphrase\" { sensitive = true }\nlocals { phrase = var.passphrase }";
    let configuration = [
        &encryption("local.phrase", ""),
        variable,
        IN_THE_STATE,
        RECORDER,
    ]
    .join("\n");
    let case = Case::with("encrypted", &applying(keys), &configuration);
    case.create_secret("phrase", PASSPHRASE);
    let first = case.run("succeeded", &[]);
    let second = case.run("succeeded", &["--var", "value=v2"]);
    assert_eq!(case.outputs()["value"], "v2");
    assert!(stored_state(&case)["encrypted_data"].is_string());

    let logs = first.logs();
    let created = logs
        .lines()
        .find(|line| line.contains("random_pet.name: Creation complete"))
        .unwrap();
    let name = created.split_once("[id=").unwrap().1.trim_end_matches(']');
    let folders =
        ["state", "snapshots", "revisions"].map(|folder| format!("{folder}/{}/", case.id));
    let of_run = ["plans", "runs", "outputs"].map(|folder| format!("{folder}/{}/", second.id));
    let kept: Vec<_> = folders
        .iter()
        .chain(&of_run)
        .flat_map(|prefix| objects(prefix))
        .collect();
    assert!(kept.len() > 5, "{kept:?}");
    // A log says which resources it refreshed, as the engine's own output does.
    for (key, content) in kept.iter().filter(|(key, _)| !key.contains("/log")) {
        assert!(
            !content.contains(name),
            "{key} holds part of the state in the clear"
        );
    }

    case.expect("succeeded", &["rollback", "@ID@"]);
    assert_eq!(case.read("applied"), "v1\nv2\nv1\n");
    assert_eq!(
        case.json(&["drift", "check", "@ID@"]).exits(0).json()["drift"],
        "clean"
    );
    let destroyed = case.expect("succeeded", &["destroy", "@ID@"]);
    assert_eq!(destroyed.view["plans"][0]["changes"]["delete"], 2);
}

#[test]
fn with_the_passphrase_under_env_a_plain_state_is_migrated_through_a_fallback() {
    let keys = "source: {path: ./tf}\nvars: {value: <+pipeline.variables.value>}";
    let case = Case::with("migrated", &applying(keys), RECORDER);
    case.run("succeeded", &[]);
    let block = encryption(
        &format!("\"{PASSPHRASE}\""),
        "fallback { method = method.unencrypted.plain }",
    );
    let settings = block
        .split_once("encryption {")
        .unwrap()
        .1
        .rsplitn(3, '}')
        .last()
        .unwrap();
    case.create_secret("settings", settings);
    let env = "env: {TF_ENCRYPTION: '<+secrets.getValue(\"@ID@-settings\")>'}";
    case.write("pipeline.yaml", &applying(&format!("{keys}\n{env}")));
    case.run("succeeded", &["--var", "value=v2"]);
    assert!(stored_state(&case)["encrypted_data"].is_string());
    assert_eq!(case.outputs(), json!({"value": "v2"}));
    assert_eq!(
        case.run("succeeded", &["--var", "value=v2"]).view["plans"][0]["changes"]["create"],
        0
    );
    assert_eq!(case.read("applied"), "v1\nv2\n");
}
