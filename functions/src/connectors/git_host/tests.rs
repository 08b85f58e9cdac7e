use plangate_base::{Code, Failure};
use plangate_pipeline::git_host::HostKind;
use plangate_run::records::outbox::MessageKind;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{WebhookRequest, bitbucket::status_key, host_of};

const COMMIT: &str = "1234567890123456789012345678901234567890";

fn read(kind: HostKind, event: &'static str, body: &Value) -> Result<Vec<MessageKind>, Failure> {
    let mut headers = HeaderMap::new();
    for name in ["x-github-event", "x-gitea-event", "x-event-key"] {
        headers.insert(name, HeaderValue::from_static(event));
    }
    let body = body.to_string();
    let request = WebhookRequest {
        received_at: plangate_base::Time(jiff::Timestamp::UNIX_EPOCH),
        connector: "host",
        headers: &headers,
        body: body.as_bytes(),
    };
    let repository = host_of(kind).repository_in(&request)?;
    host_of(kind).read_webhook(&request, repository.expect("it names one"))
}

/// Each push as its branch, who pushed, and the files that it is known to change.
fn pushes(kind: HostKind, event: &'static str, body: &Value) -> Value {
    let webhooks = read(kind, event, body).expect("it is well formed");
    let described = webhooks.iter().map(|webhook| match webhook {
        MessageKind::Push(push) => json!([push.branch, push.by, push.paths]),
        other => panic!("{other:?}"),
    });
    described.collect()
}

fn github_push() -> Value {
    json!({
        "ref": "refs/heads/main", "after": COMMIT, "forced": false, "sender": {"login": "ada"},
        "commits": [{"added": ["a"], "modified": ["b"], "removed": ["c"]}],
        "repository": {"full_name": "acme/infra", "default_branch": "main"},
    })
}

#[test]
fn only_github_is_believed_about_the_files_of_a_push_and_not_if_it_was_forced() {
    let mut body = github_push();
    assert_eq!(
        pushes(HostKind::GitHub, "push", &body),
        json!([["main", "github:ada", ["a", "b", "c"]]])
    );
    body["forced"] = Value::Null;
    assert_eq!(
        pushes(HostKind::Gitea, "push", &body),
        json!([["main", "gitea:ada", null]])
    );
    body["forced"] = true.into();
    assert_eq!(
        pushes(HostKind::GitHub, "push", &body),
        json!([["main", "github:ada", null]])
    );
}

#[test]
fn a_tag_and_a_deleted_branch_call_for_nothing() {
    for (key, value) in [("ref", "refs/tags/v1"), ("after", &"0".repeat(40))] {
        let mut body = github_push();
        body[key] = value.into();
        assert_eq!(pushes(HostKind::GitHub, "push", &body), json!([]));
    }
}

#[test]
fn one_bitbucket_webhook_tells_of_each_branch_that_was_pushed() {
    let to = |kind: &str, name: &str| json!({"new": {"type": kind, "name": name, "target": {"hash": COMMIT}}});
    let body = json!({
        "actor": {"account_id": "557058:1f"}, "repository": {"full_name": "acme/infra"},
        "push": {"changes": [to("branch", "main"), to("tag", "v1"), {"new": null}, to("branch", "team/next")]},
    });
    assert_eq!(
        pushes(HostKind::Bitbucket, "repo:push", &body),
        json!([
            ["main", "bitbucket:557058:1f", null],
            ["team/next", "bitbucket:557058:1f", null]
        ])
    );
}

#[test]
fn a_repository_cannot_name_another_part_of_the_api() {
    let mut body = github_push();
    body["repository"]["full_name"] = "acme/../../user".into();
    let refused = read(HostKind::GitHub, "push", &body).expect_err("it is refused");
    assert_eq!(refused.code, Code::InvalidRequest);
}

