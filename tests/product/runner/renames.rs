//! Provisioners that a pipeline or a pull request renames or removes.

use crate::{
    fixtures::{
        from_git::{FILE, newest, repository},
        renames::{STORE, moved_and_then_removed, propose},
    },
    support::*,
};

#[test]
fn a_moved_folder_is_previewed_against_its_old_state_and_renamed_on_merge_and_a_removed_one_is_named()
 {
    moved_and_then_removed();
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
