//! Harness's pipelines, as they are.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::*;

/// A control plane, a repository with the example's configuration, and a project file that leads to both.
fn cluster(case: &Case) -> Server {
    let (etcd, server) = (
        install("etcd", "3.4.16"),
        install("kubernetes-server", "1.34.3"),
    );
    let cluster = Server::start("kubernetes.py", &[&etcd, &server, &case.path("")]);
    let mirror = install("terraform-provider-kubernetes", "2.38.0").join("plugins");
    case.json(&["toolchain", "push", "--mirror", mirror.to_str().unwrap()])
        .exits(0);
    hosts().release("terraform@1.5.7");
    case.write(
        "infra/terraform/main.tf",
        include_str!("../../../examples/harness/terraform/main.tf"),
    );
    case.commit_in("infra");
    stack().set_secret("kubeconfig", &case.read("kubeconfig"));

    let mut project: Value =
        plangate_pipeline::yaml::read(include_str!("../../../examples/harness/project.yaml"))
            .unwrap();
    let kubectl = hosts().put("public/kubectl", fs::read(kubectl()).unwrap());
    project["connectors"]["github"]["url"] = case.fill("file://@DIR@").into();
    project["tools"]["kubectl"] =
        json!({"url": hosts().url("public/kubectl"), "sha256": checksum(&kubectl)});
    project["teams"] = json!({"storefront": {"projects": ["default/storefront"], "connectors": ["github"], "secrets": ["kubeconfig"]}});
    stack().amend(project);
    cluster
}

fn kubectl() -> std::path::PathBuf {
    install("kubernetes-client", "1.34.3").join("bin/kubectl")
}

/// The namespace with its quotas and limit ranges, by name.
fn objects(case: &Case, namespace: &str) -> String {
    let get = |what: &[&str]| {
        let mut command = Command::new(kubectl());
        command
            .env_clear()
            .env("KUBECONFIG", case.path("kubeconfig"))
            .env("HOME", case.path(""));
        command.arg("get").args(what).args([
            "--namespace",
            namespace,
            "--ignore-not-found",
            "--output=name",
        ]);
        case.finish(command).exits(0).stdout
    };
    get(&["namespace", namespace]) + &get(&["resourcequota,limitrange"])
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_example_makes_a_namespace_in_a_real_cluster_and_takes_it_away() {
    let case = Case::new("cluster");
    let _cluster = cluster(&case);
    case.write(
        "pipeline.yaml",
        include_str!("../../../examples/harness/pipeline.yaml"),
    );
    assert_eq!(
        case.json(&["run", "pipeline.yaml", "--var", "review=Not Plain"])
            .refusal(),
        "invalid_variable"
    );

    let run = case.run("awaiting_approval", &["--var", "tier=staging"]);
    assert_eq!(
        run.view["approvals"][0]["message"],
        format!(
            "Create review-1 from {}?",
            case.git_in("infra", &["rev-parse", "HEAD"])
        )
    );
    assert_eq!(objects(&case, "review-1"), "");
    let run = run.approve().reaches("awaiting_approval");
    assert_eq!(
        run.view["approvals"][1]["message"],
        "review-1 has room for 40 pods. Take it away?"
    );
    assert_eq!(
        objects(&case, "review-1"),
        "namespace/review-1\nresourcequota/budget\nlimitrange/defaults\n"
    );
    run.approve().reaches("succeeded");
    assert_eq!(objects(&case, "review-1"), "");
}
