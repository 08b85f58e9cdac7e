//! Provisioners that a pipeline or a pull request renames or removes.

use serde_json::json;

use crate::{
    fixtures::from_git::{FILE, newest, repository},
    support::*,
};

const STORE: &str = "variable \"size\" { default = 1 }\nresource \"terraform_data\" \"store\" { input = var.size }\noutput \"id\" { value = terraform_data.store.id }";
const READER: &str = "variable \"id\" {}\nresource \"terraform_data\" \"user\" { triggers_replace = var.id }\noutput \"id\" { value = var.id }";

/// Opens a pull request for what `change` does, and returns its comment once its previews have passed.
fn propose(git_host: &GitHost<'_>, number: u64, change: impl FnOnce()) -> String {
    let branch = format!("change-{number}");
    git_host.git(&["switch", "--create", &branch]);
    change();
    let commit = git_host.commit(&[]);
    git_host.pull_request(number, json!({"branch": branch}));
    git_host.announce(number, &commit);
    let comment = git_host
        .comments_once(number, &commit, &["success", "failure"])
        .remove(0);
    assert!(!comment.contains("What failed"), "{comment}");
    comment
}

#[test]
fn a_moved_folder_is_previewed_against_its_old_state_and_renamed_on_merge_and_a_removed_one_is_named()
 {
    let case = Case::new("moved");
    let pipeline = "
name: @ID@
triggers: {pull_request: preview, push: run}
rollout: [{environments: [qa], approval: none}, {environments: [prod]}]
discover:
  - {source: {path: ..}, roots: ['@ID@/*'], exclude: '@ID@/app', environments: 'env/*.tfvars'}
  - source: {path: ..}
    roots: ['@ID@/app']
    environments: 'env/*.tfvars'
provisioners:
  @ID@-app-qa: {vars: {id: <+provisioner.@ID@-db-qa.id>}}
  @ID@-app-prod: {vars: {id: <+provisioner.@ID@-db-prod.id>}}
";
    let path = |name: &str| case.fill(&format!("@ID@/{name}"));
    let git_host = repository(
        &case,
        &[
            (FILE, pipeline),
            (&path("db/main.tf"), STORE),
            (&path("db/env/qa.tfvars"), "size = 2"),
            (&path("db/env/prod.tfvars"), "size = 3"),
            (&path("app/main.tf"), READER),
            (&path("app/env/qa.tfvars"), ""),
            (&path("app/env/prod.tfvars"), ""),
        ],
    );
    let first = case
        .expect("awaiting_approval", &["run", "@ID@"])
        .approve_all();
    let id = case.outputs_of("@ID@-db-prod")["id"].clone();

    let comment = propose(&git_host, 1, || {
        git_host.git(&["mv", &path("db"), &path("store")]);
        case.write(
            &format!("host/acme/infra/{}", path("store/env/prod.tfvars")),
            "size = 4",
        );
    });
    assert_has(
        &comment,
        &case.fill("planned against the state of `@ID@-db-prod`"),
    );
    assert_has(&comment, "3 -> 4");
    assert!(
        !comment.contains("create") && !comment.contains("This removes"),
        "{comment}"
    );

    // A guess is always asked about, even in a phase with no approval.
    git_host.merge(1, "change-1");
    let merged = newest(&case, "@ID@", &first).reaches("awaiting_approval");
    assert_eq!(
        merged.view["approvals"][0]["message"],
        case.fill("Rename @ID@-db-qa to @ID@-store-qa?")
    );
    let merged = merged.approve_all();
    assert_eq!(case.outputs_of("@ID@-store-prod")["id"], id);

    // The readers still have the old name in their file.
    git_host.push(&[(
        &path("store/main.tf"),
        &STORE.replace("input =", "triggers_replace ="),
    )]);
    let replaced = newest(&case, "@ID@", &merged).approve_all();
    assert_eq!(
        replaced.planned(),
        [
            "@ID@-store-qa",
            "@ID@-app-qa",
            "@ID@-store-prod",
            "@ID@-app-prod"
        ]
    );
    let new_id = case.outputs_of("@ID@-store-prod")["id"].clone();
    assert_ne!(new_id, id);
    assert_eq!(case.outputs_of("@ID@-app-prod")["id"], new_id);

    // The pipeline in force has keys for the old name alone.
    let comment = propose(&git_host, 3, || {
        git_host.git(&["mv", &path("app"), &path("web")]);
        let renamed = pipeline
            .replace("@ID@-app", "@ID@-web")
            .replace("/app", "/web");
        case.write(&format!("host/acme/infra/{FILE}"), &renamed);
    });
    assert_has(&comment, &case.fill("| `@ID@-app-prod` | no changes"));
    git_host.git(&["switch", "main"]);

    let comment = propose(&git_host, 2, || {
        git_host.git(&[
            "rm",
            &path("store/env/qa.tfvars"),
            &path("app/env/qa.tfvars"),
        ]);
        let rest = pipeline.replace(
            "  @ID@-app-qa: {vars: {id: <+provisioner.@ID@-db-qa.id>}}\n",
            "",
        );
        case.write(
            &format!("host/acme/infra/{FILE}"),
            &rest.replace("{environments: [qa], approval: none}, ", ""),
        );
    });
    let first_heading = comment
        .lines()
        .find(|line| line.starts_with("###"))
        .unwrap();
    assert_has(first_heading, "This removes provisioners");
    assert_has(
        &comment,
        &case.fill("@ID@-store-qa leaves standing: terraform_data.store"),
    );
    assert_has(
        &comment,
        &case.fill("plangate destroy @ID@-app-qa @ID@-store-qa"),
    );
    git_host.merge(2, "change-2");
    git_host.await_scans();
    assert_eq!(
        case.json(&["destroy", "@ID@-store-qa"]).refusal(),
        "conflict"
    );
    let destroyed = case.json(&["destroy", "@ID@-store-qa", "@ID@-app-qa", "--detach"]);
    let destroyed = case.found(destroyed.exits(0).json()).approve_all();
    assert_eq!(destroyed.planned(), ["@ID@-app-qa", "@ID@-store-qa"]);
    assert_eq!(case.addresses("@ID@-store-qa"), json!([]));
}

