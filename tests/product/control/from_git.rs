//! Pipelines that are read from git, and what a push runs.

use serde_json::json;

use crate::{
    fixtures::from_git::{DISCOVERING, FILE, repository, root},
    support::*,
};

#[test]
fn a_pipeline_in_git_is_changed_nowhere_else_and_a_pull_request_shows_a_weakened_gate_first() {
    let case = Case::with("gitpipe", &trusted(PIPELINE), "");
    let folder = case.fill("@ID@/a/main.tf");
    let quiet = DISCOVERING.replace(", push: run", "");
    let git_host = repository(&case, &[(FILE, &quiet), (&folder, &root("one"))]);
    let first = git_host.git(&["rev-parse", "HEAD"]);
    for command in [["register", "pipeline.yaml"], ["unregister", "@ID@"]] {
        assert_eq!(case.json(&command).refusal(), "forbidden");
    }

    let broken = git_host.push(&[(FILE, &quiet.replace("roots", "rots"))]);
    git_host.comments_once(0, &broken, &["failure"]);
    assert_has(
        case.plangate(&["sync", "@ID@"]).exits(1).stderr,
        "unknown key `rots`",
    );
    assert_eq!(
        case.json(&["pipeline", "@ID@"]).exits(0).json()["commit"],
        first
    );
    let mended = git_host.push(&[(FILE, &format!("{quiet}description: mended\n"))]);
    let shown = case.json(&["pipeline", "@ID@"]).exits(0).json();
    assert_eq!(
        [&shown["version"], &shown["commit"], &shown["updated_by"]],
        [&json!(2), &json!(mended), &json!("github:author")]
    );
    assert_eq!(
        case.json(&["pipeline", "@ID@", "--version", "1"])
            .exits(0)
            .json()["text"],
        case.fill(&quiet)
    );

    git_host.git(&["switch", "--create", "looser"]);
    let head = git_host.commit(&[
        (FILE, &quiet.replace(", groups: [@ID@]", "")),
        (&case.fill("@ID@/b/main.tf"), &root("new")),
    ]);
    git_host.pull_request(3, json!({"branch": "looser"}));
    git_host.announce(3, &head);
    let comment = git_host.comments_once(3, &head, &["success"]).remove(0);
    let place = |words: &str| {
        comment
            .find(&case.fill(words))
            .unwrap_or_else(|| panic!("no {words} in {comment}"))
    };
    assert!(
        place("@ID@-a needed 1 of @ID@, and would need 1 of anyone")
            < place("- description: mended")
    );
    assert!(place("- description: mended") < place("| `@ID@-b` | 1 to create"));
    assert!(!comment.contains(&case.fill("`@ID@-a`")));
}

#[test]
fn a_provisioner_moves_between_two_files_in_one_commit() {
    let case = Case::new("moving");
    let pipeline = |name: &str, own: &str| {
        format!("name: @ID@-{name}\nprovisioners: {{@ID@-{own}: {{source: {{path: ../tf}}}}}}")
    };
    let files = ["pipelines/a.yaml", "pipelines/b.yaml"];
    let git_host = repository(
        &case,
        &[
            (files[0], &pipeline("a", "one")),
            (files[1], &pipeline("b", "two")),
            ("tf/main.tf", ""),
        ],
    );
    git_host.commit(&[
        (files[0], &pipeline("a", "two")),
        (files[1], &pipeline("b", "three")),
    ]);
    case.json(&["sync", "@ID@"]).exits(0);
    assert_has(
        case.plangate(&["pipeline", "@ID@-a"]).exits(0).stdout,
        &case.fill("@ID@-two"),
    );
}
