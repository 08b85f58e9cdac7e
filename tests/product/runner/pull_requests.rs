//! Pull requests and pushes, on stand-ins for GitHub, GitLab and Bitbucket.

use serde_json::json;

use crate::{
    fixtures::pull_requests::{
        ROOT, TRIGGERED, is_preview, opened_updated_merged_and_applied, part,
    },
    support::*,
};

#[test]
fn a_gitlab_merge_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("gitlab");
}

#[test]
fn a_bitbucket_pull_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("bitbucket");
}

#[test]
fn reviews_do_not_count_for_a_plan_that_differs_from_its_preview() {
    let case = Case::with("differs", TRIGGERED, "");
    let git_host = GitHost::start(&case, "github");
    git_host.commit(&[
        ("net/main.tf", ROOT),
        ("modules/part/main.tf", &part("small")),
        ("other/main.tf", ""),
    ]);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    git_host.git(&["switch", "--create", "change"]);
    let head = git_host.commit(&[("modules/part/main.tf", &part("large"))]);
    git_host.pull_request(
        1,
        json!({"branch": "change", "reviews": [{"user": "reviewer"}]}),
    );
    git_host.announce(1, &head);
    git_host.comments_once(1, &head, &["success"]);

    git_host.git(&["switch", "main"]);
    git_host.commit(&[("net/more.tf", "resource \"terraform_data\" \"unseen\" {}")]);
    git_host.merge(1, "change");
    let run = case
        .await_run("@ID@", |run| !is_preview(run))
        .reaches("awaiting_approval");
    assert_eq!(run.view["approvals"][0]["decisions"], json!([]));
    assert_has(
        case.plangate(&["show", &run.id]).stdout,
        "DIFFER from those previewed in pull request 1",
    );
    assert_has(
        git_host.comment_with(1, "waiting for approval"),
        &case.fill("needs 1 from @ID@, and not the starter"),
    );
    case.json(&["reject", &run.id, "--comment", "not @this"]);
    assert_has(git_host.comment_with(1, "`@ID@`: rejected"), "rejected by");
    git_host.comments_once(
        1,
        text(&run.view["intent"]["cause"]["commit"]),
        &["failure"],
    );
    let retry = case.expect("awaiting_approval", &["retry", &run.id]);
    // Its gate does not let the starter approve.
    stack().amend(json!({"groups": {&case.id: ["arn:aws:iam::*:user/alice"]}}));
    case.json_as(&stack().exports_of("alice"), &["approve", &retry.id])
        .exits(0);
    retry.ends("succeeded");
    git_host.comment_with(1, "`@ID@`: applied");
}

#[test]
fn a_fork_is_planned_only_if_allowed_and_a_long_plan_fits_the_comment() {
    for host in ["github", "gitlab"] {
        let pipeline = applying("source: {git: infra, connector: @ID@, branch: main}")
            + "triggers: {pull_request: preview}\n";
        let case = Case::with("fork", &pipeline, "");
        let git_host = GitHost::start(&case, host);
        git_host.commit(&[("main.tf", "")]);
        case.json(&["register", "pipeline.yaml"]).exits(0);
        git_host.git(&["switch", "--create", "theirs"]);
        let many = format!(
            "resource \"terraform_data\" \"{}\" {{ count = 300 }}",
            "long".repeat(60)
        );
        let theirs = git_host.commit(&[("main.tf", &many)]);
        git_host.pull_request(1, json!({"branch": "theirs", "fork": true}));
        git_host.announce(1, &theirs);

        git_host.git(&["switch", "--create", "ours"]);
        let broken = git_host.commit(&[("main.tf", "resource {")]);
        git_host.pull_request(2, json!({"branch": "ours"}));
        git_host.announce(2, &broken);
        assert_has(
            &git_host.comments_once(2, &broken, &["failure", "failed"])[0],
            "main.tf line 1",
        );
        assert_eq!(case.runs_of("@ID@").len(), 1);

        case.write(
            "pipeline.yaml",
            &pipeline.replace("preview}", "preview, forks: true}"),
        );
        case.json(&["register", "pipeline.yaml"]).exits(0);
        git_host.announce(1, "again");
        let comment = &git_host.comments_once(1, &theirs, &["success"])[0];
        assert_has(comment, "300 to create");
        assert_eq!(
            comment.contains("more lines do not fit here"),
            host == "github"
        );
        assert_eq!(
            comment.contains("NOT the whole change") && comment.contains("[the review page]("),
            host == "github"
        );
    }
}
