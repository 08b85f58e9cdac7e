//! `plangate apply` in a comment, and what follows when the pull request is merged or closed.

use serde_json::{Value, json};

use crate::{
    comments::{TWO_ROOTS, resource, with_two_roots},
    support::*,
};

fn resources(case: &Case, id: &str) -> Vec<String> {
    let state = case.json(&["state", "pull", id]).exits(0).json();
    column(&state["resources"], "name")
        .into_iter()
        .map(str::to_owned)
        .collect()
}

/// Pushes the files to pull request 1, and waits for their preview. Returns the commit.
fn previewed(git_host: &GitHost, files: &[(&str, &str)]) -> String {
    let head = git_host.commit(files);
    git_host.pull_request(1, json!({"branch": "change"}));
    git_host.announce(1, &head);
    git_host.comments_once(1, &head, &["success"]);
    head
}

fn approve(git_host: &GitHost, user: &str) {
    git_host.pull_request(1, json!({"reviews": [{"user": user}]}));
}

fn close(git_host: &GitHost) {
    git_host.pull_request(1, json!({"state": "closed"}));
    git_host.announce(1, "closed");
}

fn rollback_of<'a>(case: &'a Case, id: &str) -> Run<'a> {
    case.await_run("@ID@", |run| {
        run["intent"]["command"] == "rollback" && run["intent"]["provisioner"] == case.fill(id)
    })
}

fn holder(case: &Case, id: &str) -> Value {
    let all = case.json(&["drift", "list"]).exits(0).json();
    let own = items(&all).iter().find(|one| one["id"] == case.fill(id));
    own.unwrap()["held_by"]["number"].clone()
}

#[test]
fn a_pull_request_is_applied_only_when_all_is_met_holds_its_provisioners_and_is_undone_when_closed()
{
    let case = Case::with("before", TWO_ROOTS, "");
    let git_host = with_two_roots(&case, "github");
    let refused = |words: &str| assert_has(git_host.answer_to(1, "plangate apply"), words);
    // In prod it replaces an object. The rollback destroys only the replacement, so it needs no approval.
    let replaced = "resource \"terraform_data\" \"old\" { triggers_replace = 1 }";
    let head = previewed(
        &git_host,
        &[("dev/new.tf", &resource("new")), ("prod/main.tf", replaced)],
    );
    refused("applied only once they are merged");
    allow_apply_before_merge(&case);
    approve(&git_host, "author");
    refused("github:author opened the pull request");
    approve(&git_host, "someone-else");
    git_host.pull_request(1, json!({"is_blocked": true}));
    refused("its merge is `blocked`");
    git_host.pull_request(1, json!({"is_blocked": false, "fork": true}));
    refused("a fork is applied only once it is merged");
    git_host.pull_request(1, json!({"fork": false}));
    assert_has(
        git_host.answer_to(1, "plangate apply @ID@-prod"),
        "cannot be applied before",
    );
    git_host.git(&["switch", "main"]);
    git_host.commit(&[("README.md", "text")]);
    refused("does not contain the last commit of main");
    git_host.git(&["reset", "--hard", "HEAD^"]);
    assert_eq!(case.runs_of("@ID@").len(), 2);

    // The review is not from the group that prod's gate asks for.
    assert_has(
        git_host.answer_to(1, "plangate apply"),
        &format!("applies {head}"),
    );
    let run = case
        .await_run("@ID@", |run| {
            run["intent"]["cause"]["kind"] == "before_merge"
        })
        .reaches("awaiting_approval");
    git_host.comment_with(1, "Before the merge, `@ID@`: waiting for approval");
    run.approve().ends("succeeded");
    git_host.comment_with(1, "Held by this pull request");
    assert_eq!(resources(&case, "@ID@-dev"), ["new", "old"]);
    assert_eq!(case.json(&["retry", &run.id]).refusal(), "conflict");
    let other = case.json(&["run", "@ID@"]);
    assert_has(&other.stdout, "is held by pull request 1 of acme/infra");
    assert_eq!(other.refusal(), "held");
    let check = case.json(&["drift", "check", "@ID@-dev"]).exits(0).json();
    assert_eq!(
        [
            &check["plans"][0]["commit"],
            &check["plans"][0]["has_changes"]
        ],
        [&json!(head), &json!(false)]
    );

    // This push has to wait for the holds to end.
    git_host.push(&[("dev/later.tf", &resource("later"))]);
    close(&git_host);
    let of_prod = rollback_of(&case, "@ID@-prod").ends("succeeded");
    assert_eq!(of_prod.view["plans"][0]["changes"]["replace"], 1);
    rollback_of(&case, "@ID@-dev").ends("succeeded");
    case.await_run("@ID@", |run| run["intent"]["cause"]["kind"] == "push")
        .ends("succeeded");
    assert_eq!(resources(&case, "@ID@-dev"), ["later", "old"]);
    assert_eq!(
        [holder(&case, "@ID@-dev"), holder(&case, "@ID@-prod")],
        [Value::Null, Value::Null]
    );
    git_host.comment_with(1, "Closed without a merge, `@ID@`: rolled back");
}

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
