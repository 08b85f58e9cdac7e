//! Pull requests on a real Gitea server, with its own webhooks, reviews and merges.

use serde_json::{Value, json};

use crate::{
    fixtures::findings::provide,
    fixtures::pull_requests::{ROOT, TRIGGERED, is_preview, part},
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

const WITH_A_READER: &str = r#"
name: @ID@
team: trusted
triggers: {pull_request: apply, push: run, reviews: true}
provisioners:
  @ID@:
    source: {git: infra, connector: @ID@, branch: main, folder: net}
    approval: {groups: [@ID@]}
    hooks:
      before_plan: '@DIR@/tflint/bin/tflint --format sarif > "$PLANGATE_FINDINGS/tflint.sarif"'
"#;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn on_gitea_one_pull_request_is_applied_by_comment_and_merged_and_another_is_closed_and_rolled_back()
 {
    let case = Case::with(
        "gitea",
        WITH_A_READER,
        "variable \"name\" {}\nresource \"terraform_data\" \"database\" { triggers_replace = var.name }",
    );
    let gitea = Gitea::start(&case);
    provide(&case, "tflint", "0.62.1");
    make_operator(&case, "gitea:operator");
    allow_apply_before_merge(&case);
    gitea.commit(&[("net/main.tf", "output \"name\" { value = \"old\" }")]);
    gitea.push("author", "acme");
    case.run("awaiting_approval", &[]).approve_all();
    let reader = "name: @ID@-app\nteam: trusted\nsteps: [{apply: @ID@-app}]\nprovisioners:\n  @ID@-app: {source: {path: ./tf}, vars: {name: <+provisioner.@ID@.name>}}";
    case.write("reader.yaml", reader);
    case.expect("succeeded", &["run", "reader.yaml"]);
    gitea.add_webhook();
    let protection = json!({"rule_name": "main", "required_approvals": 1, "enable_status_check": true, "status_check_contexts": [case.fill("plangate/@ID@"), "ci/*"]});
    gitea.call("owner", "POST", "/branch_protections", protection);
    let passes_ci = |commit: &str| {
        gitea.call(
            "owner",
            "POST",
            &format!("/statuses/{commit}"),
            json!({"state": "success", "context": "ci/test"}),
        );
    };
    let resources = || case.state()["resources"].clone();

    gitea.git(&["switch", "--create", "first"]);
    let head = gitea.commit(&[(
        "net/main.tf",
        "output \"name\" { value = \"new\" }\nvariable \"unused\" { default = 1 }",
    )]);
    gitea.push("author", "acme");
    let first = gitea.open("author", "first");
    let comment = gitea.comment_once(first, &head, "success");
    for wanted in [
        "| `@ID@-app`, downstream of `@ID@` | ⚠️ 1 to replace |",
        "@ID@-app: replace terraform_data.database",
        "WARN tflint: net/main.tf:2: variable \"unused\" is declared but not used",
    ] {
        assert_has(text(&comment["body"]), &case.fill(wanted));
    }
    gitea.says(first, "operator", "plangate apply");
    gitea.comment_with(first, "no approval of its last commit counts");
    gitea.review(first, "reviewer", "APPROVED");
    gitea.says(first, "operator", "plangate apply");
    gitea.comment_with(first, "the required check `ci/*` has not passed");
    passes_ci(&head);

    // Neither an outsider's comment nor an edited one starts anything.
    gitea.says(first, "passer-by", "plangate apply");
    let edited = gitea.says(first, "operator", "Nearly there.");
    gitea.call(
        "operator",
        "PATCH",
        &format!("/issues/comments/{edited}"),
        json!({"body": "plangate apply"}),
    );
    gitea.says(first, "operator", "plangate help");
    gitea.comment_with(first, "Show this");
    assert_eq!(case.runs_of("@ID@").len(), 2);

    gitea.says(first, "operator", "plangate apply");
    gitea.comment_with(first, "Before the merge, `@ID@`: applied");
    assert_eq!(case.outputs()["name"], "new");
    let applied = case
        .await_run("@ID@", |run| run["starter"] == "gitea:operator")
        .ends("succeeded");
    assert_eq!(
        column(&applied.view["approvals"][0]["decisions"], "by"),
        ["gitea:reviewer"]
    );
    assert_eq!(case.json(&["run", "@ID@"]).refusal(), "held");
    gitea.merge(first, "squash");
    eventually("the hold to end", || {
        (!gitea
            .comment_with(first, "Before the merge")
            .contains("Held by"))
        .then_some(())
    });

    gitea.fetch();
    gitea.git(&["switch", "--create", "second", "FETCH_HEAD"]);
    let head = gitea.commit(&[("net/trial.tf", "resource \"terraform_data\" \"trial\" {}")]);
    gitea.push("author", "acme");
    let second = gitea.open("author", "second");
    gitea.comment_once(second, &head, "success");
    passes_ci(&head);
    gitea.review(second, "reviewer", "APPROVED");
    gitea.says(second, "operator", "plangate apply");
    gitea.comment_with(second, "Before the merge, `@ID@`: applied");
    assert_eq!(column(&resources(), "name"), ["trial"]);
    gitea.call(
        "author",
        "PATCH",
        &format!("/pulls/{second}"),
        json!({"state": "closed"}),
    );
    gitea.comment_with(second, "Closed without a merge, `@ID@`: rolled back");
    assert_eq!(
        (resources(), &case.outputs()["name"]),
        (json!([]), &json!("new"))
    );
    eventually("the hold to end", || {
        (!gitea
            .comment_with(second, "Before the merge")
            .contains("Held by"))
        .then_some(())
    });
    case.expect("succeeded", &["run", "@ID@"]);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn on_gitea_a_renamed_repository_keeps_its_triggers_and_its_comments_and_a_draft_waits() {
    let case = Case::with(
        "gitea",
        &TRIGGERED.replace(", allow_starter: false", ""),
        "",
    );
    let mut gitea = with_a_registered_pipeline(&case);
    gitea.git(&["switch", "--create", "change"]);
    let first = gitea.commit(&[("modules/part/main.tf", &part("medium"))]);
    gitea.push("author", "acme");
    let number = gitea.open("author", "change");
    let comment = gitea.comment_once(number, &first, "success");

    gitea.rename("platform");
    let title = |title: &str| {
        gitea.call(
            "author",
            "PATCH",
            &format!("/pulls/{number}"),
            json!({"title": title}),
        )
    };
    title("WIP: A change");
    let second = gitea.commit(&[("modules/part/main.tf", &part("large"))]);
    gitea.push("author", "acme");
    assert_has(gitea.comment_with(number, &second), "Nothing is planned");
    title("A change");
    assert_eq!(
        gitea.comment_once(number, &second, "success")["id"],
        comment["id"]
    );
    gitea.review(number, "reviewer", "APPROVED");
    run_of(&case, &gitea.merge(number, "rebase")).ends("succeeded");
    assert_eq!(case.outputs()["size"], "large");
    let report = case.plangate(&["doctor"]).stdout;
    assert_has(
        &report,
        &case.fill("ok     connector @ID@: gitea takes its credentials"),
    );
    assert_has(&report, "acme/platform, once acme/infra, last sent");
}
