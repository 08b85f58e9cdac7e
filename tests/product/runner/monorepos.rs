//! Many root modules in one repository.

use serde_json::json;

use crate::support::*;

#[test]
fn discover_finds_roots_and_environments_and_runs_them_in_the_order_of_their_remote_states() {
    let case = Case::new("discover");
    case.copy_example_to("monorepo", &case.id);
    let pipeline = "
name: @ID@
discover:
  - source: {path: .}
    roots: ['@ID@/stacks/*']
    exclude: ['*/stacks/dns']
    environments: env/prod.tfvars
    with: {hooks: {before_plan: echo <+discover.environment> >> @DIR@/seen}}
";
    case.write("pipeline.yaml", pipeline);
    let run = case.run("awaiting_approval", &[]).approve_all();
    assert_eq!(
        run.planned(),
        ["@ID@-stacks-network-prod", "@ID@-stacks-app-prod"]
    );
    assert_eq!(
        case.outputs_of("@ID@-stacks-app-prod"),
        json!({"servers": ["network-prod-a", "network-prod-b"]})
    );
    assert_eq!(case.read("seen"), "prod\nprod\n");

    std::fs::remove_dir_all(case.path(&case.fill("@ID@/stacks/app"))).unwrap();
    let registered = case.json(&["register", "pipeline.yaml"]).exits(0).json();
    assert_eq!(
        registered["left_behind"],
        json!([case.fill("@ID@-stacks-app-prod")])
    );
    assert_eq!(items(&case.addresses("@ID@-stacks-app-prod")).len(), 3);
}

#[test]
fn a_root_that_a_push_takes_away_is_told_of_and_left_standing() {
    let case = Case::new("gone");
    let git_host = GitHost::start(&case, "github");
    case.open_channels();
    stack().amend(json!({"teams": {&case.id: {"connectors": [case.id]}}}));
    let [stays, goes] = ["stays", "goes"].map(|name| case.fill(&format!("@ID@/{name}/main.tf")));
    let root = "resource \"terraform_data\" \"x\" {}";
    git_host.commit(&[(&stays, root), (&goes, root)]);
    // The command looks into the source with the user's own git.
    let clone = format!(
        "[url \"@DIR@/host/acme/infra\"]\ninsteadOf = {}",
        git_host.url()
    );
    case.write("gitconfig", &clone);
    let source = format!("{{git: '{}', connector: @ID@}}", git_host.url());
    let pipeline = format!(
        "name: @ID@\nteam: @ID@\ntriggers: {{push: run}}\ndiscover: [{{source: {source}}}]"
    );
    case.write("pipeline.yaml", &pipeline);
    let mut register = case.command(&stack().exports, &["register", "pipeline.yaml"]);
    register.env("GIT_CONFIG_GLOBAL", case.path("gitconfig"));
    case.finish(register).exits(0);
    case.expect("awaiting_approval", &["run", "@ID@"])
        .approve_all();

    git_host.git(&["rm", &goes]);
    git_host.push(&[]);
    let notice = case.notices("Pipeline Problem", 1).remove(0);
    assert_has(text(&notice["text"]), &case.fill("@ID@-goes"));
    assert_eq!(case.addresses("@ID@-goes"), json!(["terraform_data.x"]));
    assert_eq!(case.runs_of("@ID@").len(), 1);
}

#[test]
fn a_matrix_applies_each_combination_and_one_that_leaves_it_is_left_standing() {
    let case = Case::new("matrix");
    let root = "variable \"place\" {}\nresource \"terraform_data\" \"x\" {}\noutput \"place\" { value = var.place }";
    case.write(&case.fill("@ID@/main.tf"), root);
    let pipeline = "
name: @ID@
discover:
  - source: {path: .}
    matrix:
      account: {payments: 011122223333}
      region: [eu-west-1, us-east-1]
    with: {vars: {place: '<+discover.account> in <+discover.region>'}}
";
    case.write("pipeline.yaml", pipeline);
    case.run("awaiting_approval", &[]).approve_all();
    let leaves = case.fill("@ID@-payments-us-east-1");
    assert_eq!(
        case.outputs_of(&leaves),
        json!({"place": "011122223333 in us-east-1"})
    );

    case.write("pipeline.yaml", &pipeline.replace(", us-east-1", ""));
    let registered = case.json(&["register", "pipeline.yaml"]).exits(0).json();
    assert_eq!(registered["left_behind"], json!([leaves]));
    let again = case.expect("succeeded", &["run", "@ID@"]);
    assert_eq!(again.planned(), ["@ID@-payments-eu-west-1"]);
    assert_eq!(case.addresses(&leaves), json!(["terraform_data.x"]));
}
