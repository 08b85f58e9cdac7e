//! What a platform team asks of its fleet: who has what live, who changed it, and what is deployed where.

use serde_json::{Value, json};

use crate::support::*;

const ROOT: &str = r#"
variable "value" { default = "v1" }
module "remote" { source = "git::file://@DIR@/repo//net?ref=v1.2.0" }
module "local" { source = "./modules/names" }
resource "random_pet" "name" { keepers = { value = var.value } }
resource "random_string" "shown" {
  length  = 20
  special = false
}
resource "random_password" "hidden" { length = 20 }
resource "terraform_data" "other" { input = sensitive(random_string.shown.result) }
data "null_data_source" "old" {}
output "pet" { value = random_pet.name.id }
"#;

fn with_modules(name: &str, pipeline: &str) -> Case {
    let case = Case::with(name, pipeline, ROOT);
    case.write("tf/modules/names/main.tf", "");
    case.write("repo/net/main.tf", "resource \"terraform_data\" \"net\" {}");
    case.commit();
    case.git(&["tag", "v1.2.0"]);
    case
}

/// Each match as its name, and its version or else its address.
fn found(case: &Case, criteria: &[&str]) -> Vec<String> {
    let entries = case.json(&[&["find"], criteria].concat()).exits(0).json();
    let matches = items(&entries)
        .iter()
        .flat_map(|entry| items(&entry["matches"]));
    let each = |one: &Value| {
        let detail = [&one["version"], &one["count"], &one["address"]]
            .into_iter()
            .find(|value| !value.is_null());
        let name = text(&one["name"]).replace(&case.fill("@DIR@"), "");
        format!("{name} {}", detail.unwrap().to_string().trim_matches('"'))
    };
    matches.map(each).collect()
}

fn assert_all_is_found(case: &Case) {
    assert_eq!(
        found(case, &["--module", "repo//net@1"]),
        ["git::file:///repo//net v1.2.0"]
    );
    assert_eq!(found(case, &["--module", "repo//net@>=2"]), [""; 0]);
    assert_eq!(
        found(case, &["--module", "modules/names"]),
        ["./modules/names module.local"]
    );
    assert_has(
        &found(case, &["--provider", "random@>=3"])[0],
        "hashicorp/random 3.",
    );
    assert_has(&found(case, &["--engine", "opentofu"])[0], "opentofu 1.");
    assert_eq!(
        found(case, &["--type", "terraform_*"]),
        ["terraform_data 2"]
    );
    assert_eq!(
        found(case, &["--id", text(&case.outputs()["pet"])]),
        ["random_pet random_pet.name"]
    );
}

#[test]
fn what_is_live_is_found_by_whoever_may_view_it_and_follows_the_state() {
    let case = with_modules("find", &trusted(&unattended()));
    case.run("succeeded", &[]);
    assert_all_is_found(&case);
    assert_has(
        case.plangate(&["find", "--deprecated"]).exits(0).stdout,
        "main.tf:12: Deprecated",
    );
    let stranger = stack().exports_of("bob");
    assert_eq!(
        case.json_as(&stranger, &["find", "--engine", "opentofu"])
            .exits(0)
            .json(),
        json!([])
    );

    // An id is found although a copy of it is sensitive, as that in a parameter is, and so it is kept only as a digest.
    let state = case.state();
    let copied = items(&state["resources"])
        .iter()
        .find(|one| one["name"] == "shown");
    let id = text(&copied.unwrap()["instances"][0]["attributes"]["id"]);
    assert_eq!(
        found(&case, &["--id", id]),
        ["random_string random_string.shown"]
    );
    let objects = stack()
        .in_process()
        .deployment
        .account
        .state()
        .data
        .objects
        .clone();
    let (_, list) = objects
        .iter()
        .find(|(key, _)| key.contains("/objects-"))
        .unwrap();
    assert!(!String::from_utf8_lossy(&list[0].bytes).contains(id));

    let first = case.outputs()["pet"].clone();
    case.run("succeeded", &["--var", "value=v2"]);
    let second = case.outputs()["pet"].clone();
    let owners = || [&first, &second].map(|pet| found(&case, &["--id", text(pet)]).len());
    assert_eq!(owners(), [0, 1]);
    let carry_out = |command: &[&str]| _ = case.found(case.json(command).json()).approve_all();
    carry_out(&["state", "rm", "@ID@", "random_pet.name"]);
    assert_eq!(owners(), [0, 0]);
    case.write("first.tfstate", &state.to_string());
    carry_out(&["state", "push", "@ID@", "first.tfstate"]);
    assert_eq!(owners(), [1, 0]);

    carry_out(&["rename", "@ID@", "@ID@-new"]);
    let entries = case.json(&["find", "--id", text(&first)]).json();
    assert_eq!(column(&entries, "provisioner"), [case.fill("@ID@-new")]);
    carry_out(&["destroy", "@ID@-new"]);
    assert_eq!(found(&case, &["--engine", "opentofu"]), [""; 0]);
}

