//! OpenTofu's state encryption, on a state that plangate manages.

use serde_json::{Value, json};

use crate::support::*;

const PASSPHRASE: &str = "correct-horse-battery-staple";
/// It is only ever in the state: no configuration, variable or change of the second run holds it.
const IN_THE_STATE: &str = "resource \"random_pet\" \"name\" { length = 6 }";

/// `more` goes in the `state` block.
pub fn encryption(passphrase: &str, more: &str) -> String {
    format!(
        r#"
terraform {{
  encryption {{
    key_provider "pbkdf2" "key" {{
      passphrase = {passphrase}
      iterations = 200000
    }}
    method "aes_gcm" "method" {{ keys = key_provider.pbkdf2.key }}
    method "unencrypted" "plain" {{}}
    state {{
      method = method.aes_gcm.method
      {more}
    }}
  }}
}}
"#
    )
}

fn stored_state(case: &Case) -> Value {
    serde_json::from_slice(&stack().object(&case.fill("state/@ID@/terraform.tfstate"))).unwrap()
}

/// Every object under `prefix`, as it is stored.
fn objects(prefix: &str) -> Vec<(String, String)> {
    let listing =
        String::from_utf8(stack().object(&format!("?list-type=2&prefix={prefix}"))).unwrap();
    let keys = listing
        .split("<Key>")
        .skip(1)
        .map(|rest| rest.split_once("</Key>").unwrap().0);
    keys.map(|key| {
        (
            key.to_owned(),
            String::from_utf8_lossy(&stack().object(key)).into_owned(),
        )
    })
    .collect()
}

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

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_encrypted_state_is_operated_on_and_stays_encrypted() {
    let objects_of_two =
        "resource \"random_pet\" \"name\" { length = 6 }\nresource \"terraform_data\" \"x\" {}";
    let configuration = encryption(&format!("\"{PASSPHRASE}\""), "") + objects_of_two;
    let case = Case::with("cut", &applying("source: {path: ./tf}"), &configuration);
    let logs = case.run("succeeded", &[]).logs();
    let created = logs
        .lines()
        .find(|line| line.contains("random_pet.name: Creation complete"));
    let name = created
        .unwrap()
        .split_once("[id=")
        .unwrap()
        .1
        .trim_end_matches(']');

    case.expect(
        "succeeded",
        &[
            "state",
            "mv",
            "@ID@",
            "terraform_data.x",
            "terraform_data.y",
        ],
    );
    assert_eq!(
        crate::surgery::addresses(&case, "@ID@"),
        json!(["random_pet.name", "terraform_data.y"])
    );
    assert!(stored_state(&case)["encrypted_data"].is_string());
    let of_runs = case.runs_of("@ID@").into_iter().flat_map(|run| {
        ["plans", "runs", "outputs"].map(|folder| format!("{folder}/{}/", text(&run["id"])))
    });
    let own = ["state", "snapshots", "revisions"].map(|folder| format!("{folder}/{}/", case.id));
    for (key, content) in of_runs.chain(own).flat_map(|prefix| objects(&prefix)) {
        assert!(
            key.contains("/log") || !content.contains(name),
            "{key} holds part of the state in the clear"
        );
    }
}
