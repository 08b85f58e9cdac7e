//! Terragrunt units, with the real program.

use serde_json::json;

use crate::support::*;

const UNIT: &str = r#"
terraform {
  source = "git::file://@DIR@/library//app?ref=main"
  extra_arguments "more" {
    commands  = ["plan"]
    arguments = ["-var", "size=large", "-lock-timeout=1m"]
  }
  before_hook "note" {
    commands = ["plan", "apply"]
    execute  = ["sh", "-c", "echo before $TG_CTX_COMMAND >> @DIR@/ran"]
  }
  after_hook "note" {
    commands = ["apply"]
    execute  = ["sh", "-c", "echo after $TG_CTX_COMMAND >> @DIR@/ran"]
  }
}
generate "more" {
  path      = "more.tf"
  if_exists = "overwrite"
  contents  = "output \"generated\" { value = true }"
}
dependency "network" {
  config_path  = "../network"
  mock_outputs = { name = "mock" }
}
inputs = { network = dependency.network.outputs.name }
"#;

fn module(version: &str) -> String {
    format!(
        "variable \"network\" {{}}\nvariable \"size\" {{}}\nresource \"terraform_data\" \"x\" {{ input = \"{version} ${{var.size}} ${{var.network}}\" }}\noutput \"all\" {{ value = terraform_data.x.output }}"
    )
}

#[test]
fn a_unit_has_mock_outputs_only_in_a_preview_and_rolls_back_to_the_module_that_it_had() {
    hosts().release_terragrunt();
    let case = Case::new("unit");
    case.write("library/app/main.tf", &module("v1"));
    case.commit_in("library");
    case.write("live/app/terragrunt.hcl", UNIT);
    case.write("live/network/terragrunt.hcl", "");
    case.write(
        "live/network/main.tf",
        "output \"name\" { value = \"real\" }",
    );
    let pipeline = "
name: @ID@
allow_skip: ['*']
provisioners:
  @ID@: {source: {path: ./live, folder: app}}
  @ID@-network: {source: {path: ./live, folder: network}, tools: [terragrunt]}
";
    case.write("pipeline.yaml", pipeline);
    // The command fetches a Terragrunt of its own the first time, and for that it must trust the machine's authorities.
    let mut first = case.command(&stack().exports, &["register", "pipeline.yaml"]);
    first.env_remove("SSL_CERT_FILE");
    case.finish(first).exits(0);
    let preview = case.run("succeeded", &["--preview", "--stage", "@ID@"]);
    assert_has(
        preview.view["plans"][0]["findings"].to_string(),
        "MOCK OUTPUTS",
    );
    assert_has(
        case.run("failed", &["--stage", "@ID@"]).message(),
        "no outputs",
    );

    case.remove("ran");
    let run = case
        .expect("awaiting_approval", &["run", "@ID@"])
        .approve_all();
    assert_eq!(run.planned(), ["@ID@-network", "@ID@"]);
    assert_eq!(
        case.outputs(),
        json!({"all": "v1 large real", "generated": true})
    );
    assert_eq!(case.read("ran"), "before plan\nbefore apply\nafter apply\n");

    case.write("library/app/main.tf", &module("v2"));
    case.commit_in("library");
    let check = case.json(&["drift", "check", "@ID@"]).exits(0).json();
    assert_eq!(check["plans"][0]["has_changes"], false);
    case.expect("awaiting_approval", &["run", "@ID@", "--stage", "@ID@"])
        .approve_all();
    assert_eq!(case.outputs()["all"], "v2 large real");
    case.expect("awaiting_approval", &["rollback", "@ID@"])
        .approve_all();
    assert_eq!(case.outputs()["all"], "v1 large real");
}
