//! Terragrunt units, with the real program.

use std::{collections::BTreeMap, process::Command};

use plangate_spec::toolchain::pinned_version;
use serde_json::{Value, json};

use crate::{
    fixtures::from_git::{FILE, newest, repository},
    support::*,
};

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
    // The command fetches a Terragrunt of its own the first time, and for that it must trust the machine's authorities.
    let mut first = case.command(&stack().exports, &["register", "pipeline.yaml"]);
    first.env_remove("SSL_CERT_FILE");
    case.finish(first).exits(0);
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

const ECHO: &str = "variable \"v\" { default = \"unset\" }\nresource \"terraform_data\" \"r\" { triggers_replace = var.v }\n\
                    output \"v\" { value = var.v }\noutput \"ids\" { value = split(\"-\", terraform_data.r.id) }";
const DISCOVERING: &str = "name: @ID@\ndiscover: [{source: {path: ./live}, prefix: @ID@, with: {environment: all}}]\n\
                           rollout: [{environments: [all], approval: none}]";

/// Each is a folder under `live`, with what its file has besides its module.
fn with_units(name: &str, units: &[(&str, &str)]) -> Case {
    hosts().release_terragrunt();
    let case = Case::new(name);
    case.write("live/modules/echo/main.tf", ECHO);
    for (name, text) in units {
        let file = format!("terraform {{ source = \"../modules/echo\" }}\n{text}");
        case.write(&format!("live/{name}/terragrunt.hcl"), &file);
    }
    case.write("pipeline.yaml", DISCOVERING);
    case.commit_in("");
    let mut first = case.command(&stack().exports, &["register", "pipeline.yaml"]);
    first.env_remove("SSL_CERT_FILE");
    case.finish(first).exits(0);
    case
}

/// What `run --all apply` leaves in each unit that it applies.
fn applied_by_terragrunt(case: &Case) -> BTreeMap<String, Value> {
    case.git_in("", &["clone", "--quiet", ".", "bare"]);
    let mut command =
        Command::new(install("terragrunt", &pinned_version("terragrunt")).join("bin/terragrunt"));
    command
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("CHECKPOINT_DISABLE", "1")])
        .env("HOME", case.path("bare"))
        .env("TG_TF_PATH", installed("tofu"))
        .args(["run", "--all", "--non-interactive", "apply"])
        .current_dir(case.path("bare/live"));
    case.finish(command).exits(0);
    let top = case.path("bare/live");
    let files = walkdir::WalkDir::new(&top).into_iter().flatten();
    let states = files.filter(|file| file.file_name() == "terraform.tfstate");
    let of_state = |file: walkdir::DirEntry| {
        let state: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        let unit = file
            .path()
            .strip_prefix(&top)
            .unwrap()
            .iter()
            .next()
            .unwrap();
        (
            unit.to_str().unwrap().to_owned(),
            state["outputs"]["v"]["value"].clone(),
        )
    };
    let found = states.map(of_state).collect();
    std::fs::remove_dir_all(case.path("bare")).unwrap();
    found
}

fn reading_base(keys: &str, input: &str) -> String {
    format!(
        "dependency \"b\" {{\n config_path = \"../base\"\n {keys}\n}}\ninputs = {{ v = {input} }}"
    )
}

#[test]
fn a_run_applies_the_units_and_the_values_that_run_all_does() {
    let exclude = |keys: &str| format!("exclude {{\n {keys}\n}}\n");
    let merging = "mock_outputs = { extra = \"mock\" }\n mock_outputs_merge_strategy_with_state = \"shallow\"";
    let extra = r#"lookup(dependency.b.outputs, "extra", "fallback")"#;
    let units = [
        ("base", "inputs = { v = \"real\" }".to_owned()),
        ("merged", reading_base(merging, extra)),
        (
            "plans",
            reading_base(
                &format!("{merging}\n mock_outputs_allowed_terraform_commands = [\"plan\"]"),
                extra,
            ),
        ),
        (
            "disabled",
            reading_base(
                "enabled = false\n mock_outputs = { v = \"stand-in\" }",
                "dependency.b.outputs.v",
            ),
        ),
        (
            "skipped",
            reading_base(
                "skip_outputs = true\n mock_outputs = { v = \"fixed\" }",
                "dependency.b.outputs.v",
            ),
        ),
        (
            "flagged",
            exclude("if = !feature.on.value\n actions = [\"all\"]")
                + "feature \"on\" { default = false }",
        ),
        (
            "parked",
            exclude("if = true\n no_run = true\n actions = [\"plan\", \"apply\"]"),
        ),
        (
            "unplanned",
            exclude("if = true\n no_run = true\n actions = [\"plan\"]"),
        ),
        ("taken", String::new()),
        (
            "taker",
            exclude("if = true\n actions = [\"apply\"]\n exclude_dependencies = true")
                + "dependencies { paths = [\"../taken\"] }",
        ),
    ];
    let case = with_units(
        "run-all",
        &Vec::from_iter(units.iter().map(|(name, text)| (*name, text.as_str()))),
    );
    let expected = applied_by_terragrunt(&case);
    assert_eq!(expected.len(), 6, "{expected:?}");

    let ran = case.plangate(&["run", "@ID@"]).exits(0);
    assert_has(&ran.stderr, "its `exclude` block holds for apply");
    let run = case.found(case.runs_of("@ID@").remove(0)).ends("succeeded");
    let with_value = |id: String| (id.replace("@ID@-", ""), case.outputs_of(&id)["v"].clone());
    assert_eq!(
        BTreeMap::from_iter(run.planned().into_iter().map(with_value)),
        expected
    );
}

