//! Terragrunt units, with the real program.

use serde_json::json;

use crate::{monorepos::from_a_bare_repository, support::*};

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

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_generated_backend_is_kept_with_terraform_too() {
    hosts().release_terragrunt();
    hosts().release("terraform@1.15.5");
    let roles = "roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}";
    let keys =
        format!("source: {{path: ./tf}}\ntools: [terragrunt]\nengine: terraform@1.15.5\n{roles}");
    let case = Case::with(
        "generated",
        &applying(&keys),
        "resource \"terraform_data\" \"x\" {}",
    );
    let unit = r#"
remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket                      = "@ID@"
    key                         = "unit.tfstate"
    region                      = "us-east-1"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
"#;
    case.write("tf/terragrunt.hcl", unit);
    stack().aws.s3("PUT", &case.id, "", Vec::new()).ok();
    stack().role_that_may(&case.fill("@ID@-read"), json!(["s3:Get*", "s3:ListBucket"]));
    stack().role_that_may(&case.fill("@ID@-write"), json!("s3:*"));
    case.run("succeeded", &[]);
    assert_has(
        String::from_utf8(
            stack()
                .aws
                .s3("GET", &case.id, "unit.tfstate", Vec::new())
                .ok(),
        )
        .unwrap(),
        "terraform_data",
    );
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
    case.expect("succeeded", &["destroy", "@ID@"]);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_example_is_applied_with_init_and_one_run_and_a_push_plans_what_it_touches() {
    hosts().release_terragrunt();
    let case = Case::new("grunt");
    let (git_host, first) = from_a_bare_repository(&case, "terragrunt");
    assert_eq!(
        case.outputs_of("@ID@-live-prod-app"),
        json!({"place": "app-prod in network-prod"})
    );

    let module = case
        .read("host/acme/infra/modules/app/main.tf")
        .replace(" in ", " on ");
    git_host.push(&[("modules/app/main.tf", &module)]);
    let second = case
        .await_run("@ID@", |run| run["id"] != first.id)
        .approve_all();
    assert_eq!(
        second.planned(),
        ["@ID@-live-dev-app", "@ID@-live-prod-app"]
    );
}
