//! A configuration that was written for AWS, on the local stack: it runs with no edit, and reaches no real account.

use serde_json::{Value, json};

use crate::support::*;

/// A user with a home of their own, whose machine reaches a stand-in for the public registries and nothing else.
struct Newcomer {
    machine: Machine,
    _registry: Server,
}

impl Newcomer {
    fn arrive(name: &str) -> Self {
        let case = Case::new(name);
        let mirror = install("terraform-provider-aws", "6.46.0").join("plugins");
        let registry = Server::start_with("gpg", "registry.py", &[&case.path(""), &mirror]);
        let profiles = "[profile prod]\nsso_account_id = 777788889999\n[sso-session work]\nsso_region = eu-west-1\n";
        case.write("home/.aws/config", profiles);
        case.write("project.yaml", "ca_bundle: ./ca.pem");
        let variables = format!("env HOME=@DIR@/home HTTPS_PROXY={}", registry.host);
        let newcomer = Self {
            machine: Machine::new(case, &variables),
            _registry: registry,
        };
        newcomer
            .machine
            .types("plangate local up --port=0")
            .exits(0);
        newcomer.types(".", "plangate configure project.yaml");
        newcomer
    }

    fn shell(&self, folder: &str, line: &str) -> Ran {
        self.machine
            .types_at_stack(&format!("cd {folder} && {line}"))
    }

    fn types(&self, folder: &str, line: &str) -> Ran {
        self.shell(folder, line).exits(0)
    }

    /// Runs the folder's pipeline, and approves whatever it asks. Returns how often that was.
    fn applies(&self, folder: &str) -> usize {
        let mut ran = self.shell(folder, "plangate --json run pipeline.yaml");
        assert_has(&ran.stderr, "no real account is touched");
        let mut approvals = 0;
        while ran.code == 3 {
            let id = text(&ran.json()["id"]).to_owned();
            ran = self.shell(
                folder,
                &format!("plangate approve {id} >&2 && plangate --json wait {id}"),
            );
            approvals += 1;
        }
        ran.exits(0);
        approvals
    }

    fn outputs(&self, id: &str) -> Value {
        self.types(".", &format!("plangate outputs {id}")).json()
    }
}

const OF_A_LAPTOP: &str = r#"
terraform {
  backend "s3" {
    bucket         = "acme-state"
    key            = "reader"
    region         = "eu-central-1"
    profile        = "prod"
    dynamodb_table = "locks"
    kms_key_id     = "alias/state"
    encrypt        = true
    assume_role    = { role_arn = "arn:aws:iam::999988887777:role/ops/state" }
  }
}
provider "aws" {
  region              = "eu-central-1"
  profile             = "prod"
  allowed_account_ids = ["777788889999"]
  endpoints { sns = "https://sns.nowhere.amazonaws.com" }
}
data "terraform_remote_state" "inbox" {
  backend = "s3"
  config  = { bucket = "example-terraform-state", key = "inbox/prod.tfstate", region = "eu-west-1" }
}
resource "aws_sns_topic" "news" { name = "news" }
output "topic" { value = aws_sns_topic.news.arn }
output "read" { value = data.terraform_remote_state.inbox.outputs.queue_arn }
"#;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn ordinary_aws_modules_are_rolled_out_with_no_edit_and_no_flag() {
    let newcomer = Newcomer::arrive("newcomer");
    let case = &newcomer.machine.case;
    case.copy_example_to("aws", "aws");
    // The stack has no key to their git host.
    case.commit_in("aws");
    case.git_in(
        "aws",
        &["remote", "add", "origin", "git@127.0.0.1:acme/aws.git"],
    );
    newcomer.types("aws", "plangate init");
    assert_eq!(newcomer.applies("aws"), 2);
    let queue = "arn:aws:sqs:eu-west-1:444455556666:inbox-prod";
    assert_eq!(newcomer.outputs("aws-envs-prod")["queue_arn"], queue);
    assert_has(
        case.read("requests"),
        "terraform-provider-aws_6.46.0_linux_amd64.zip",
    );

    // The state, the resources and the roles outlast a restart, so nothing is left to change.
    newcomer.types(".", "plangate local down && plangate local up");
    assert_eq!(newcomer.applies("aws"), 0);

    case.write("reader/main.tf", OF_A_LAPTOP);
    newcomer.types("reader", "plangate init");
    assert_eq!(newcomer.applies("reader"), 1);
    let topic = "arn:aws:sns:eu-central-1:777788889999:news";
    assert_eq!(
        newcomer.outputs("reader"),
        json!({"topic": topic, "read": queue})
    );

    // It has no provider block, and then gets roles that exist only in a real account.
    let bare = "resource \"aws_sns_topic\" \"one\" { name = \"one\" }\noutput \"topic\" { value = aws_sns_topic.one.arn }";
    let roles = "--plan-role arn:aws:iam::222233334444:role/plan --apply-role arn:aws:iam::222233334444:role/apply";
    for (folder, flags, account) in [
        ("bare", "", "123456789012"),
        ("roles", roles, "222233334444"),
    ] {
        case.write(&format!("{folder}/main.tf"), bare);
        newcomer.types(folder, &format!("plangate init {flags}"));
        assert_eq!(newcomer.applies(folder), 1);
        let topic = format!("arn:aws:sns:us-east-1:{account}:one");
        assert_eq!(newcomer.outputs(folder)["topic"], topic);
    }
}

/// Before 1.6 the backend knows nothing of `AWS_ENDPOINT_URL`, and calls AWS by name.
#[test]
fn the_s3_backend_of_an_older_engine_goes_to_the_emulator() {
    hosts().release("terraform@1.5.7");
    let backend = "terraform {\n backend \"s3\" {\n bucket = \"@ID@\"\n key = \"k\"\n region = \"eu-west-1\"\n dynamodb_table = \"@ID@\"\n }\n}\n";
    let keys = "source: {path: ./tf}\nengine: terraform@1.5.7";
    let case = Case::with("older", &applying(keys), &format!("{backend}{RECORDER}"));
    let run = case.run("succeeded", &[]);
    assert_eq!(run.view["plans"][0]["has_changes"], true);
    assert_eq!(
        case.run("succeeded", &[]).view["plans"][0]["has_changes"],
        false
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_s3_backend_of_a_terragrunt_unit_goes_to_the_emulator() {
    hosts().release_terragrunt();
    let keys = "source: {path: ./tf}\ntools: [terragrunt]";
    let case = Case::with("unit", &applying(keys), RECORDER);
    let unit = r#"
        remote_state {
          backend  = "s3"
          generate = { path = "backend.tf", if_exists = "overwrite" }
          config   = { bucket = "@ID@", key = "k", region = "eu-west-1", encrypt = true, dynamodb_table = "@ID@" }
        }"#;
    case.write("tf/terragrunt.hcl", unit);
    for has_changes in [true, false] {
        let run = case.run("succeeded", &[]);
        assert_eq!(run.view["plans"][0]["has_changes"], has_changes);
    }
}
