//! Groups of real plans, and the terminal of a run of many provisioners.

use serde_json::Value;

use crate::support::*;

const PIPELINE: &str = "
name: @ID@
discover: [{source: {path: ./tf}, environments: 'env/*.tfvars'}]
";

const ROOT: &str = r#"
variable "size" {}
variable "release" { default = 1 }
variable "key" {
  sensitive = true
  default   = "the same key"
}
resource "terraform_data" "server" {
  triggers_replace = { image = "app:${var.release}", key = var.key }
  input            = "${var.size}-${var.release}"
}
"#;

fn environments(name: &str) -> Case {
    let case = Case::with(name, PIPELINE, ROOT);
    for (environment, size) in [("dev", "tiny"), ("qa", "small"), ("prod", "large")] {
        case.write(
            &format!("tf/env/{environment}.tfvars"),
            &format!("size = \"{size}\""),
        );
    }
    case
}

/// The environments of each group.
fn groups(case: &Case, view: &Value) -> Vec<String> {
    let names = |group: &Value| {
        let ids: Vec<&str> = items(&group["provisioners"]).iter().map(text).collect();
        ids.join(" ").replace(&case.fill("@ID@-"), "")
    };
    items(&view["groups"]).iter().map(names).collect()
}

#[test]
fn one_change_to_three_environments_is_one_question_and_a_differing_secret_stands_out() {
    let case = environments("alike");
    // With nothing live, no variable has been left alone.
    let first = case.run("awaiting_approval", &[]);
    assert_eq!(groups(&case, &first.view), ["dev", "prod", "qa"]);
    first.approve_all();

    case.write("tf/main.tf", &ROOT.replace("default = 1", "default = 2"));
    let ran = case
        .at_terminal(&["yes"], &["run", "pipeline.yaml"])
        .exits(0);
    let screen = without_spacing(&(ran.stdout + &ran.stderr));
    assert_eq!(
        screen.matches(&without_spacing("Plan for")).count(),
        1,
        "{screen}"
    );
    assert!(!screen.contains("Initializing"), "{screen}");
    for line in [
        "provisioner var.size @ID@-dev tiny @ID@-prod large @ID@-qa small",
        "@ID@-qa 1 to replace applied",
    ] {
        assert_has(&screen, &without_spacing(&case.fill(line)));
    }

    case.write("tf/main.tf", &ROOT.replace("the same key", "a second key"));
    case.write(
        "tf/env/qa.tfvars",
        "size = \"small\"\nkey = \"another key\"",
    );
    let preview = case.expect("succeeded", &["preview", "pipeline.yaml"]);
    assert_eq!(groups(&case, &preview.view), ["qa", "dev prod"]);
    assert!(!preview.show().to_string().contains("another key"));
}

#[test]
fn the_engines_lines_come_on_failure_or_on_request() {
    let case = environments("quiet");
    case.write("tf/env/qa.tfvars", "");
    let quiet = case.plangate(&["preview", "pipeline.yaml"]).exits(1);
    assert_has(&quiet.stdout, "failed (2 planned, 1 failed)");
    assert_has(&quiet.stderr, "No value for required variable");
    let has_lines_of =
        |ran: &Ran, id: &str| ran.stderr.contains(&case.fill(&format!("  @ID@-{id} | ")));
    assert!(
        has_lines_of(&quiet, "qa") && !has_lines_of(&quiet, "dev"),
        "{}",
        quiet.stderr
    );

    let verbose = case
        .plangate(&["preview", "pipeline.yaml", "--verbose"])
        .exits(1);
    assert!(has_lines_of(&verbose, "dev"));
}
