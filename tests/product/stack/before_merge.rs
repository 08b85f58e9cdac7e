//! `plangate apply` in a comment, and what follows when the pull request is merged or closed.

use serde_json::{Value, json};

use crate::{
    fixtures::before_merge::{approve, close, holder, previewed, resources, rollback_of},
    fixtures::comments::{TWO_ROOTS, resource, with_two_roots},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_rollback_that_is_not_safe_waits_and_unlock_lets_go_without_one() {
    let case = Case::with("unsafe", TWO_ROOTS, "");
    let git_host = with_two_roots(&case, "gitlab");
    allow_apply_before_merge(&case);
    let imported = "import {\n to = terraform_data.theirs\n id = \"theirs\"\n}\n".to_owned()
        + &resource("theirs");
    previewed(&git_host, &[("dev/new.tf", &imported), ("dev/main.tf", "")]);
    approve(&git_host, "reviewer");
    git_host.pull_request(1, json!({"is_blocked": true}));
    assert_has(git_host.answer_to(1, "plangate apply"), "`not_approved`");
    git_host.pull_request(1, json!({"is_blocked": false}));

    // The state changes behind the preview, so the plan is not the one that was reviewed.
    case.expect(
        "succeeded",
        &["state", "rm", "@ID@-dev", "terraform_data.old"],
    );
    git_host.answer_to(1, "plangate apply");
    let run = case
        .await_run("@ID@", |run| {
            run["intent"]["cause"]["kind"] == "before_merge"
        })
        .reaches("awaiting_approval");
    git_host.comment_with(1, "NOT what was previewed");
    run.approve().ends("succeeded");

    close(&git_host);
    let rollback = rollback_of(&case, "@ID@-dev").reaches("awaiting_approval");
    git_host.comment_with(1, "Closed without a merge, `@ID@`: waiting for approval");
    case.json(&["reject", &rollback.id]);
    git_host.comment_with(1, "Closed without a merge, `@ID@`: rejected");
    assert_eq!(holder(&case, "@ID@-dev"), 1);
    git_host.says(1, "reviewer", "plangate unlock");
    git_host.comment_with(1, "gitlab:reviewer is not in `members`");
    assert_has(git_host.answer_to(1, "plangate unlock"), "Released");
    assert_eq!(
        (holder(&case, "@ID@-dev"), resources(&case, "@ID@-dev")),
        (Value::Null, vec!["theirs".to_owned()])
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_review_is_for_the_plan_that_it_saw_and_a_merge_whose_own_webhook_is_lost_still_ends_the_hold()
{
    let case = Case::with("replanned", TWO_ROOTS, "");
    let git_host = with_two_roots(&case, "bitbucket");
    allow_apply_before_merge(&case);
    previewed(&git_host, &[("dev/new.tf", &resource("new"))]);
    approve(&git_host, "reviewer");
    case.expect(
        "succeeded",
        &["state", "rm", "@ID@-dev", "terraform_data.old"],
    );
    git_host.says(1, "@ID@", "plangate plan");
    git_host.comment_with(1, "| 2 to create |");
    eventually("the preview to end", || {
        case.runs_of("@ID@")
            .iter()
            .all(|run| run["status"] == "succeeded")
            .then_some(())
    });
    assert_has(
        git_host.answer_to(1, "plangate apply"),
        "approved before the commit was planned again",
    );
    approve(&git_host, "reviewer");
    git_host.pull_request(1, json!({"is_blocked": true}));
    assert_has(
        git_host.answer_to(1, "plangate apply"),
        "require_tasks_to_be_completed",
    );
    git_host.pull_request(1, json!({"is_blocked": false}));
    git_host.answer_to(1, "plangate apply");
    git_host.comment_with(1, "Before the merge, `@ID@`: applied");

    git_host.git(&["switch", "--create", "second", "main"]);
    let second = git_host.commit(&[("dev/other.tf", &resource("other"))]);
    git_host.pull_request(
        2,
        json!({"branch": "second", "reviews": [{"user": "reviewer"}]}),
    );
    git_host.announce(2, &second);
    assert_has(
        &git_host.comments_once(2, &second, &["success"])[0],
        "Held by pull request 1 of acme/infra",
    );
    assert_has(
        git_host.answer_to(2, "plangate apply"),
        "is held by pull request 1",
    );

    git_host.merge(1, "change");
    eventually("the hold to end", || {
        holder(&case, "@ID@-dev").is_null().then_some(())
    });
    assert_eq!(resources(&case, "@ID@-dev"), ["new", "old"]);
}
