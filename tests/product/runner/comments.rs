//! Commands in comments, drafts, merges with the base, and a GitHub App, on the stand-in for GitHub.

use serde_json::{Value, json};

use crate::{
    fixtures::comments::{TWO_ROOTS, resource, with_two_roots},
    fixtures::pull_requests::{is_preview, with_a_branch},
    support::*,
};

fn previews(case: &Case) -> Vec<Value> {
    case.runs_of("@ID@")
        .into_iter()
        .filter(is_preview)
        .collect()
}

#[test]
fn a_draft_is_planned_when_someone_with_the_right_asks_and_as_merged_with_its_base() {
    let case = Case::with("asks", TWO_ROOTS, "");
    let git_host = with_two_roots(&case, "github");
    let head = git_host.commit(&[
        ("dev/new.tf", &resource("new")),
        ("prod/new.tf", &resource("new")),
    ]);
    git_host.git(&["switch", "main"]);
    git_host.commit(&[("dev/since.tf", &resource("since"))]);
    case.run("succeeded", &[]);
    git_host.pull_request(1, json!({"branch": "change", "draft": true}));
    git_host.announce(1, &head);

    git_host.says(1, "a-stranger", "plangate plan");
    git_host.says(1, "reviewer", "plangate plan");
    git_host.comment_with(1, "github:reviewer is not in `start` of team `trusted`");
    assert_has(git_host.answer_to(1, "plangate paln"), "plangate unlock");
    assert_has(
        git_host.answer_to(1, "plangate plan @ID@-dve"),
        &case.fill("did you mean `@ID@-dev`?"),
    );
    assert_eq!((git_host.comments(1).len(), previews(&case).len()), (3, 0));

    // The bare head would delete what `main` has gained since.
    git_host.says(1, "@ID@", "plangate plan @ID@-dev");
    git_host.comments_once(1, &head, &["success"]);
    let comment = git_host.comment_with(1, "It is behind main");
    assert_has(
        &comment,
        &case.fill("| `@ID@-dev` | 1 to create |\n| `@ID@-prod` | 1 to create |"),
    );
    assert_eq!(previews(&case)[0]["starter"], git_host.account(&case.id));

    git_host.says(1, "@ID@", "plangate plan @ID@-prod");
    let first = previews(&case).pop().unwrap();
    let again = case.await_run("@ID@", |run| is_preview(run) && run["id"] != first["id"]);
    assert_eq!(again.ends("succeeded").planned(), ["@ID@-prod"]);
    let comment = git_host.comment_with(1, &format!("{}), succeeded", again.id));
    assert_eq!(comment.matches("| 1 to create |").count(), 2, "{comment}");

    git_host.commit(&[("dev/new.tf", &resource("other"))]);
    git_host.says(1, "@ID@", "plangate plan");
    git_host.comments_once(1, &head, &["failure"]);
    git_host.comment_with(1, "it conflicts with main in dev/new.tf");
}

#[test]
fn a_github_app_renews_its_tokens_posts_check_runs_and_answers_a_merge_queue() {
    let pipeline = applying("source: {git: infra, connector: @ID@, branch: main}")
        + "triggers: {pull_request: preview}\n";
    let case = Case::with("app", &pipeline, "");
    let git_host = GitHost::start(&case, "github");
    // A token this close to its end is not used a second time.
    git_host.use_app(1500);
    git_host.commit(&[("main.tf", "")]);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    git_host.git(&["switch", "--create", "change"]);
    let head = git_host.commit(&[("main.tf", &resource("new"))]);
    git_host.pull_request(7, json!({"branch": "change"}));
    git_host.announce(7, &head);
    git_host.comments_once(7, &head, &["success"]);
    let seen = git_host.pull_request(7, json!({}));
    let statuses = items(&seen["statuses"]);
    assert!(
        statuses
            .iter()
            .all(|one| one["check_run"].is_u64() && one["check_run"] == statuses[0]["check_run"]),
        "{seen}"
    );

    git_host.use_app(3600);
    let queue = "gh-readonly-queue/main/pr-7-0a1b2c";
    git_host.git(&["switch", "--create", queue]);
    let queued = git_host.commit(&[("ahead.tf", &resource("of_an_earlier_entry"))]);
    let group = json!({"head_sha": queued, "head_ref": format!("refs/heads/{queue}"), "base_ref": "refs/heads/main"});
    git_host.signed(
        "merge_group",
        json!({"action": "checks_requested", "merge_group": group}),
    );
    let comments = git_host.comments_once(7, &queued, &["success"]);
    assert_has(&comments[0], "| 1 to create |");
    let run = case.await_run("@ID@", |run| run["intent"]["cause"]["commit"] == queued);
    assert_eq!(
        run.ends("succeeded").view["plans"][0]["changes"]["create"],
        2
    );

    assert_eq!(git_host.deliver("ping", json!({}), "a guess").0, 403);
    let report = case.plangate(&["doctor"]).stdout;
    for line in [
        "ok     connector @ID@: github takes its credentials",
        "webhook @ID@: acme/infra last sent `merge_group` at",
        "webhook @ID@: one with a wrong signature was refused",
    ] {
        assert_has(&report, &case.fill(line));
    }
    stack().set_secret(&case.fill("@ID@-key"), "not a key");
    assert_has(
        case.plangate(&["doctor"]).exits(1).stdout,
        &case.fill("FAULT  connector @ID@: the key of GitHub App 1234 is not"),
    );
}

#[test]
fn a_source_is_fetched_although_github_does_not_know_the_token_at_first() {
    let case = Case::new("unknown-token");
    let (git_host, _) = with_a_branch(&case, "github");
    git_host.pull_request(1, json!({"fetch_refusals": 2}));
    case.expect("succeeded", &["run", "@ID@"]);
}
