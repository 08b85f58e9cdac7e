//! Pull requests and pushes, on stand-ins for GitHub, GitLab and Bitbucket.

use serde_json::json;

use crate::{
    fixtures::pull_requests::{opened_updated_merged_and_applied, with_a_branch},
    support::*,
};

#[test]
fn a_github_pull_request_is_previewed_updated_merged_and_applied() {
    opened_updated_merged_and_applied("github");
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
#[ignore = "slow: .ci/release runs it"]
fn a_look_at_a_repository_is_started_once_although_it_outlasts_a_call_to_aws() {
    let case = Case::new("slow");
    let (git_host, _) = with_a_branch(&case, "github");
    git_host.await_scans();
    let looks = json!({"function": "plan-runner", "fault": "count", "holding": ["\"survey\"", git_host.url()]});
    let looks = case.inject(looks);
    git_host.pull_request(1, json!({"fetch_pause": 23}));
    git_host.tell_of_push();
    let run = case.await_run("@ID@", |_| true);
    // The apply may bring a scan of its own.
    let started = std::fs::read_to_string(looks.hits()).unwrap();
    assert_eq!(started.lines().count(), 1);
    run.ends("succeeded");
}
