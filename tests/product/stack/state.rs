use crate::{
    fixtures::{encryption::encryption, state::lose_the_backend},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn an_encrypted_state_is_kept_even_if_the_unlock_fails_and_can_be_dismissed() {
    let stack = stack();
    let keys = format!(
        "source: {{path: ./tf}}\nlock_timeout: 2s\nbackend_config: {{bucket: @ID@, key: app.tfstate, use_lockfile: true, use_path_style: true}}\n\
         env: {{AWS_ACCESS_KEY_ID: {}, AWS_SECRET_ACCESS_KEY: '<+secrets.getValue(\"@ID@-key\")>'}}",
        stack.exports["AWS_ACCESS_KEY_ID"]
    );
    let configuration = format!(
        "terraform {{\n backend \"s3\" {{}}\n}}\n{}{RECORDER}",
        encryption("\"correct-horse-battery-staple\"", "")
    );
    let case = Case::with("read-only", &applying(&keys), &configuration);
    case.create_secret("key", &stack.exports["AWS_SECRET_ACCESS_KEY"]);
    stack.aws.s3("PUT", &case.id, "", Vec::new()).ok();
    let kept = lose_the_backend(&case, &[&["PUT /@ID@/"], &["DELETE /@ID@/"]]);
    let state = case
        .plangate(&["state", "pull", "@ID@", "--version", &kept])
        .exits(0)
        .json();
    assert!(state["encrypted_data"].is_string(), "{state}");

    stack
        .aws
        .s3("DELETE", &case.id, "app.tfstate.tflock", Vec::new())
        .ok();
    assert_has(case.run("failed", &[]).message(), "has not been pushed");
    case.json(&["state", "dismiss", "@ID@"]).exits(0);
    case.run("succeeded", &[]);
    assert_eq!(case.read("applied"), "v1\nv1\n");
}
