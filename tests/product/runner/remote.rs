//! Remote workspaces: the real engine against a stand-in for HCP Terraform.

use std::{process::Command, sync::LazyLock};

use serde_json::{Value, json};

use crate::support::*;

/// The project trusts it, and has its token.
fn server() -> &'static Server {
    static SERVER: LazyLock<Server> = LazyLock::new(|| {
        let (folder, terraform) = (&hosts().folder, hosts().release("terraform@1.15.5"));
        let (certificate, key, scratch) = (
            folder.join("cert.pem"),
            folder.join("key.pem"),
            folder.join("hcp"),
        );
        Server::start(
            "hcp.py",
            &[
                &"--cert",
                &certificate,
                &"--key",
                &key,
                &"--terraform",
                &terraform,
                &"--token",
                &HOSTS_TOKEN,
                &"--folder",
                &scratch,
            ],
        )
    });
    hosts();
    stack().amend(json!({"registries": {&SERVER.host: {"token": "<+secrets.getValue('hosts')>"}}}));
    &SERVER
}

/// The statuses of the workspace's runs, newest first.
fn remote_runs(case: &Case) -> Vec<String> {
    let host = &server().host;
    let get = |path: String| -> Value {
        let mut curl = Command::new(program("curl"));
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--oauth2-bearer",
            HOSTS_TOKEN,
            "--cacert",
        ])
        .arg(hosts().folder.join("ca.pem"));
        serde_json::from_slice(
            &curl
                .arg(format!("https://{host}/api/v2/{path}"))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let workspace = get(format!("organizations/acme/workspaces/{}", case.id));
    let runs = get(format!(
        "workspaces/{}/runs",
        text(&workspace["data"]["id"])
    ));
    items(&runs["data"])
        .iter()
        .map(|run| text(&run["attributes"]["status"]).to_owned())
        .collect()
}

fn remote(name: &str, keys: &str, block: &str, workspaces: &str) -> Case {
    let settings = format!(
        "hostname = \"{}\"\norganization = \"acme\"\nworkspaces {{ {workspaces} }}",
        server().host
    );
    let case = Case::with(name, &trusted(&format!("{PIPELINE}    {keys}\n")), RECORDER);
    case.write(
        "tf/backend.tf",
        &format!("terraform {{\n{block} {{\n{settings}\n}}\n}}\n"),
    );
    case
}

#[test]
fn a_secret_goes_to_no_remote_run_as_a_variable() {
    let keys =
        "engine: terraform@1.15.5\n    env: {TF_VAR_token: '<+secrets.getValue(\"hosts\")>'}";
    let [afar, here] = ["name = \"@ID@\"", "name = \"local-@ID@\""]
        .map(|name| remote("secret-cloud", keys, "cloud", name));
    let run = afar.run("failed", &[]);
    assert_eq!(run.code(), "remote_unsupported");
    assert_has(run.message(), "run variable");
    assert!(remote_runs(&afar).is_empty());

    // A workspace that only keeps the state is sent no variable.
    here.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
}

#[test]
fn a_cloud_run_meets_policy_and_approval_between_its_plan_and_its_apply() {
    let case = remote(
        "policy-cloud",
        "engine: terraform@1.15.5",
        "cloud",
        "name = \"@ID@\"",
    );
    case.write(
        "tf/judged.tf",
        "resource \"terraform_data\" \"judged\" { input = var.value }",
    );
    assert_eq!(
        case.run("failed", &["--var", "value=forbidden"]).code(),
        "policy_denied"
    );

    let run = case.run("awaiting_approval", &[]);
    assert_eq!(run.view["plans"][0]["changes"]["create"], 2);
    assert_eq!(
        (
            remote_runs(&case)[0].as_str(),
            case.read("applied").as_str()
        ),
        ("planned_and_saved", "")
    );
    run.approve().reaches("succeeded");
    assert_eq!(
        (
            remote_runs(&case)[0].as_str(),
            case.read("applied").as_str()
        ),
        ("applied", "v1\n")
    );
    assert_eq!(case.outputs()["value"], "v1");
}

#[test]
fn cancelling_stops_the_remote_run_before_the_lock_passes_on() {
    let case = remote("cloud", "engine: opentofu", "cloud", "name = \"@ID@\"");
    case.write("hold", "");
    let run = case.run("awaiting_approval", &[]);
    run.approve();
    case.await_file("applied", "v1");
    case.json(&["cancel", &run.id]).exits(0);
    run.ends("cancelled");
    assert_eq!(remote_runs(&case), ["canceled"]);
}

#[test]
fn remote_execution_that_cannot_save_a_plan_is_refused_by_name() {
    hosts().release("terraform@1.5.7");
    for (engine, block, cause) in [
        ("terraform@1.5.7", "cloud", "terraform@1.5.7"),
        ("opentofu", "backend \"remote\"", "`backend \"remote\"`"),
    ] {
        let case = remote(
            "unsaved",
            &format!("engine: {engine}"),
            block,
            "name = \"@ID@\"",
        );
        let run = case.run("failed", &[]);
        assert_eq!(run.code(), "remote_unsupported");
        assert_has(run.message(), cause);
        assert_eq!(remote_runs(&case), [""; 0]);
    }
}

#[test]
fn a_workspace_under_a_prefix_is_created_and_runs_here() {
    let keys = "engine: terraform@1.15.5\n    workspace: blue";
    let case = remote(
        "prefix",
        keys,
        "backend \"remote\"",
        "prefix = \"local-@ID@-\"",
    );
    let run = case
        .run("awaiting_approval", &[])
        .approve()
        .reaches("succeeded");
    assert_has(run.logs(), "Created the workspace blue");
    assert_eq!(case.outputs()["value"], "v1");
}
