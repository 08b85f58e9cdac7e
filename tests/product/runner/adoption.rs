//! What a new user meets: `doctor`, the examples and the generated references.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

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
