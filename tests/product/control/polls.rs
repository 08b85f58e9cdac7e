//! With no webhook at all, a poll of the git host or `sync` finds what has happened.

use std::time::Duration;

use serde_json::json;

use crate::{
    fixtures::pull_requests::{is_preview, with_a_branch},
    support::*,
};

const A_POLL: Duration = Duration::from_secs(11 * 60);

fn await_push(case: &Case, commit: &str) {
    case.await_run("@ID@", |run| {
        !is_preview(run) && run["intent"]["cause"]["commit"] == commit
    })
    .ends("succeeded");
}

#[test]
fn a_poll_finds_a_new_commit_of_a_pull_request_and_then_its_merge() {
    for host in ["github", "gitlab", "bitbucket"] {
        let case = Case::new("polled");
        let (git_host, _) = with_a_branch(&case, host);
        stack().pass(A_POLL);
        let head = git_host.commit(&[("main.tf", "output \"two\" { value = 2 }")]);
        stack().pass(A_POLL);
        git_host.comments_once(1, &head, &["success"]);

        git_host.git(&["switch", "main"]);
        git_host.git(&["merge", "--no-ff", "--message=merge", "change"]);
        let merge = git_host.git(&["rev-parse", "HEAD"]);
        git_host.pull_request(1, json!({"state": "merged", "merge_commit": merge}));
        stack().pass(A_POLL);
        await_push(&case, &merge);
        git_host.comment_with(1, "After the merge");

        let runs = case.runs_of("@ID@").len();
        stack().pass(A_POLL);
        assert_eq!(case.runs_of("@ID@").len(), runs);
    }
}

#[test]
fn sync_looks_now_also_for_a_pipeline_that_was_registered_by_hand() {
    let case = Case::new("now");
    let (git_host, _) = with_a_branch(&case, "github");
    case.json(&["sync"]).exits(0);
    git_host.git(&["switch", "main"]);
    let commit = git_host.commit(&[("main.tf", "output \"two\" { value = 2 }")]);
    case.json(&["sync"]).exits(0);
    await_push(&case, &commit);

    let bob = stack().exports_of("bob");
    git_host.commit(&[("main.tf", "output \"three\" { value = 3 }")]);
    let (_, branches) = stack().api("GET", "/branches", &[], json!(null));
    let path = format!("/branches/{}/sync", text(&branches["items"][0]["id"]));
    let as_bob = Aws::new(&bob["PLANGATE_URL"], Keys::of(&bob));
    assert_eq!(as_bob.api("POST", &path, &[], json!({})).0, 404);
}