#[test]
fn renamed_from_takes_a_state_through_the_old_gate_and_waits_for_a_hold() {
    let case = Case::new("renamed");
    let pipeline = |entry: &str| {
        format!(
            "name: @ID@\ntriggers: {{pull_request: preview, push: run}}\nprovisioners:\n  {entry}\n  @ID@-other: {{source: {{path: ../other}}}}\nstages: [{{id: db, steps: [{{apply: {}}}]}}, {{id: other, needs: [], steps: [{{apply: @ID@-other}}]}}]",
            entry.split(':').next().unwrap()
        )
    };
    let old = pipeline("@ID@-old: {source: {path: ../db}, approval: {groups: [@ID@]}}");
    let git_host = repository(
        &case,
        &[
            (FILE, &old),
            ("db/main.tf", STORE),
            ("other/main.tf", STORE),
        ],
    );
    let first = case
        .expect("awaiting_approval", &["run", "@ID@"])
        .approve_all();
    let id = case.outputs_of("@ID@-old")["id"].clone();

    let comment = propose(&git_host, 1, || {
        git_host.git(&["mv", "db", "store"]);
        let new = pipeline("@ID@-new: {source: {path: ../store}, renamed_from: @ID@-old}");
        case.write(&format!("host/acme/infra/{FILE}"), &new);
    });
    assert_has(&comment, &case.fill("| `@ID@-old` | no changes"));
    assert!(!comment.contains("This removes"), "{comment}");

    // The hold keeps back the rename, and nothing else.
    case.json(&["hold", "@ID@-old", "--comment", "busy"])
        .exits(0);
    git_host.merge(1, "change-1");
    let other = newest(&case, "@ID@", &first).ends("succeeded");
    assert_eq!(other.planned(), ["@ID@-other"]);
    case.json(&["release", "@ID@-old"]).exits(0);
    let run = newest(&case, "@ID@", &other).reaches("awaiting_approval");
    assert_eq!(
        run.view["approvals"][0]["message"],
        case.fill("Rename @ID@-old to @ID@-new?")
    );
    run.approve_all();
    assert_eq!(case.outputs_of("@ID@-new")["id"], id);
    assert_eq!(
        case.expect("succeeded", &["run", "@ID@"]).planned(),
        ["@ID@-new", "@ID@-other"]
    );
}

#[test]
fn renamed_from_takes_nothing_that_is_still_in_use() {
    let case = Case::with("in-use", &applying("source: {path: ./tf}"), STORE);
    case.run("succeeded", &[]);
    let taking = "name: @ID@-taker\nteam: trusted\nprovisioners:\n  @ID@-new: {source: {path: ./tf}, renamed_from: @ID@}\n";
    case.write("taker.yaml", taking);
    assert_eq!(
        case.json(&["run", "taker.yaml"]).refusal(),
        "provisioner_taken"
    );
    assert_eq!(
        case.json(&["preview", "taker.yaml"]).refusal(),
        "provisioner_taken"
    );
    case.write(
        "taker.yaml",
        &format!("{taking}  @ID@: {{source: {{path: ./tf}}}}"),
    );
    assert_has(
        case.plangate(&["validate", "taker.yaml"]).exits(2).stderr,
        "which the pipeline still has",
    );
}