#[test]
fn a_unit_is_previewed_with_the_unknown_outputs_of_its_dependency() {
    let case = with_units(
        "unknown",
        &[
            ("base", "inputs = { v = \"one\" }"),
            (
                "item",
                &reading_base("", "\"first-${dependency.b.outputs.ids[0]}\""),
            ),
            (
                "counted",
                &reading_base("", "length(dependency.b.outputs.ids)"),
            ),
            ("known", &reading_base("", "upper(dependency.b.outputs.v)")),
            (
                "whole",
                "dependency \"b\" { config_path = \"../base\" }\ninputs = { for id in dependency.b.outputs.ids : id => 1 }",
            ),
        ],
    );
    let shown = case
        .expect("succeeded", &["preview", "pipeline.yaml"])
        .show();
    let of = |unit: &str| {
        let mut plans = items(&shown["plans"]).iter();
        plans
            .find(|plan| text(&plan["provisioner"]).ends_with(unit))
            .cloned()
            .unwrap_or_default()
    };
    for unit in ["item", "counted"] {
        assert_eq!(
            of(unit)["unknown_inputs"],
            json!([case.fill("var.v (@ID@-base.ids)")]),
            "{unit}"
        );
    }
    assert_has(of("known")["summary"].to_string(), "ONE");
    assert_eq!(of("whole"), Value::Null);
    assert_has(
        shown["steps"].to_string(),
        "put off: Terragrunt cannot work out the unit without",
    );

    // A mistake of the unit's own still fails.
    let misspelt = reading_base("", "dependency.b.outputs.idz");
    case.write(
        "live/item/terragrunt.hcl",
        &format!("terraform {{ source = \"../modules/echo\" }}\n{misspelt}"),
    );
    let run = case.expect("failed", &["preview", "pipeline.yaml"]);
    assert_has(run.message(), " live/item/terragrunt.hcl");
    assert_eq!(run.view["error"]["hint"], "correct the unit");
}

#[test]
fn the_units_of_a_stack_are_generated_from_a_private_catalog_and_a_push_runs_those_of_its_own_stack()
 {
    hosts().release_terragrunt();
    let case = Case::new("stacks");
    case.write("host/acme/catalog/base/main.tf", ECHO);
    case.write(
        "host/acme/catalog/base/terragrunt.hcl",
        "inputs = { v = values.v }",
    );
    case.commit_in("host/acme/catalog");
    let pipeline = "name: @ID@\ntriggers: {push: run}\ndiscover: [{source: {path: ..}, prefix: @ID@, with: {environment: all}}]\n\
                    rollout: [{environments: [all], approval: none}]";
    let git_host = repository(
        &case,
        &[
            ("units/app/main.tf", ECHO),
            (
                "units/app/terragrunt.hcl",
                &reading_base("", "\"${values.name} in ${dependency.b.outputs.v}\""),
            ),
        ],
    );
    let catalog = git_host.url().replace("infra", "catalog");
    let stack_with = |value: &str| {
        format!(
            "unit \"base\" {{\n source = \"git::{catalog}//base?ref=main\"\n path = \"base\"\n values = {{ v = \"{value}\" }}\n}}\n\
             unit \"app\" {{\n source = \"${{get_repo_root()}}/units/app\"\n path = \"app\"\n values = {{ name = \"app\" }}\n}}"
        )
    };
    git_host.commit(&[
        (FILE, pipeline),
        ("dev/terragrunt.stack.hcl", &stack_with("dev")),
        ("prod/terragrunt.stack.hcl", &stack_with("prod")),
    ]);
    case.json(&["sync", "@ID@"]).exits(0);
    git_host.await_scans();
    let first = case.await_run("@ID@", |_| true).ends("succeeded");
    assert_eq!(case.outputs_of("@ID@-prod-app")["v"], "app in prod");

    git_host.push(&[("dev/terragrunt.stack.hcl", &stack_with("test"))]);
    let second = newest(&case, "@ID@", &first).ends("succeeded");
    assert_eq!(second.planned(), ["@ID@-dev-base", "@ID@-dev-app"]);
    assert_eq!(case.outputs_of("@ID@-dev-app")["v"], "app in test");
    let check = case
        .json(&["drift", "check", "@ID@-dev-app"])
        .exits(0)
        .json();
    assert_eq!(check["plans"][0]["has_changes"], false);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_unit_runs_on_the_engine_that_its_terraform_binary_names() {
    hosts().release("terraform@1.15.5");
    let case = with_units(
        "binary",
        &[("app", "include \"root\" { path = \"../common.hcl\" }")],
    );
    case.write(
        "live/common.hcl",
        "locals { name = \"terraform\" }\nterraform_binary = local.name",
    );
    case.write("live/.terraform-version", "1.15.5");
    assert_has(
        case.run("succeeded", &[]).logs(),
        "Terraform has been successfully initialized",
    );
}

#[test]
fn a_stack_that_discover_leaves_out_is_not_generated_and_one_that_it_takes_is_named_if_it_fails() {
    let case = with_units("broken", &[("app", "")]);
    case.write(
        "live/old/terragrunt.stack.hcl",
        "unit \"a\" {\n source = \"../nowhere\"\n path = \"a\"\n}",
    );
    let said = case.plangate(&["validate", "pipeline.yaml"]).stderr;
    assert_has(
        said,
        "could not generate the units of live/old/terragrunt.stack.hcl",
    );
    case.write(
        "pipeline.yaml",
        &DISCOVERING.replace("prefix:", "exclude: old, prefix:"),
    );
    case.plangate(&["validate", "pipeline.yaml"]).exits(0);
}
