//! Many root modules in one repository.

use serde_json::json;

use crate::{fixtures::monorepos::from_a_bare_repository, support::*};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_monorepo_example_is_applied_with_init_and_one_run_and_a_push_plans_what_it_touches() {
    let case = Case::new("mono");
    let (git_host, first) = from_a_bare_repository(&case, "monorepo");
    assert_eq!(first.planned().len(), 6);
    assert_eq!(
        case.outputs_of("@ID@-stacks-app-dev"),
        json!({"servers": ["network-dev-a", "network-dev-b"]})
    );

    git_host.push(&[("stacks/dns/env/dev.tfvars", "env = \"test\"")]);
    let second = case
        .await_run("@ID@", |run| run["id"] != first.id)
        .approve_all();
    assert_eq!(second.planned(), ["@ID@-stacks-dns-dev"]);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn more_roots_than_an_execution_holds_are_one_run() {
    // The template's own times. With the local stack's short ones, 100 stages at once starve the emulator.
    let case = Case::new("parts").on_own_stack(&[
        "--parameter=TickSchedule=rate(1 minute)",
        "--parameter=HeartbeatSeconds=10",
        "--parameter=LeaseSeconds=90",
    ]);
    for number in 0..101 {
        case.write(
            &format!("root{number:03}/main.tf"),
            "output \"x\" { value = 1 }",
        );
    }
    case.write(
        "pipeline.yaml",
        "name: @ID@\ndiscover: [{source: {path: .}}]",
    );
    let first = case.detach(&["--preview"]);
    // On a slow machine they take longer than one command is given here.
    let mut waits = (0..3).map(|_| case.json(&["wait", &first.id, "--until-done"]));
    waits.find(|wait| wait.code != -1).unwrap().exits(0);

    assert_eq!(case.runs_of("@ID@").len(), 1);
    assert_eq!(first.ends("succeeded").planned().len(), 101);
}
