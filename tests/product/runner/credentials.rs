//! Plan reads, apply writes, and secrets stay in.

use crate::support::*;

#[test]
fn a_ref_that_is_not_protected_can_only_be_previewed_and_gets_nothing_of_the_apply() {
    let pipeline = r#"
name: @ID@
provisioners:
  @ID@:
    source: {git: '@DIR@/repo', branch: main}
    plan_env: {PHASE: reading}
    apply_env: {PHASE: writing, KEY: '<+secrets.getValue("@ID@-key")>'}
"#;
    let case = Case::with("refs", &trusted(pipeline), "");
    case.create_secret("key", "apply-only");
    let configuration = r#"
        data "local_command" "look" {
          command   = "sh"
          arguments = ["-c", "echo plan $PHASE $KEY >> @DIR@/seen"]
        }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo apply $PHASE $KEY >> @DIR@/seen" }
        }
    "#;
    case.write("repo/main.tf", configuration);
    let merged = case.commit();
    case.write("repo/later.tf", "");
    case.commit();
    let branch = "feature/$(touch${IFS}x)'\"";
    case.git(&["switch", "--create", branch]);
    case.write("repo/unreviewed.tf", "");
    let unmerged = case.commit();

    for name in [branch, &unmerged] {
        assert_eq!(
            case.run("failed", &["--ref", name]).code(),
            "unprotected_ref"
        );
    }
    assert_has(
        case.run("failed", &["--ref", "--upload-pack=false", "--preview"])
            .message(),
        "couldn't find remote ref --upload-pack=false",
    );
    assert_eq!(
        case.json(&["run", "@ID@", "--ref", "a\nb"])
            .exits(2)
            .refusal(),
        "invalid_request"
    );
    assert_eq!(case.read("seen"), "");

    let waiting = case.run("awaiting_approval", &["--ref", &merged[..12]]);
    let preview = case.run("succeeded", &["--ref", branch, "--preview"]);
    assert_eq!(preview.steps(), ["plan:succeeded"]);
    assert_eq!(
        [
            &waiting.view["plans"][0]["commit"],
            &preview.view["plans"][0]["commit"]
        ],
        [&merged, &unmerged]
    );
    assert!(
        !String::from_utf8_lossy(&stack().object(&format!("runs/{}/spec.json", preview.id)))
            .contains("-key")
    );
    waiting.approve().reaches("succeeded");
    assert_eq!(
        case.read("seen"),
        "plan reading\nplan reading\napply writing apply-only\n"
    );
}
