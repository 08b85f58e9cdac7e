//! `migrate hcp`, from a stand-in for HCP Terraform whose states the real engine has made.

use std::{fs, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::support::*;

/// A plan has no changes only if every variable, and the workspace's name, is as it was.
const CONFIGURATION: &str = r#"
variable "size" {}
variable "zones" {}
variable "owner" {}
variable "password" { sensitive = true }
resource "terraform_data" "one" {
  input = [var.size, var.zones, var.owner, sha1(var.password), terraform.workspace]
}
output "size" { value = var.size }
"#;
const CLOUD: &str = "terraform {\n cloud {\n hostname = \"127.0.0.1:1\"\n organization = \"acme\"\n workspaces { name = \"any\" }\n }\n}\n";

struct Organization<'a> {
    case: &'a Case,
    server: Server,
}

impl<'a> Organization<'a> {
    fn start(case: &'a Case) -> Self {
        let file = |name: &str| hosts().folder.join(name);
        let server = Server::start(
            "hcp_organization.py",
            &[
                &"--cert",
                &file("cert.pem"),
                &"--key",
                &file("key.pem"),
                &"--terraform",
                &hosts().release("terraform@1.15.5"),
                &"--token",
                &HOSTS_TOKEN,
                &"--folder",
                &case.path("hcp"),
            ],
        );
        Self { case, server }
    }

    fn curl(&self, url: &str, arguments: &[&str]) -> Value {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--retry",
            "5",
            "--noproxy",
            "*",
            "--oauth2-bearer",
            HOSTS_TOKEN,
            "--cacert",
        ]);
        curl.arg(hosts().folder.join("ca.pem"))
            .args(arguments)
            .arg(url);
        serde_json::from_str(&self.case.finish(curl).exits(0).stdout).unwrap_or_default()
    }

    fn post(&self, path: &str, data: Value) -> Value {
        let body = self.case.fill(&json!({"data": data}).to_string());
        self.curl(
            &format!("https://{}/api/v2/{path}", self.server.host),
            &["--data-binary", &body],
        )["data"]
            .clone()
    }

    fn changes(&self) -> Vec<Value> {
        items(&self.curl(&format!("https://{}/changes", self.server.host), &[])).to_vec()
    }

    /// Returns its path in the API.
    fn workspace(&self, attributes: Value, variables: &[Value]) -> String {
        let made = self.post(
            "organizations/acme/workspaces",
            json!({"attributes": attributes}),
        );
        let path = format!("workspaces/{}", text(&made["id"]));
        for variable in variables {
            self.post(&format!("{path}/vars"), json!({"attributes": variable}));
        }
        path
    }

    /// Applies the configuration with the real engine, and gives the workspace the state.
    fn apply(&self, path: &str, name: &str, size: &str) {
        self.case
            .write(&format!("applied/{name}/main.tf"), CONFIGURATION);
        let (folder, name) = (
            self.case.path(&format!("applied/{name}")),
            self.case.fill(name),
        );
        let values = json!({"size": size, "zones": ["a", 1], "owner": "<+run.id>", "password": "hunter2-of-hcp"});
        fs::write(folder.join("terraform.tfvars.json"), values.to_string()).unwrap();
        for arguments in [
            &["workspace", "select", "-or-create", &name][..],
            &["apply", "-auto-approve"],
        ] {
            let mut engine = Command::new(hosts().release("terraform@1.15.5"));
            engine
                .env("CHECKPOINT_DISABLE", "1")
                .current_dir(&folder)
                .args(arguments);
            self.case.finish(engine).exits(0);
        }
        let state =
            fs::read(folder.join(format!("terraform.tfstate.d/{name}/terraform.tfstate"))).unwrap();
        self.post(&format!("{path}/actions/lock"), json!({}));
        self.post(
            &format!("{path}/state-versions"),
            json!({"attributes": {"serial": 1, "state": STANDARD.encode(state)}}),
        );
        self.post(&format!("{path}/actions/unlock"), json!({}));
    }

    fn migrate(&self, options: &[&str]) -> Ran {
        self.migrate_in_words(&[&["--json"], options].concat())
    }

    fn migrate_in_words(&self, options: &[&str]) -> Ran {
        let arguments = [
            "migrate",
            "hcp",
            "--organization",
            "acme",
            "--team",
            "trusted",
            "--hostname",
            &self.server.host,
        ];
        let mut command = self
            .case
            .command(&stack().exports, &[&arguments, options].concat());
        command
            .env("TFE_TOKEN", HOSTS_TOKEN)
            .env("SSL_CERT_FILE", hosts().folder.join("ca.pem"));
        self.case.finish(command)
    }
}

