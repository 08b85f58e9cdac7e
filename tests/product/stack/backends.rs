//! Stacks that keep their state in a backend of their own.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const CONFIGURATION: &str = r#"
terraform {
  backend "s3" {
    region                      = "us-east-1"
    use_path_style              = true
    use_lockfile                = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
variable "value" { default = "v1" }
resource "terraform_data" "x" { input = var.value }
output "value" { value = "${terraform.workspace} ${terraform_data.x.output}" }
"#;

/// With a bucket, a role that can only read, and one that can write.
fn own_backend(name: &str, keys: &str) -> Case {
    let roles = "roles: {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}";
    let pipeline = applying(&format!(
        "source: {{path: ./tf}}\nvars: {{value: <+pipeline.variables.value>}}\n{roles}\n{keys}"
    ));
    let case = Case::with(name, &pipeline, CONFIGURATION);
    case.write(
        "tf/backend.hcl",
        "bucket = \"@ID@\"\nkey = \"app.tfstate\"\n",
    );
    case.with_bucket()
}

/// The engine by itself, as its user ran it before.
#[track_caller]
fn tofu(case: &Case, arguments: &[&str]) {
    let mut command = Command::new(installed("tofu"));
    command
        .env_clear()
        .envs(&stack().exports)
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("HOME", case.path(""));
    command.args(arguments).current_dir(case.path("tf"));
    case.finish(command).exits(0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_stack_in_its_own_s3_backend_is_adopted_changed_and_rolled_back_with_no_edit() {
    let case = own_backend("own", "backend_config_files: [backend.hcl]");
    tofu(&case, &["init", "-backend-config=backend.hcl"]);
    tofu(&case, &["apply", "-auto-approve"]);

    case.json(&["register", "pipeline.yaml"]).exits(0);
    case.expect("succeeded", &["adopt", "@ID@"]);
    case.run("succeeded", &["--var", "value=v2"]);
    assert_eq!(case.outputs()["value"], "default v2");
    tofu(&case, &["plan", "-detailed-exitcode", "-var=value=v2"]);
    case.expect("succeeded", &["rollback", "@ID@"]);
    assert_eq!(case.outputs()["value"], "default v1");
    tofu(&case, &["plan", "-detailed-exitcode"]);
}

#[test]
fn a_gated_role_creates_no_workspace_before_an_approval() {
    let keys = "workspace: blue
backend_config: {bucket: @ID@, key: app.tfstate}";
    let case = own_backend("gated-space", keys);
    let gated = case
        .read("pipeline.yaml")
        .replace(&case.fill("@ID@-write"), "behind-a-gate");
    case.write("pipeline.yaml", &gated);
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "forbidden");
    assert_has(run.message(), "behind a gate of the project");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_missing_workspace_is_created_with_the_applys_credentials_and_never_by_a_preview() {
    let keys = "workspace: blue
backend_config: {workspace_key_prefix: spaces}
backend_config_files: [{source: {path: ./tf}, paths: [backend.hcl]}, {content: 'key = \"<+pipeline.name>.tfstate\"'}]";
    let case = own_backend("space", keys);
    let state = || {
        stack()
            .aws
            .s3(
                "GET",
                &case.id,
                &case.fill("spaces/blue/@ID@.tfstate"),
                Vec::new(),
            )
            .status
    };
    assert_eq!(
        case.run("failed", &["--preview"]).code(),
        "workspace_missing"
    );
    assert_eq!(state(), 404);
    assert_has(
        case.run("succeeded", &[]).logs(),
        "Created the workspace blue",
    );
    let (_, resources) = stack().api(
        "GET",
        &case.fill("/provisioners/@ID@/resources"),
        &[],
        json!(null),
    );
    assert_eq!(resources["items"], json!(["terraform_data.x"]));
    assert_eq!(
        (state(), &case.outputs()["value"]),
        (200, &json!("blue v1"))
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_rollback_creates_a_workspace_that_has_gone() {
    let keys = "workspace: blue\nbackend_config: {bucket: @ID@, key: app.tfstate, workspace_key_prefix: spaces}";
    let case = own_backend("gone", keys);
    case.run("succeeded", &[]);
    stack()
        .aws
        .s3("DELETE", &case.id, "spaces/blue/app.tfstate", Vec::new())
        .ok();
    let rollback = case.found(case.json(&["rollback", "@ID@", "--to", "1"]).json());
    assert_has(rollback.logs(), "Created the workspace blue");
    assert_eq!(
        rollback.view["plans"][0]["changes"]["create"], 1,
        "{}",
        rollback.view
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_state_in_its_own_backend_is_pulled_listed_and_operated_on() {
    let case = own_backend("ownstate", "backend_config_files: [backend.hcl]");
    case.run("succeeded", &[]);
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
    let stored: serde_json::Value = serde_json::from_slice(
        &stack()
            .aws
            .s3("GET", &case.id, "app.tfstate", Vec::new())
            .ok(),
    )
    .unwrap();
    assert_eq!(stored["resources"][0]["name"], "y");
    assert_eq!(case.state()["resources"], stored["resources"]);
    assert_eq!(case.addresses("@ID@"), json!(["terraform_data.y"]));
}

#[test]
fn in_the_users_backend_our_dead_runners_lock_is_released_and_anyone_elses_is_named() {
    let stack = stack();
    let settings = format!(
        "    lock_timeout: 2s
    backend_config: {{bucket: @ID@, key: app.tfstate, use_lockfile: true, use_path_style: true}}
    env: {{AWS_ACCESS_KEY_ID: {}, AWS_SECRET_ACCESS_KEY: '<+secrets.getValue(\"@ID@-key\")>'}}
    vars:",
        stack.exports["AWS_ACCESS_KEY_ID"]
    );
    let case = Case::with(
        "backend",
        &trusted(&unattended().replace("    vars:", &settings)),
        &format!("terraform {{\n backend \"s3\" {{}}\n}}\n{RECORDER}"),
    );
    case.create_secret("key", &stack.exports["AWS_SECRET_ACCESS_KEY"]);
    let object = |method: &str, key: &str, body: Value| {
        stack.aws.s3(
            method,
            &case.id,
            key,
            if body.is_null() {
                Vec::new()
            } else {
                body.to_string().into_bytes()
            },
        )
    };
    object("PUT", "", Value::Null).ok();

    let theirs = json!({"ID": "their-lock", "Operation": "OperationTypeApply", "Who": "someone@laptop", "Created": jiff::Timestamp::now().to_string()});
    object("PUT", "app.tfstate.tflock", theirs.clone()).ok();
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "state_locked");
    assert_has(run.message(), "someone@laptop");
    assert_eq!(
        object("GET", "app.tfstate.tflock", Value::Null).json(),
        theirs
    );
    object("DELETE", "app.tfstate.tflock", Value::Null).ok();

    case.write("hold", "");
    let _kill = case
        .inject(json!({"function": "apply-runner", "fault": "kill", "when": "@DIR@/applied", "timeout": 45}));
    let run = case.run("failed", &[]);
    assert_eq!(run.code(), "runner_lost");
    assert_has(run.logs(), "Released the state lock");
    assert_eq!(object("GET", "app.tfstate.tflock", Value::Null).status, 404);

    case.remove("hold");
    let run = case.run("succeeded", &[]);
    let snapshot = case
        .plangate(&[
            "state",
            "pull",
            "@ID@",
            "--version",
            &format!("{}.main.apply.after", run.id),
        ])
        .exits(0)
        .json();
    assert_eq!(
        snapshot["resources"],
        object("GET", "app.tfstate", Value::Null).json()["resources"]
    );
    assert_eq!(case.state()["resources"], snapshot["resources"]);
}

#[test]
fn readers_of_a_state_in_s3_are_planned_with_what_a_preview_would_put_there() {
    let settings = "bucket = \"@ID@\"\nregion = \"us-east-1\"\nuse_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true";
    let network = format!(
        "terraform {{\nbackend \"s3\" {{\n{settings}\nkey = \"net\"\n}}\n}}\nvariable \"cidr\" {{}}\n\
         resource \"terraform_data\" \"vpc\" {{ triggers_replace = var.cidr }}\n\
         output \"cidr\" {{ value = var.cidr }}\noutput \"id\" {{ value = terraform_data.vpc.id }}\noutput \"same\" {{ value = 1 }}"
    );
    let read = |more: &str, key: &str| {
        format!(
            "data \"terraform_remote_state\" \"net\" {{\n{more}\nbackend = \"s3\"\nconfig = {{\n{settings}\nkey = {key}\n}}\n}}\n"
        )
    };
    let resource = |name: &str, output: &str| {
        format!(
            "resource \"terraform_data\" \"{name}\" {{ triggers_replace = data.terraform_remote_state.net{output} }}\n"
        )
    };
    let pipeline = "
name: @ID@
team: trusted
variables: {cidr: old}
provisioners:
  @ID@:
    source: {path: ./tf}
    vars: {cidr: <+pipeline.variables.cidr>}
    roles: &roles {plan: 'arn:aws:iam::000000000000:role/@ID@-read', apply: 'arn:aws:iam::000000000000:role/@ID@-write'}
  @ID@-db: {source: {path: ./db}, roles: *roles}
";
    let case = Case::with("s3-reader", pipeline, &network).with_bucket();
    let own = [
        ("by_cidr", ".outputs.cidr"),
        ("by_id", ".outputs.id"),
        ("same", ".outputs.same"),
    ];
    let own = own.map(|(name, output)| resource(name, output)).concat();
    case.write("db/main.tf", &(read("", "\"net\"") + &own));
    let of_readers = |run: Run<'_>| {
        let shown = run.show();
        let resources = items(&shown["plans"][1]["summary"]["resources"]).iter();
        Vec::from_iter(resources.map(|one| {
            format!(
                "{} {} {}",
                text(&one["address"]),
                text(&one["action"]),
                one["may_be_replaced"] == true
            )
        }))
    };
    // Its state is not there yet.
    assert_eq!(of_readers(case.run("succeeded", &["--preview"])).len(), 3);

    case.write("db/more.tf", "module \"m\" { source = \"./m\" }");
    let each =
        read("for_each = toset([\"net\"])", "each.key") + &resource("x", "[\"net\"].outputs.cidr");
    case.write("db/m/main.tf", &each);
    case.run("awaiting_approval", &[]).approve_all();
    let options = [
        "--preview",
        "--downstream",
        "--stage",
        "@ID@",
        "--var",
        "cidr=new",
    ];
    assert_eq!(
        of_readers(case.run("succeeded", &options)),
        [
            "terraform_data.by_cidr replace false",
            "terraform_data.by_id replace true",
            "module.m.terraform_data.x replace false",
        ]
    );
}
