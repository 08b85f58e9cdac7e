//! Pull requests and pushes, on stand-ins for GitHub, GitLab and Bitbucket.

use serde_json::{Value, json};

use crate::support::*;

pub const TRIGGERED: &str = "
name: @ID@
team: trusted
triggers: {pull_request: preview, push: run, reviews: true}
provisioners:
  @ID@:
    source: {git: infra, connector: @ID@, branch: main, folder: net}
    approval: {groups: [@ID@], allow_starter: false}
  @ID@-other:
    source: {git: infra, connector: @ID@, branch: main, folder: other}
stages:
  - {id: net, steps: [{apply: @ID@}]}
  - {id: other, needs: [], steps: [{apply: @ID@-other}]}
";

pub const ROOT: &str = "module \"part\" { source = \"../modules/part\" }\noutput \"size\" { value = module.part.size }";

pub fn part(size: &str) -> String {
    format!(
        "output \"size\" {{ value = \"{size}\" }}\nresource \"terraform_data\" \"new\" {{ input = [\"{size} @here ```\", sensitive(\"never-shown\")] }}"
    )
}

pub fn is_preview(run: &Value) -> bool {
    run["intent"]["options"]["preview"] == true
}

fn opened_updated_merged_and_applied(host: &'static str) {
    let case = Case::with(host, &TRIGGERED.replace(", allow_starter: false", ""), "");
    let git_host = GitHost::start(&case, host);
    let old = "output \"size\" { value = 0 }\nresource \"terraform_data\" \"old\" {}";
    git_host.commit(&[
        ("net/main.tf", ROOT),
        ("modules/part/main.tf", old),
        ("other/main.tf", "output \"one\" { value = 1 }"),
    ]);
    case.run("awaiting_approval", &[])
        .approve()
        .ends("succeeded");
    case.write("pipeline.yaml", TRIGGERED);
    case.json(&["register", "pipeline.yaml"]).exits(0);

    // The one file that matters is on a later page, and the host begins with a rate limit and a fault.
    git_host.git(&["switch", "--create", "team/bigger"]);
    (0..120).for_each(|index| case.write(&format!("host/acme/infra/a/{index}"), "text"));
    let first = git_host.commit(&[("modules/part/main.tf", &part("medium"))]);
    git_host.pull_request(7, json!({"branch": "team/bigger", "errors": [403, 502]}));
    assert_eq!(git_host.deliver("push", json!({}), "a guess").0, 403);
    assert_eq!(
        [git_host.announce(7, &first), git_host.announce(7, &first)],
        ["queued", "duplicate"]
    );
    let [comment] = &git_host.comments_once(7, &first, &["success"])[..] else {
        panic!("not one comment")
    };
    assert!(
        comment
            .find("- delete  module.part.terraform_data.old")
            .unwrap()
            < comment.find("+ create").unwrap()
    );
    assert!(
        !comment.contains("never-shown") && !comment.contains("-other"),
        "{comment}"
    );

    // A webhook for the older commit comes last, and changes nothing.
    let second = git_host.commit(&[("modules/part/main.tf", &part("large"))]);
    git_host.announce(7, &second);
    git_host.announce(7, "late");
    let [comment] = &git_host.comments_once(7, &second, &["success"])[..] else {
        panic!("not one comment")
    };
    assert!(
        comment.contains(&second) && comment.contains("large") && !comment.contains("medium"),
        "{comment}"
    );
    assert_eq!(
        case.runs_of("@ID@")
            .iter()
            .filter(|run| is_preview(run))
            .count(),
        2
    );

    let reviews = json!([{"user": "reviewer", "commit": second}, {"user": "early", "commit": first}, {"user": "passer-by", "permission": "read"}]);
    git_host.pull_request(7, json!({"reviews": reviews}));
    let merged = git_host.merge(7, "team/bigger");
    let run = case
        .await_run("@ID@", |run| run["intent"]["cause"]["commit"] == merged)
        .ends("succeeded");
    assert_eq!(
        run.view["plans"][0]["previewed"],
        json!({"pull_request": 7, "same": true})
    );
    assert_eq!(
        column(&run.view["approvals"][0]["decisions"], "by"),
        [git_host.account("reviewer")]
    );
    assert_eq!(
        run.view["intent"]["cause"]["merged"]["reviewers"],
        json!([git_host.account("reviewer")])
    );
    assert_eq!(case.outputs()["size"], "large");
    let [comment] = &git_host.comments_once(7, &merged, &["success"])[..] else {
        panic!("not one comment")
    };
    assert_has(comment, &case.fill("After the merge, `@ID@`: applied"));
    assert_has(
        comment,
        &format!(
            "{} approved before the last push",
            git_host.account("early")
        ),
    );
}

#[test]
fn a_github_pull_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("github");
}

#[test]
fn a_gitlab_merge_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("gitlab");
}

#[test]
fn a_bitbucket_pull_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("bitbucket");
}