fn variable(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "category": "terraform"})
}

#[track_caller]
fn statuses(ran: Ran, code: i32) -> Vec<String> {
    let lines = ran.exits(code).json()["workspaces"].clone();
    let status =
        |line: &Value| text(line["error"].get("code").unwrap_or(&line["status"])).to_owned();
    items(&lines).iter().map(status).collect()
}

#[test]
fn workspaces_move_with_their_variables_and_nothing_changes_there_until_they_are_handed_over() {
    let case = Case::new("hcp");
    let hcp = Organization::start(&case);
    case.write(
        "repo/stacks/net/main.tf",
        &format!("{CLOUD}{CONFIGURATION}"),
    );
    case.commit();
    let repository = json!({"identifier": "acme/repo", "repository-http-url": "file://@DIR@/repo", "branch": "main"});
    let network = hcp.workspace(
        json!({"name": "@ID@-a", "terraform-version": "1.15.5", "working-directory": "stacks/net", "vcs-repo": repository}),
        &[variable("size", "small"), variable("owner", "loses to priority")],
    );
    let app = hcp.workspace(
        json!({"name": "@ID@-b", "terraform-version": "1.15.5", "auto-apply": true}),
        &[],
    );
    let id_of =
        |path: &str| json!({"type": "workspaces", "id": path.trim_start_matches("workspaces/")});
    hcp.post(
        &format!("{app}/run-triggers"),
        json!({"relationships": {"sourceable": {"data": id_of(&network)}}}),
    );
    let version = hcp.post(
        &format!("{app}/configuration-versions"),
        json!({"attributes": {}}),
    );
    let mut tar = Command::new("tar");
    tar.args([
        "-czf",
        &case.fill("@DIR@/app.tgz"),
        "-C",
        &case.fill("@DIR@/repo/stacks/net"),
        ".",
    ]);
    case.finish(tar).exits(0);
    hcp.curl(
        text(&version["attributes"]["upload-url"]),
        &["-X", "PUT", "--data-binary", &case.fill("@@DIR@/app.tgz")],
    );
    let shared = [
        variable("size", "of every workspace"),
        json!({"key": "zones", "value": "[\"a\", 1]", "category": "terraform", "hcl": true}),
        json!({"key": "password", "value": "hunter2-of-hcp", "category": "terraform", "sensitive": true}),
    ];
    let sets = [
        (
            json!({"name": "@ID@", "global": true}),
            shared.to_vec(),
            vec![],
        ),
        (
            json!({"name": "forced", "global": true, "priority": true}),
            vec![variable("owner", "<+run.id>")],
            vec![],
        ),
        (
            json!({"name": "apps"}),
            vec![variable("size", "large")],
            vec![id_of(&app)],
        ),
    ];
    for (attributes, variables, workspaces) in sets {
        let variables =
            Value::from_iter(variables.into_iter().map(|one| json!({"attributes": one})));
        let related = json!({"vars": {"data": variables}, "workspaces": {"data": workspaces}});
        hcp.post(
            "organizations/acme/varsets",
            json!({"attributes": attributes, "relationships": related}),
        );
    }
    hcp.apply(&network, "@ID@-a", "small");
    hcp.apply(&app, "@ID@-b", "large");
    let changes = hcp.changes();

    let secret = case.fill("hcp/set/@ID@/password");
    let said = hcp.migrate_in_words(&["--files-only"]).exits(0).stdout;
    assert_has(&said, &format!("{secret}  password"));

    // A copy waits at its gate, and a second try starts no second one.
    let first = hcp.migrate(&["--workspace", "*-a"]).exits(3).json();
    assert_eq!(column(&first["secrets"], "secret"), [&secret]);
    assert_eq!(hcp.migrate(&["--workspace", "*-a"]).exits(3).json(), first);
    let waiting = text(&first["workspaces"][0]["run"]);
    case.json(&["approve", waiting]).exits(0);
    case.json(&["wait", waiting, "--until-done"]).exits(0);
    assert_eq!(
        statuses(hcp.migrate(&["--lock", "--workspace", "*-a"]), 1),
        ["secret_unavailable"]
    );
    stack().set_secret(&secret, "hunter2-of-hcp");
    let said = hcp.migrate_in_words(&[]).exits(0).stdout;
    assert_eq!(said.matches("copied, and a plan has no changes").count(), 2);
    assert_eq!(case.outputs_of(&case.fill("@ID@-b"))["size"], "large");
    let registered = |name: &str| text(&case.json(&["pipeline", name]).json()["text"]).to_owned();
    assert!(!registered("@ID@-b").contains("\"triggers\""));
    assert_eq!(hcp.changes(), changes);

    // The workspace goes on being used. Its newer state is copied, and an edit of the file is kept.
    hcp.apply(&network, "@ID@-a", "medium");
    assert_eq!(
        statuses(hcp.migrate(&["--yes", "--lock", "--workspace", "*-a"]), 1),
        ["differs"]
    );
    let file = case.fill("pipelines/@ID@-a.yaml");
    case.write(
        &file,
        &case.read(&file).replace("size: small", "size: medium"),
    );
    let changes = hcp.changes().len();
    assert_eq!(
        statuses(hcp.migrate(&["--lock"]), 0),
        ["handed_over", "handed_over"]
    );
    assert_eq!(
        hcp.changes()[changes..],
        [&network, &app].map(|path| format!("POST /api/v2/{path}/actions/lock"))
    );
    assert_eq!(registered("@ID@-a"), case.read(&file));
    assert_has(registered("@ID@-b"), "outputs: run");

    // What plangate has applied since is never written over.
    let file = case.fill("pipelines/@ID@-b.yaml");
    case.write(
        &file,
        &case.read(&file).replace("size: large", "size: huge"),
    );
    case.expect("succeeded", &["run", &file]);
    assert_eq!(
        statuses(hcp.migrate(&["--lock", "--workspace", "*-b"]), 0),
        ["handed_over"]
    );
    hcp.post(&format!("{app}/actions/unlock"), json!({}));
    hcp.apply(&app, "@ID@-b", "tiny");
    assert_eq!(
        statuses(hcp.migrate(&["--yes", "--workspace", "*-b"]), 1),
        ["conflict"]
    );
    assert_eq!(case.outputs_of(&case.fill("@ID@-b"))["size"], "huge");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn more_workspaces_than_a_page_holds_are_written_within_the_rate_limit() {
    let case = Case::new("hcp-many");
    let hcp = Organization::start(&case);
    let repository =
        json!({"identifier": "acme/repo", "repository-http-url": "https://example.com/acme/repo"});
    let files = Vec::from_iter((0..101).map(|number| {
        hcp.workspace(
            json!({"name": format!("w{number}"), "vcs-repo": repository}),
            &[],
        );
        format!("pipelines/w{number}.yaml")
    }));
    assert_eq!(
        statuses(hcp.migrate(&["--files-only"]), 0),
        ["written"; 101]
    );
    let files = files.iter().map(String::as_str);
    case.json(&Vec::from_iter(["validate"].into_iter().chain(files)))
        .exits(0);
    assert_eq!(
        hcp.migrate(&["--files-only", "--workspace", "x*"])
            .exits(1)
            .refusal(),
        "not_found"
    );
}
