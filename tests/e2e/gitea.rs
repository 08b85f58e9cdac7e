//! Pull requests on a real Gitea server, with its own webhooks, reviews and merges.

use serde_json::{Value, json};

use crate::{
    pull_requests::{ROOT, TRIGGERED, is_preview, part},
    support::*,
};

fn with_a_registered_pipeline(case: &Case) -> Gitea<'_> {
    let gitea = Gitea::start(case);
    gitea.commit(&[
        ("net/main.tf", ROOT),
        ("modules/part/main.tf", &part("small")),
        ("other/main.tf", ""),
    ]);
    gitea.push("author", "acme");
    case.run("awaiting_approval", &[]).approve_all();
    gitea.add_webhook();
    gitea
}

fn run_of<'a>(case: &'a Case, commit: &Value) -> Run<'a> {
    case.await_run("@ID@", |run| {
        !is_preview(run) && run["intent"]["cause"]["commit"] == *commit
    })
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_gitea_pull_request_is_previewed_rebased_reviewed_merged_and_applied() {
    let case = Case::with(
        "gitea",
        &TRIGGERED.replace(", allow_starter: false", ""),
        "",
    );
    let gitea = with_a_registered_pipeline(&case);

    // The one file that matters is on a later page.
    gitea.git(&["switch", "--create", "team/bigger"]);
    (0..120).for_each(|index| case.write(&format!("checkout/a/{index}"), "text"));
    let first = gitea.commit(&[("modules/part/main.tf", &part("medium"))]);
    gitea.push("author", "acme");
    let number = gitea.open("author", "team/bigger");
    let comment = gitea.comment_once(number, &first, "success");
    let body = text(&comment["body"]);
    assert_has(body, "medium");
    assert!(
        !body.contains("never-shown") && !body.contains("-other"),
        "{body}"
    );
    gitea.review(number, "early", "APPROVED");

    // Gitea does not call that approval stale, since the diff stays the same.
    gitea.git(&["commit", "--amend", "--message=rewritten"]);
    gitea.push("author", "acme");
    let second = gitea.git(&["rev-parse", "HEAD"]);
    let updated = gitea.comment_once(number, &second, "success");
    assert_eq!(updated["id"], comment["id"]);
    assert_has(text(&updated["body"]), &second);

    let dismissed = gitea.review(number, "withdrawn", "APPROVED");
    let path = format!("/pulls/{number}/reviews/{dismissed}/dismissals");
    gitea.call("owner", "POST", &path, json!({"message": "Not this time."}));
    gitea.review(number, "passer-by", "APPROVED");
    // The approval that counts is on a later page too.
    for _ in 0..50 {
        gitea.review(number, "passer-by", "COMMENT");
    }
    gitea.review(number, "reviewer", "APPROVED");
    let run = run_of(&case, &gitea.merge(number, "squash")).ends("succeeded");
    assert_eq!(
        run.view["intent"]["cause"]["merged"]["reviewers"],
        json!(["gitea:reviewer"])
    );
    assert_eq!(
        run.view["plans"][0]["previewed"],
        json!({"pull_request": number, "same": true})
    );
    assert_eq!(
        column(&run.view["approvals"][0]["decisions"], "by"),
        ["gitea:reviewer"]
    );
    assert_eq!(case.outputs()["size"], "medium");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn on_gitea_a_fork_is_previewed_a_lost_comment_returns_and_asking_for_changes_stops_reviews() {
    let pipeline = TRIGGERED
        .replace(", allow_starter: false", "")
        .replace("reviews: true", "reviews: true, forks: true");
    let case = Case::with("gitea", &pipeline, "");
    let gitea = with_a_registered_pipeline(&case);
    gitea.call("passer-by", "POST", "/forks", json!({}));
    gitea.git(&["switch", "--create", "theirs"]);
    let broken = gitea.commit(&[("modules/part/main.tf", "resource {")]);
    gitea.push("passer-by", "passer-by");
    let number = gitea.open("passer-by", "passer-by:theirs");
    let comment = gitea.comment_once(number, &broken, "failure");
    assert_has(text(&comment["body"]), "main.tf line 1");

    let path = format!("/issues/comments/{}", comment["id"]);
    gitea.call("owner", "DELETE", &path, Value::Null);
    let mended = gitea.commit(&[("modules/part/main.tf", &part("large"))]);
    gitea.push("passer-by", "passer-by");
    assert_has(
        text(&gitea.comment_once(number, &mended, "success")["body"]),
        "large",
    );

    gitea.review(number, "reviewer", "APPROVED");
    gitea.review(number, "early", "REQUEST_CHANGES");
    let run = run_of(&case, &gitea.merge(number, "merge")).reaches("awaiting_approval");
    assert_eq!(
        run.view["intent"]["cause"]["merged"]["reviewers"],
        json!([])
    );
    run.approve().ends("succeeded");
}
