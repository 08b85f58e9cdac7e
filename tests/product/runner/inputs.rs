//! Var files, flags and the other inputs of a plan.

use serde_json::json;

use crate::support::*;

#[test]
fn var_files_win_in_order_and_their_values_stay_data() {
    let keys = r#"
source: {path: ./tf}
vars: {e: vars, version_: 1.10, nested: {ratio: 0.50, tag: 2.0}, long: LONG}
var_files:
  - first.tfvars
  - ../env/<+pipeline.variables.tier>.tfvars.json
  - {path: absent.tfvars, optional: true}
  - {source: {path: ./elsewhere}, paths: [third.tfvars]}
  - content: |
      # <+not.an.expression>
      d = "inline"
      e = "inline"
      quoted = "<+pipeline.variables.value>"
      bare = <+pipeline.variables.value>
      here = <<END
      <+pipeline.variables.value>
      END
"#;
    let pipeline = applying(&keys.replace("LONG", &"x".repeat(200_000)))
        .replace("{value: v1}", "{value: v1, tier: dev}");
    let names = [
        "auto", "a", "b", "c", "d", "e", "quoted", "bare", "here", "long",
    ];
    let configuration = names
        .map(|name| format!("variable \"{name}\" {{}}\n"))
        .concat()
        + r#"
        variable "version_" { type = string }
        variable "nested" { type = object({ratio = number, tag = string}) }
        output "order" { value = [var.auto, var.a, var.b, var.c, var.d, var.e] }
        output "given" { value = [var.quoted, var.bare, trimsuffix(var.here, "\n")] }
        output "kept" { value = [var.version_, var.nested, length(var.long)] }
    "#;
    let case = Case::with("files", &pipeline, &configuration);
    let all = |names: &str, value: &str| {
        names
            .split(' ')
            .map(|name| format!("{name} = \"{value}\"\n"))
            .collect::<String>()
    };
    case.write("tf/terraform.tfvars", &all("auto a b c d e", "auto"));
    case.write("tf/first.tfvars", &all("a b c d e", "first"));
    case.write(
        "env/dev.tfvars.json",
        r#"{"b": "second", "c": "second", "d": "second"}"#,
    );
    case.write("elsewhere/third.tfvars", &all("c d e", "third"));

    let sly = "\"\nEND\ne = \"${file(\"/etc/passwd\")}\" %{ if true } \\ é";
    case.run("succeeded", &["--var", &format!("value={sly}")]);
    assert_eq!(
        case.outputs(),
        json!({
            "order": ["auto", "first", "second", "third", "inline", "vars"],
            "given": [sly, sly, sly],
            "kept": ["1.10", {"ratio": 0.5, "tag": "2.0"}, 200_000],
        })
    );
    assert_has(
        case.run("failed", &["--var", "tier=prod"]).message(),
        "`../env/prod.tfvars.json` cannot be used: it is not in the source",
    );
}

#[test]
fn files_as_windows_saves_them_give_the_same_run() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@:
    <<: &common {source: {path: ./café crème, folder: my app}}
    var_files: [été 1.tfvars, b.json, {content: \"c = <<E\\nç\\nE\\n\"}]
steps:
  - {apply: @ID@, with: *common}
";
    let case = Case::new("saved");
    let files = [
        ("pipeline.yaml", pipeline),
        (
            "café crème/my app/été 1.tfvars",
            "a = <<END\nun\ndeux é\nEND\n",
        ),
        ("café crème/my app/b.json", "{\n\"b\": \"ü\"\n}\n"),
        ("café crème/my app/x.auto.tfvars.json", "{\n\"d\": 1\n}\n"),
    ];
    let variables = ["a", "b", "c", "d"]
        .map(|name| format!("variable \"{name}\" {{}}\n"))
        .concat();
    case.write(
        "café crème/my app/main.tf",
        &(variables + "output \"all\" { value = [var.a, var.b, var.c, var.d] }"),
    );
    files.iter().for_each(|(name, text)| {
        case.write(name, &format!("\u{feff}{}", text.replace('\n', "\r\n")))
    });
    case.run("succeeded", &[]);
    assert_eq!(
        case.outputs()["all"],
        json!(["un\ndeux é\n", "ü", "ç\n", 1])
    );

    std::fs::write(case.path(files[1].0), b"\xff\xfea\0 \0=\0 \x001\0").unwrap();
    let run = case.run("failed", &[]);
    assert_has(run.message(), "`été 1.tfvars` cannot be used");
    assert_has(run.message(), "UTF-8");
}

#[test]
fn an_ephemeral_variable_reaches_the_apply_and_nothing_else() {
    let configuration = r#"
        variable "value" {}
        variable "token" { ephemeral = true }
        variable "other" { ephemeral = true }
        resource "terraform_data" "x" {
          triggers_replace = var.value
          provisioner "local-exec" { command = "echo ${var.token} ${var.other} ${var.value} >> @DIR@/applied" }
        }
    "#;
    for engine in ["opentofu", "terraform@1.15.5"] {
        engine.contains('@').then(|| hosts().release(engine));
        let keys = format!(
            "source: {{path: ./tf}}\nengine: {engine}\nvar_files: [a.tfvars]\nvars: {{value: v2, token: <+secrets.getValue('@ID@-token')>}}"
        );
        let case = Case::with("ephemeral", &applying(&keys), configuration);
        case.write("tf/terraform.tfvars", "value = \"v0\"");
        case.write("tf/a.tfvars", "value = \"v1\"\nother = \"from-a-file\"");
        case.create_secret("token", "short-lived");
        let run = case.run("succeeded", &[]);
        assert_eq!(case.read("applied"), "short-lived from-a-file v2\n");
        let export = case
            .plangate(&["show", &run.id, "--export", "json"])
            .exits(0)
            .stdout;
        assert!(
            ![run.logs(), case.state().to_string(), export]
                .concat()
                .contains("short-lived")
        );
    }
}

#[test]
fn flags_reach_the_engine_and_refresh_can_be_skipped() {
    let configuration = r#"
        resource "local_file" "x" {
          filename = "@DIR@/file"
          content  = "made"
        }
        resource "terraform_data" "alone" {
          count = 3
          provisioner "local-exec" { command = "mkdir @DIR@/busy && sleep 0.3 && rmdir @DIR@/busy" }
        }
    "#;
    let keys = "source: {path: ./tf}\nflags: {init: [-upgrade], plan: [-compact-warnings], apply: [-parallelism=1, -auto-approve]}";
    let case = Case::with("flags", &applying(keys), configuration);
    case.run("succeeded", &[]);
    case.remove("file");
    case.write(
        "pipeline.yaml",
        &applying("source: {path: ./tf}\nrefresh: false"),
    );
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false
    );

    case.write(
        "pipeline.yaml",
        &applying("source: {path: ./tf}\nflags: {apply: [-lock=false]}\nvar_file: []"),
    );
    assert_has(
        case.plangate(&["validate", "pipeline.yaml"])
            .exits(2)
            .stderr,
        "did you mean `var_files`?",
    );
    case.write(
        "pipeline.yaml",
        &applying("source: {path: ./tf}\nflags: {apply: [-lock=false]}"),
    );
    assert_has(
        case.plangate(&["validate", "pipeline.yaml"])
            .exits(2)
            .stderr,
        ":8:21: `-lock` is refused",
    );
}