/// A registered pipeline that follows the default branch, with a pull request's branch checked out.
fn with_a_branch<'a>(case: &'a Case, host: &'static str) -> (GitHost<'a>, String) {
    let pipeline = applying("source: {git: infra, connector: @ID@}")
        + "triggers: {pull_request: preview, push: run, reviews: true}\n";
    case.write("pipeline.yaml", &pipeline);
    let git_host = GitHost::start(case, host);
    git_host.commit(&[("main.tf", ""), (".gitlab-ci.yml", "test: {script: make}")]);
    case.json(&["register", "pipeline.yaml"]).exits(0);
    git_host.git(&["switch", "--create", "change"]);
    let head = git_host.commit(&[("main.tf", "output \"one\" { value = 1 }")]);
    git_host.pull_request(1, json!({"branch": "change"}));
    (git_host, head)
}

/// Merges the pull request, and returns the reviewers that its run counts.
fn counted_reviewers(case: &Case, git_host: &GitHost) -> Value {
    git_host.merge(1, "change");
    let run = case.await_run("@ID@", |run| !is_preview(run));
    run.ends("succeeded").view["intent"]["cause"]["merged"]["reviewers"].clone()
}

#[test]
fn an_approval_from_before_a_rebase_does_not_count() {
    for host in ["github", "bitbucket"] {
        let case = Case::new("rebased");
        let (git_host, _) = with_a_branch(&case, host);
        git_host.pull_request(1, json!({"reviews": [{"user": "early"}]}));
        git_host.git(&["commit", "--amend", "--message=rewritten"]);
        git_host.pull_request(1, json!({}));
        // GitHub gives times in whole seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        git_host.pull_request(1, json!({"reviews": [{"user": "reviewer"}]}));
        assert_eq!(
            counted_reviewers(&case, &git_host),
            json!([git_host.account("reviewer")])
        );
    }
}

#[test]
fn approvals_count_on_a_gitlab_that_does_not_date_them() {
    let case = Case::new("older");
    let (git_host, _) = with_a_branch(&case, "gitlab");
    git_host.pull_request(1, json!({"is_old": true, "reviews": [{"user": "early"}]}));
    git_host.commit(&[("more.tf", "")]);
    git_host.pull_request(1, json!({"reviews": [{"user": "reviewer"}]}));
    assert_eq!(
        counted_reviewers(&case, &git_host),
        json!(["gitlab:reviewer"])
    );
}

#[test]
fn a_gitlab_status_joins_the_projects_own_pipeline_and_never_stands_in_for_it() {
    let case = Case::new("joins");
    let (git_host, head) = with_a_branch(&case, "gitlab");
    git_host.pull_request(1, json!({"pipelines_must_succeed": true}));
    git_host.announce(1, &head);
    eventually("the preview's result", || {
        let comments = git_host.pull_request(1, json!({}))["comments"].to_string();
        comments.contains("succeeded").then_some(())
    });
    assert_eq!(git_host.pull_request(1, json!({}))["statuses"], json!([]));

    // Another tool's status has made a newer pipeline, which a status with no id would join.
    let pipeline = |sha: &str, reference: &str, source: &str| json!({"sha": sha, "ref": reference, "source": source});
    let both = [
        pipeline(&head, "change", "push"),
        pipeline(&head, "change", "external"),
    ];
    git_host.pull_request(1, json!({"pipelines": both}));
    git_host.announce(1, "again");
    git_host.comments_once(1, &head, &["success"]);
    let seen = git_host.pull_request(1, json!({}));
    assert_eq!(column(&seen["statuses"], "pipeline"), ["push"]);

    // A merged results pipeline runs on a commit of GitLab's own making.
    let next = git_host.commit(&[("README.md", "text")]);
    let tree = format!("{next}^{{tree}}");
    let merge = git_host.git(&[
        "commit-tree",
        "-p",
        "main",
        "-p",
        &next,
        "-m",
        "merge",
        &tree,
    ]);
    let merged = pipeline(&merge, "refs/merge-requests/1/merge", "merge_request_event");
    git_host.pull_request(1, json!({"pipelines": [merged]}));
    git_host.announce(1, &next);
    git_host.comments_once(1, &merge, &["success"]);
    let seen = git_host.pull_request(1, json!({}));
    assert!(!column(&seen["statuses"], "pipeline").contains(&"external"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn on_bitbucket_a_fork_is_left_alone_and_a_long_plan_fits_the_comment() {
    let case = Case::new("long");
    let (git_host, head) = with_a_branch(&case, "bitbucket");
    git_host.pull_request(1, json!({"fork": true}));
    git_host.announce(1, &head);
    git_host.git(&["switch", "--create", "ours"]);
    let many = format!(
        "resource \"terraform_data\" \"{}\" {{ count = 300 }}",
        "long".repeat(60)
    );
    let ours = git_host.commit(&[("main.tf", &many)]);
    git_host.pull_request(2, json!({"branch": "ours"}));
    git_host.announce(2, &ours);
    let comment = &git_host.comments_once(2, &ours, &["success"])[0];
    assert_has(comment, "NOT the whole change");
    assert!(!comment.contains("<!--"), "{comment}");
    assert_eq!(
        git_host.pull_request(2, json!({}))["statuses"][0]["refname"],
        "ours"
    );
    assert_eq!(case.runs_of("@ID@").len(), 1);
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
