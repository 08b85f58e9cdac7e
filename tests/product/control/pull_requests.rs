//! Pull requests and pushes, on stand-ins for GitHub, GitLab and Bitbucket.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    fixtures::{
        before_merge::approve,
        pull_requests::{is_preview, with_a_branch},
    },
    support::*,
};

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
        std::thread::sleep(Duration::from_secs(1));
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

/// Lets the outbox make a few tries, and returns the comments once the preview has succeeded.
fn comments_after_retries(git_host: &GitHost, head: &str) -> Vec<String> {
    stack().pass(Duration::from_secs(15));
    git_host.comments_once(1, head, &["success"])
}

#[test]
fn a_refusal_by_the_host_only_delays_a_preview() {
    for (host, status) in [
        ("github", 401),
        ("github", 404),
        ("gitlab", 401),
        ("github", 422),
    ] {
        let case = Case::new("refusal");
        let (git_host, head) = with_a_branch(&case, host);
        git_host.pull_request(1, json!({"errors": [status]}));
        git_host.announce(1, &head);
        assert_eq!(comments_after_retries(&git_host, &head).len(), 1);
    }
}

#[test]
fn a_command_is_not_refused_because_the_host_did_not_yet_know_the_token_or_the_pull_request() {
    for status in [401, 404] {
        let case = Case::new("early");
        let (git_host, head) = with_a_branch(&case, "github");
        make_operator(&case, &git_host.account(&case.id));
        git_host.pull_request(1, json!({"errors": [status]}));
        git_host.says(1, "@ID@", "plangate plan");
        let comments = comments_after_retries(&git_host, &head);
        assert_eq!(comments.len(), 1, "{comments:?}");
    }
}

#[test]
fn reviews_count_although_the_host_refused_the_token_once() {
    let case = Case::new("once");
    let (git_host, _) = with_a_branch(&case, "github");
    let change = json!({"reviews": [{"user": "reviewer"}], "errors": [401]});
    git_host.pull_request(1, change);
    assert_eq!(
        counted_reviewers(&case, &git_host),
        json!(["github:reviewer"])
    );
}

#[test]
fn a_diff_that_github_cannot_make_is_taken_to_change_every_file() {
    let case = Case::new("heavy");
    let (git_host, head) = with_a_branch(&case, "github");
    git_host.pull_request(1, json!({"is_heavy": true}));
    git_host.announce(1, &head);
    git_host.comments_once(1, &head, &["success"]);
    assert_eq!(case.runs_of("@ID@").len(), 1);
}

#[test]
fn a_failed_apply_does_not_block_the_next_but_another_failed_check_does() {
    for (host, objection) in [("gitlab", "ci_must_pass"), ("bitbucket", "build")] {
        let case = Case::new("again");
        let (git_host, head) = with_a_branch(&case, host);
        allow_apply_before_merge(&case);
        make_operator(&case, &git_host.account(&case.id));
        case.write(
            "pipeline.yaml",
            &case
                .read("pipeline.yaml")
                .replace("pull_request: preview", "pull_request: apply"),
        );
        case.json(&["register", "pipeline.yaml"]).exits(0);
        let pipeline = json!({"sha": head, "ref": "change", "source": "push"});
        git_host.pull_request(
            1,
            json!({"pipelines_must_succeed": true, "pipelines": [pipeline]}),
        );
        git_host.announce(1, &head);
        git_host.comments_once(1, &head, &["success"]);
        approve(&git_host, "reviewer");
        let post = |context: &str, state: &str| {
            let status = json!({"sha": head, "context": case.fill(context), "state": state});
            git_host.pull_request(1, json!({"statuses": [status]}));
        };
        post("plangate/@ID@/apply", "failure");
        post("lint", "failure");
        git_host.says(1, "@ID@", "plangate apply");
        stack().pass(Duration::from_secs(30));
        git_host.comment_with(1, objection);

        post("lint", "success");
        post("plangate/@ID@/apply", "failure");
        git_host.says(1, "@ID@", "plangate apply");
        stack().pass(Duration::from_secs(30));
        git_host.comment_with(1, &format!("applies {head}"));
    }
}
