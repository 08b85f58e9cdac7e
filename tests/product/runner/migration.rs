//! `migrate hcp`, from a stand-in for HCP Terraform whose states the real engine has made.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    fixtures::migration::{CONFIGURATION, Organization, statuses},
    support::*,
};

const CLOUD: &str = "terraform {\n cloud {\n hostname = \"127.0.0.1:1\"\n organization = \"acme\"\n workspaces { name = \"any\" }\n }\n}\n";

fn variable(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "category": "terraform"})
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
    let mut tar = Command::new(program("tar"));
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
