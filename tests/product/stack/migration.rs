//! `migrate hcp`, from a stand-in for HCP Terraform whose states the real engine has made.

use serde_json::json;

use crate::{
    fixtures::migration::{Organization, statuses},
    support::*,
};

#[test]
#[ignore = "slow: .ci/release runs it"]
fn more_workspaces_than_a_page_holds_are_written_within_the_rate_limit() {
    let case = Case::new("hcp-many");
    let hcp = Organization::start(&case);
    let repository =
        json!({"identifier": "acme/repo", "repository-http-url": "https://example.com/acme/repo"});
    let files = Vec::from_iter((0..101).map(|number| {
        hcp.workspace(
            json!({"name": format!("w{number}"), "vcs-repo": repository}),
            &[],
        );
        format!("pipelines/w{number}.yaml")
    }));
    assert_eq!(
        statuses(hcp.migrate(&["--files-only"]), 0),
        ["written"; 101]
    );
    let files = files.iter().map(String::as_str);
    case.json(&Vec::from_iter(["validate"].into_iter().chain(files)))
        .exits(0);
    assert_eq!(
        hcp.migrate(&["--files-only", "--workspace", "x*"])
            .exits(1)
            .refusal(),
        "not_found"
    );
}
