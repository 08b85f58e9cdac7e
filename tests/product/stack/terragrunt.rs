//! Terragrunt units, with the real program.

use serde_json::json;

use crate::{fixtures::monorepos::from_a_bare_repository, support::*};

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
