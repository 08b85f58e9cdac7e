//! The pipelines that `init` writes.

use serde_json::{Value, json};

use crate::support::*;

const RESOURCE: &str = "resource \"terraform_data\" \"r\" {}";

/// A checkout in the folder `infra`, with a remote.
fn checkout(name: &str, files: &[(&str, &str)]) -> Case {
    let case = Case::new(name);
    for (name, content) in files {
        case.write(&format!("infra/{name}"), content);
    }
    case.commit_in("infra");
    case.git_in(
        "infra",
        &[
            "remote",
            "add",
            "origin",
            "https://example.com/acme/infra.git",
        ],
    );
    case
}

fn written(case: &Case, name: &str) -> Value {
    let file = format!("infra/{name}");
    case.plangate(&["validate", &file]).exits(0);
    plangate_pipeline::yaml::read(&case.read(&file)).unwrap()
}

fn names(pipeline: &Value) -> Vec<&String> {
    pipeline["provisioners"]
        .as_object()
        .unwrap()
        .keys()
        .collect()
}

#[test]
fn init_finds_the_root_modules_and_writes_a_pipeline_that_runs() {
    let case = Case::new("init");
    case.write(
        &case.fill("@ID@/net work/main.tf"),
        "variable \"size\" {}\nmodule \"m\" { source = \"../shared\" }\noutput \"size\" { value = var.size }",
    );
    for (name, content) in [
        ("shared/main.tf", ""),
        (
            "app/main.tf",
            "variable \"tier\" {}\noutput \"tier\" { value = var.tier }",
        ),
        ("app/prod.tfvars", "tier = 1"),
    ] {
        case.write(&format!("{}/{name}", case.id), content);
    }
    assert_eq!(
        case.json(&["init", "@ID@"]).exits(0).json()["provisioners"],
        json!([case.fill("@ID@-app-prod"), case.fill("@ID@-net-work")])
    );
    assert_has(case.plangate(&["init", "@ID@"]).exits(2).stderr, "exists");
    let run = case
        .expect(
            "succeeded",
            &[
                "run",
                "@ID@/pipeline.yaml",
                "--preview",
                "--var",
                "size=big",
            ],
        )
        .show();
    let mut values =
        [0, 1].map(|plan| run["plans"][plan]["summary"]["outputs"][0]["after"].to_string());
    values.sort();
    assert_eq!(values, [r#""1""#, r#""\"big\"""#]);
}

#[test]
fn init_gives_every_provisioner_the_roles_that_it_is_told() {
    let case = Case::new("init-roles");
    case.write("infra/app/main.tf", "");
    case.write("infra/net/main.tf", "");
    let [plan, apply] =
        ["read", "write"].map(|name| format!("arn:aws:iam::111122223333:role/{name}"));
    case.plangate(&["init", "infra", "--plan-role", &plan])
        .exits(2);
    case.plangate(&[
        "init",
        "infra",
        "--plan-role",
        &plan,
        "--apply-role",
        &apply,
    ])
    .exits(0);
    case.plangate(&["validate", "infra/pipeline.yaml"]).exits(0);
    let written = case.read("infra/pipeline.yaml");
    assert_eq!(
        [plan, apply].map(|role| written.matches(&role).count()),
        [1, 1],
        "{written}"
    );
}

#[test]
fn init_carries_over_an_atlantis_file_and_names_what_it_leaves_out() {
    let case = Case::new("atlantis");
    let atlantis = "
version: 3
automerge: true
projects:
  - {name: net, dir: a/b/c/d/e/f/net, workspace: prod, terraform_version: v1.9.8, workflow: own, autoplan: {enabled: true}}
  - {name: app, dir: app, workspace: , depends_on: [net], apply_requirements: [approved, mergeable]}
workflows:
  own:
    plan:
      steps:
        - run: ./generate.sh
        - init: {extra_args: [-backend-config=prod.hcl]}
        - plan: {extra_args: [-var-file, prod.tfvars, -parallelism=3]}
        - run: conftest test $SHOWFILE
";
    for (name, content) in [
        ("atlantis.yaml", atlantis),
        ("a/b/c/d/e/f/net/main.tf", ""),
        ("app/main.tf", "variable \"zones\" { type = list(string) }"),
        ("app/.terraform-version", "1.10.5\r\n"),
        ("unlisted/main.tf", ""),
    ] {
        case.write(&format!("infra/{name}"), content);
    }
    let notes = case.json(&["init", "infra"]).exits(0).json()["notes"].to_string();
    ["`automerge`", "`mergeable`", "./unlisted"]
        .iter()
        .for_each(|word| assert_has(&notes, word));
    assert!(!notes.contains("autoplan"), "{notes}");
    let written: Value = plangate_pipeline::yaml::read(&case.read("infra/pipeline.yaml")).unwrap();
    assert_eq!(written["variables"], json!({"zones": {"type": "list"}}));
    let expected = json!({
        "net": {
            "source": {"path": "./a/b/c/d/e/f/net"}, "engine": "terraform@1.9.8", "workspace": "prod", "var_files": ["prod.tfvars"],
            "backend_config_files": ["prod.hcl"], "flags": {"plan": ["-parallelism=3"]},
            "hooks": {"before_init": ["./generate.sh"], "after_plan": ["conftest test $PLANGATE_PLAN_JSON"]},
        },
        "app": {
            "source": {"path": "./app"}, "engine": "terraform@1.10.5", "vars": {"zones": "<+pipeline.variables.zones>"},
            "depends_on": ["net"], "approval": {"allow_starter": false},
        },
    });
    assert_eq!(written["provisioners"], expected);
    case.json(&["validate", "infra/pipeline.yaml"]).exits(0);
    assert_eq!(
        case.json(&["init", "--check", "infra"]).exits(1).json(),
        json!({"missing": ["unlisted"]})
    );
}

#[test]
fn init_follows_autodiscover_and_globs_and_keeps_from_triggers_what_has_no_autoplan_or_lacks_a_variable()
 {
    let atlantis = "
version: 3
autodiscover: {mode: enabled, ignore_paths: ['old/**']}
projects:
  - {name: messaging-prod, dir: messaging, workspace: prod, workflow: prod}
  - {name: parked, dir: parked, autoplan: {enabled: false}}
  - {dir: 'teams/*', terraform_version: 1.9.8}
workflows: {prod: {plan: {steps: [init, {plan: {extra_args: [-var-file=env/prod.tfvars]}}]}}}
";
    let mut files = vec![
        ("atlantis.yaml", atlantis),
        ("messaging/env/prod.tfvars", ""),
        ("template/main.tf", "variable \"name\" {}"),
    ];
    let plain = [
        "messaging/main.tf",
        "parked/main.tf",
        "teams/a/main.tf",
        "teams/b/main.tf",
        "found/main.tf",
        "old/x/main.tf",
    ];
    files.extend(plain.map(|name| (name, RESOURCE)));
    let case = checkout("discovering", &files);
    let said = case
        .plangate(&["init", "infra", "--connector", "github"])
        .exits(0)
        .stderr;
    assert!(
        said.starts_with("to do: nothing gives infra-template its name"),
        "{said}"
    );

    let (triggered, manual) = (
        written(&case, "pipeline.yaml"),
        written(&case, "pipeline-manual.yaml"),
    );
    let mut found = names(&triggered);
    found.sort();
    assert_eq!(
        found,
        [
            "infra-found",
            "infra-teams-a",
            "infra-teams-b",
            "messaging-prod"
        ]
    );
    assert_eq!(triggered["triggers"]["push"], "run");
    assert_eq!(
        triggered["provisioners"]["messaging-prod"]["var_files"],
        json!(["env/prod.tfvars"])
    );
    assert_eq!(
        triggered["provisioners"]["infra-teams-b"]["engine"],
        "terraform@1.9.8"
    );
    assert_eq!(
        (names(&manual).len(), &manual["triggers"]),
        (2, &Value::Null)
    );
}

#[test]
fn init_writes_discover_that_takes_in_what_is_added_later() {
    let case = checkout(
        "layout",
        &[
            ("live/dev/app/main.tf", RESOURCE),
            ("live/prod/app/main.tf", RESOURCE),
            ("stacks/dns/main.tf", RESOURCE),
            ("stacks/dns/env/dev.tfvars", ""),
            ("stacks/dns/env/prod.tfvars", ""),
            ("stacks/mail/main.tf", RESOURCE),
            ("stacks/mail/env/prod.tfvars", ""),
            (
                "pinned/main.tf",
                "terraform { required_version = \"1.15.6\" }",
            ),
        ],
    );
    let listed = case.json(&["init", "infra", "--local"]).exits(0).json();
    assert_has(listed["provisioners"].to_string(), "infra-stacks-mail-prod");
    let pipeline = written(&case, "pipeline.yaml");
    let roots = Vec::from_iter(
        items(&pipeline["discover"])
            .iter()
            .map(|entry| entry["roots"].clone()),
    );
    assert_eq!(
        json!(roots),
        json!([["live/dev/**"], ["live/prod/**"], ["stacks/**"]])
    );
    assert_eq!(
        pipeline["provisioners"]["infra-pinned"]["engine"],
        "terraform@1.15.6"
    );

    case.write("infra/live/prod/db/main.tf", RESOURCE);
    case.json(&["init", "--check", "infra"]).exits(0);
    case.plangate(&["validate", "infra/pipeline.yaml"]).exits(0);
}

#[test]
fn init_asks_for_workspaces_and_orders_roots_by_a_remote_state_from_a_variable() {
    let backend = |key: &str| {
        format!("terraform {{\n backend \"s3\" {{\n bucket = \"b\"\n key = \"{key}\"\n }}\n}}\n")
    };
    let by_workspace = |prefix: &str| {
        backend("all").replace(
            " key =",
            &format!(" workspace_key_prefix = \"{prefix}\"\n key ="),
        ) + "output \"w\" { value = terraform.workspace }"
    };
    let reader = r#"
variable "states" { default = { net = { bucket = "b", key = "net" } } }
data "terraform_remote_state" "net" {
  backend = "s3"
  config  = merge(var.states["net"], { region = "us-east-1" })
}
terraform { required_version = "1.9.8" }"#;
    let case = checkout(
        "spaces",
        &[
            ("net/main.tf", &backend("net")),
            ("app/main.tf", reader),
            ("one/main.tf", &by_workspace("one")),
            ("two/main.tf", &by_workspace("two")),
        ],
    );
    let to_do = case.json(&["init", "infra", "--local"]).exits(0).json()["to_do"].to_string();
    assert_has(&to_do, "./one reads terraform.workspace");
    assert_has(&to_do, "infra-one and infra-two have the same backend key");
    assert!(names(&written(&case, "pipeline.yaml")).contains(&&"infra-two".to_owned()));
    assert_eq!(
        written(&case, "pipeline.yaml")["provisioners"]["infra-app"]["depends_on"],
        json!(["infra-net"])
    );

    case.remove("infra/pipeline.yaml");
    let again = case.json(&[
        "init",
        "infra",
        "--local",
        "--workspace",
        "blue",
        "--workspace",
        "green",
    ]);
    assert!(
        !again.exits(0).json()["to_do"]
            .to_string()
            .contains("workspace")
    );
    assert_eq!(
        written(&case, "pipeline.yaml")["provisioners"]["infra-two-green"]["workspace"],
        "green"
    );
}

#[test]
fn fourteen_local_states_go_in_with_one_command_and_one_decision() {
    let case = Case::new("local");
    for number in 0..14 {
        let resource = json!({"mode": "managed", "type": "terraform_data", "name": format!("r{number}"), "provider": "provider[\"terraform.io/builtin/terraform\"]", "instances": [{"attributes": {"id": "x"}}]});
        let state = json!({"version": 4, "serial": 1, "lineage": "l", "outputs": {}, "resources": [resource]});
        case.write(&case.fill(&format!("@ID@/r{number}/main.tf")), RESOURCE);
        case.write(
            &case.fill(&format!("@ID@/r{number}/terraform.tfstate")),
            &state.to_string(),
        );
    }
    let said = case.plangate(&["init", "@ID@"]).exits(0).stderr;
    assert_has(
        said.lines().next().unwrap(),
        &case.fill("plangate state push --all @ID@/pipeline.yaml"),
    );
    let push = ["state", "push", "--all", "@ID@/pipeline.yaml"];
    case.expect("awaiting_approval", &push)
        .approve()
        .ends("succeeded");
    assert_eq!(case.addresses("@ID@-r13"), json!(["terraform_data.r13"]));
    assert_eq!(case.json(&push).refusal(), "conflict");
}

#[test]
fn init_finds_the_units_of_stacks_and_leaves_none_behind() {
    hosts().release_terragrunt();
    let stack_file = "unit \"e\" {\n source = \"${get_repo_root()}/catalog/e\"\n path = \"e\"\n values = { v = 1 }\n}";
    let case = Case::new("stacked");
    for (name, content) in [
        ("live/dev/terragrunt.stack.hcl", stack_file),
        ("live/prod/terragrunt.stack.hcl", stack_file),
        ("catalog/e/terragrunt.hcl", "inputs = { v = values.v }"),
        (
            "catalog/e/main.tf",
            "variable \"v\" {}\noutput \"v\" { value = var.v }",
        ),
    ] {
        case.write(&format!("{}/{name}", case.id), content);
    }
    case.commit_in(&case.id);
    let mut check = case.command(&stack().exports, &["init", "--check", "@ID@"]);
    check.env_remove("SSL_CERT_FILE");
    assert_has(
        case.finish(check).exits(1).stdout,
        "./live/prod/.terragrunt-stack/e is in no pipeline",
    );
    case.plangate(&["init", "@ID@"]).exits(0);
    case.plangate(&["init", "--check", "@ID@"]).exits(0);
    let run = case.expect("succeeded", &["preview", "@ID@/pipeline.yaml"]);
    assert_eq!(run.planned(), ["@ID@-live-dev-e", "@ID@-live-prod-e"]);
    assert_eq!(
        case.git_in(&case.id, &["status", "--short"]),
        "?? pipeline.yaml"
    );
}
