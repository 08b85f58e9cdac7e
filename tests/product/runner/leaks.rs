//! Secrets that only an earlier run or a later plan knows of, and text that could hide what follows it.

use crate::support::*;

/// All that someone who may view the run can read.
fn readable(case: &Case, run: &Run<'_>) -> String {
    let forms: [&[&str]; 5] = [
        &["show", &run.id],
        &["show", &run.id, "--format", "markdown"],
        &["show", &run.id, "--format", "html"],
        &["show", &run.id, "--export", "text"],
        &["logs", &run.id],
    ];
    forms
        .map(|arguments| case.plangate(arguments).exits(0).stdout)
        .concat()
}

#[test]
fn a_secret_that_is_no_longer_passed_stays_hidden_while_the_state_has_it() {
    let secret = "correct-horse-battery";
    let with_secret = "source: {path: ./tf}\nvars: {password: '<+secrets.getValue(\"@ID@\")>'}";
    let uses = r#"
variable "password" {}
resource "terraform_data" "host" {}
resource "terraform_data" "first" { input = var.password }
resource "terraform_data" "second" { input = "db://${var.password}@${terraform_data.host.id}" }
"#;
    let case = Case::with("dropped", &applying(with_secret), uses);
    stack().set_secret(&case.id, secret);
    case.run("succeeded", &[]);

    case.write("pipeline.yaml", &applying("source: {path: ./tf}"));
    stack().set_secret(&case.id, "a-later-value");
    let kept = "resource \"terraform_data\" \"second\" {\n  lifecycle { ignore_changes = all }\n}";
    for (configuration, deleted) in [(kept, "first"), ("output \"none\" { value = 1 }", "second")] {
        case.write("tf/main.tf", configuration);
        let shown = readable(&case, &case.run("succeeded", &[]));
        assert_has(&shown, &format!("delete  terraform_data.{deleted}"));
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[test]
fn a_variable_that_a_plan_finds_sensitive_is_in_no_scripts_log() {
    let pipeline = "
name: @ID@
variables: {token: {}, region: {}}
provisioners:
  @ID@: {source: {path: ./tf}, vars: {token: <+pipeline.variables.token>, region: <+pipeline.variables.region>}}
steps:
  - script: echo before <+pipeline.variables.token> <+pipeline.variables.region>
  - apply: @ID@
  - script: echo after <+pipeline.variables.token> <+pipeline.variables.region>; exit 1
";
    let configuration = "variable \"token\" { sensitive = true }\nvariable \"region\" {}\noutput \"region\" { value = var.region }";
    let case = Case::with("run-variable", pipeline, configuration);
    let run = case.run(
        "failed",
        &["--var", "token=tok-12345678", "--var", "region=eu-west-1"],
    );
    let shown = readable(&case, &run);
    assert!(!shown.contains("tok-12345678"), "{shown}");
    let logs = run.logs();
    let echoes = logs
        .lines()
        .filter(|line| line.starts_with("before ") || line.starts_with("after "));
    assert_eq!(
        echoes.filter(|line| line.ends_with(" eu-west-1")).count(),
        2,
        "{logs}"
    );
}

#[test]
fn a_control_character_is_shown_as_an_escape_and_hides_nothing() {
    let steps = r"steps:
  - plan: @ID@
  - script: printf '\033[31mbefore\033[0m\n\033]after\nTHE REAL ERROR\n'
  - approval: Release <+pipeline.variables.value>. THIS DROPS THE DATABASE.
  - apply: @ID@
";
    let configuration = r#"
variable "value" {}
resource "terraform_data" "a" { input = "note\n${var.value}\n" }
resource "terraform_data" "database" { count = var.value == "v1" ? 1 : 0 }
"#;
    let case = Case::with("escapes", &format!("{PIPELINE}{steps}"), configuration);
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    let run = case.run("awaiting_approval", &["--var", "value=v2\u{1b}]\u{202e}"]);
    let shown = readable(&case, &run);
    assert!(!shown.contains(['\u{1b}', '\u{202e}']), "{shown:?}");
    assert_has(&shown, "will be destroyed");
    assert_has(&shown, "before\n\\u{1b}]after\nTHE REAL ERROR");
    assert_eq!(
        shown
            .matches(r"Release v2\u{1b}]\u{202e}. THIS DROPS THE DATABASE.")
            .count(),
        3,
        "{shown}"
    );
    case.json(&["cancel", &run.id]).exits(0);
}