#[test]
fn each_site_has_its_api_in_the_usual_place() {
    use HostKind::{Bitbucket, GitHub, GitLab, Gitea};
    for (kind, site, api) in [
        (GitHub, "github.com", "api.github.com"),
        (GitHub, "www.github.com", "api.github.com"),
        (GitHub, "acme.ghe.com", "api.acme.ghe.com"),
        (GitHub, "example.com", "example.com/api/v3"),
        (GitLab, "gitlab.com", "gitlab.com/api/v4"),
        (Gitea, "example.com:3000", "example.com:3000/api/v1"),
        (Bitbucket, "bitbucket.org", "api.bitbucket.org/2.0"),
        (Bitbucket, "example.com", "example.com/2.0"),
    ] {
        assert_eq!(
            host_of(kind).api_url(&format!("https://{site}")),
            format!("https://{api}")
        );
    }
}

#[test]
fn long_names_that_start_alike_get_two_status_keys_that_bitbucket_takes() {
    let keys = ["dev", "prod"].map(|end| status_key(&format!("plangate/{}-{end}", "a".repeat(40))));
    assert_ne!(keys[0], keys[1]);
    assert!(keys.iter().all(|key| key.len() <= 40));
    assert_eq!(status_key("plangate/network"), "plangate/network");
}

/// Who gives a command in `body`, once `change` is made to it.
fn commander(
    kind: HostKind,
    event: &'static str,
    mut body: Value,
    change: (&str, Value),
) -> Option<String> {
    *body.pointer_mut(change.0).expect("the body has it") = change.1;
    read(kind, event, &body)
        .expect("it is well formed")
        .pop()
        .map(|work| match work {
            MessageKind::Command(command) => command.by,
            other => panic!("{other:?}"),
        })
}

#[test]
fn only_a_persons_new_comment_on_a_pull_request_is_a_command() {
    let repository = json!({"full_name": "acme/infra"});
    let github = json!({
        "action": "created", "issue": {"number": 1, "pull_request": {}}, "repository": repository,
        "comment": {"id": 5, "body": "plangate plan", "user": {"login": "ada", "id": 1, "type": "User"}},
    });
    let of_github = |change| commander(HostKind::GitHub, "issue_comment", github.clone(), change);
    assert_eq!(of_github(("/comment/id", json!(6))).unwrap(), "github:ada");
    for change in [
        ("/action", json!("edited")),
        ("/issue/pull_request", Value::Null),
        ("/comment/user/type", json!("Bot")),
        ("/comment/user/id", json!(-2)),
    ] {
        assert_eq!(of_github(change), None);
    }

    let gitlab = json!({
        "object_kind": "note", "project": {"path_with_namespace": "acme/infra"}, "user": {"username": "ada"},
        "object_attributes": {"note": "plangate plan", "action": "create", "system": false}, "merge_request": {"iid": 1},
    });
    let of_gitlab = |change| commander(HostKind::GitLab, "", gitlab.clone(), change);
    assert_eq!(
        of_gitlab(("/object_attributes/action", Value::Null)).unwrap(),
        "gitlab:ada"
    );
    for change in [
        ("/object_attributes/action", json!("update")),
        ("/object_attributes/system", json!(true)),
        ("/merge_request", Value::Null),
        ("/user/username", json!("project_7_bot_1f2e")),
    ] {
        assert_eq!(of_gitlab(change), None);
    }

    let bitbucket = json!({
        "actor": {"type": "user", "account_id": "1f"}, "repository": repository, "pullrequest": {"id": 1},
        "comment": {"id": 5, "content": {"raw": "plangate plan"}},
    });
    let of_bitbucket = |event, kind| {
        commander(
            HostKind::Bitbucket,
            event,
            bitbucket.clone(),
            ("/actor/type", json!(kind)),
        )
    };
    assert_eq!(
        of_bitbucket("pullrequest:comment_created", "user").unwrap(),
        "bitbucket:1f"
    );
    assert_eq!(
        of_bitbucket("pullrequest:comment_created", "app_user"),
        None
    );
    assert_eq!(of_bitbucket("pullrequest:comment_updated", "user"), None);
}
