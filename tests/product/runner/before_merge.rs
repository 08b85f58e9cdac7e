//! `plangate apply` in a comment, and what follows when the pull request is merged or closed.

use serde_json::{Value, json};

use crate::{
    fixtures::before_merge::{approve, close, holder, previewed, resources, rollback_of},
    fixtures::comments::{TWO_ROOTS, resource, with_two_roots},
    support::*,
};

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
