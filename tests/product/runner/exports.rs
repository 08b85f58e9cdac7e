use serde_json::Value;

use crate::support::*;

#[test]
fn later_steps_and_show_get_the_plan_with_nothing_sensitive() {
    let pipeline = r#"
name: @ID@
team: web
provisioners:
  @ID@: {source: {path: ./tf}, var_files: [secret.tfvars]}
steps:
  - plan: @ID@
  - script: |
      cd /
      cp <+steps.plan.outputs.json_file> @DIR@/plan.json
      cp <+steps.plan.outputs.text_file> @DIR@/plan.txt
      echo <+steps.plan.outputs.json> > @DIR@/where
    when: <+steps.plan.outputs.exit_code> == 2 && <+steps.plan.outputs.changes.create> == 2
  - {plan: @ID@, id: again}
"#;
    let configuration = r#"
        variable "password" { sensitive = true }
        variable "pin" { sensitive = true }
        resource "terraform_data" "secret" { input = {password = var.password, pin = var.pin, user = "admin"} }
        resource "terraform_data" "copy" { input = "db://${nonsensitive(var.password)}@host" }
    "#;
    let case = Case::with("exports", pipeline, configuration);
    case.write("tf/secret.tfvars", "password = \"hunter2\"\npin = \"q7z\"");
    let run = case.run("succeeded", &[]);

    let show = |form: &str, step: &str| {
        case.plangate(&["show", &run.id, "--export", form, "--step", step])
    };
    let (json, words) = (
        show("json", "plan").exits(0).stdout,
        show("text", "plan").exits(0).stdout,
    );
    assert_eq!(
        [json.trim(), words.trim()],
        [case.read("plan.json").trim(), case.read("plan.txt").trim()]
    );
    let key = case
        .read("where")
        .trim()
        .replace(&format!("s3://{}/", stack().bucket), "");
    assert_eq!(stack().object(&key), json.trim().as_bytes());
    let plan: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        plan["resource_changes"][1]["change"]["after"]["input"]["user"],
        "admin"
    );
    assert_has(&words, "# terraform_data.copy will be created");
    for text in [&json, &words] {
        assert_has(text, "db://(sensitive)@host");
        assert!(!text.contains("hunter2") && !text.contains("q7z"), "{text}");
    }

    assert_eq!(show("text", "again").exits(0).stdout, words);
    assert_has(
        case.plangate(&["show", &run.id, "--export", "json"])
            .exits(1)
            .stderr,
        "main/plan, main/again",
    );
    let viewer = |form: &str| {
        case.json_as(
            &stack().exports_of("viewer"),
            &["show", &run.id, "--export", form, "--step", "plan"],
        )
    };
    viewer("text").exits(0);
    assert_eq!(viewer("json").refusal(), "forbidden");
}