#[test]
fn what_an_earlier_release_has_applied_is_filled_in() {
    let case = with_modules("backfill", &unattended());
    case.run("succeeded", &[]);
    let account = &stack().in_process().deployment.account;
    // With no record of the tick, each migration is begun again.
    let is_new = |partition: &str| ["contents", "tick"].contains(&partition);
    account
        .state()
        .data
        .items
        .retain(|key, _| !is_new(&key.partition));
    eventually("the backfill", || {
        found(&case, &["--engine", "opentofu"]).pop()
    });
    assert_all_is_found(&case);
}

#[test]
fn a_history_has_only_the_applies_that_changed_the_address_with_who_started_and_approved_each() {
    let case = with_modules("history", PIPELINE);
    let first = case.run("awaiting_approval", &[]).approve_all();
    case.run("succeeded", &[]);
    let second = case.run("awaiting_approval", &["--var", "value=v2"]);
    case.json_as(&stack().exports_of("alice"), &["approve", &second.id])
        .exits(0);
    second.ends("succeeded");

    let history = |address: &[&str]| {
        case.json(&[&["history", "@ID@"], address].concat())
            .exits(0)
            .json()
    };
    assert_eq!(column(&history(&[]), "run"), [&second.id, &first.id]);
    assert_eq!(column(&history(&["module.remote"]), "run"), [&first.id]);
    assert_eq!(
        history(&["random_pet.name.length"])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let last = &history(&["random_pet.name"])[0];
    assert_eq!(last["by"], "arn:aws:iam::000000000000:user/admin");
    assert_eq!(
        last["approved_by"],
        json!(["arn:aws:iam::000000000000:user/alice"])
    );
    assert_has(
        case.plangate(&["history", "@ID@"]).stdout,
        "replace random_pet.name (keepers.value)",
    );
}

#[test]
fn status_shows_each_roots_commit_by_environment_and_by_how_many_of_its_own_commits_it_is_behind() {
    let pipeline = "name: @ID@
provisioners:
  @ID@-dev: {source: {git: 'file://@DIR@/repo', branch: main, folder: app}, environment: dev}
  @ID@-prod: {extends: @ID@-dev, environment: prod}
stages: [{id: dev, steps: [{apply: @ID@-dev}]}, {id: prod, steps: [{apply: @ID@-prod}]}]
triggers: {push: run}";
    let case = Case::with("deployed", pipeline, "");
    let commit = |file: &str, number: u32| {
        case.write(
            &format!("repo/{file}/main.tf"),
            &format!("output \"n\" {{ value = {number} }}"),
        );
        case.commit()
    };
    let first = commit("app", 1);
    case.run("succeeded", &[]);
    case.json(&["hold", "@ID@-prod", "--comment", "not yet"])
        .exits(0);
    commit("app", 2);
    commit("unrelated", 3);
    let last = commit("app", 4);
    case.json(&["sync"]).exits(0);
    let expected = format!("ROOT dev prod app {last:.8} {first:.8} (2 commits behind, 0 min)");
    let status = || without_spacing(&case.plangate(&["status"]).stdout);
    let dev_is_live = || Some(status()).filter(|status| status.contains(&format!("app {last:.8}")));
    assert_has(eventually("the run of dev", dev_is_live), &expected);

    let (browser, _server) = case.browse("?pipeline=@ID@");
    browser.sees("2 commits behind");
    let production = format!(
        "{}-prod revision 1 {first:.8} 2 commits behind held",
        case.id
    );
    assert_eq!(browser.texts(".cell")[1], production);
}
