//! What a new user meets: `init`, `doctor`, the examples and the generated references.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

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
        json!([case.fill("@ID@-app"), case.fill("@ID@-net-work")])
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
    assert_eq!(
        [0, 1].map(|plan| run["plans"][plan]["summary"]["outputs"][0]["after"].clone()),
        ["1", "\"big\""]
    );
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
        [2, 2],
        "{written}"
    );
}

#[test]
fn the_promotion_example_waits_before_prod() {
    let case = Case::new("example");
    case.copy_example("promotion");
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    assert_eq!(
        case.plangate(&["outputs", "site-prod"]).json()["release"],
        "v1"
    );
    case.json(&["unregister", "promotion"]).exits(0);
}

#[test]
fn the_policy_example_denies_a_public_bucket() {
    let case = Case::new("example");
    case.copy_example("policy");
    case.write("plan.json", "{}");
    case.json(&["policy", "check", "plan.json", "--project", "project.yaml"])
        .exits(0);
    fs::copy(
        case.path("policy/buckets.rego"),
        stack().folder.join("policy/buckets.rego"),
    )
    .unwrap();
    stack().amend(json!({}));
    assert_has(
        case.run("failed", &["--var", "acl=public-read"]).message(),
        "terraform_data.bucket would be public",
    );
    case.run("succeeded", &[]);
}

#[test]
fn the_deploy_example_hands_its_outputs_to_a_function() {
    let case = Case::new("example");
    case.copy_example("deploy");
    case.create_function();
    case.write(
        "pipeline.yaml",
        &(case.read("pipeline.yaml") + "team: trusted\n"),
    );
    case.run(
        "succeeded",
        &[
            "--var",
            "function=arn:aws:lambda:us-east-1:000000000000:function:@ID@",
        ],
    );
    let cluster = &case.plangate(&["outputs", "shop-cluster"]).json()["name"];
    assert_eq!(
        serde_json::from_str::<Value>(&case.read("deployed")).unwrap(),
        json!({"release": "v1", "cluster": cluster, "zones": ["a", "b"]})
    );
}
