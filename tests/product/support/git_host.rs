//! The repository `acme/infra` on the stand-in for GitHub, GitLab or Bitbucket, and the webhooks that its host would send.

use serde_json::{Value, json};

use super::{Aws, Case, Keys, Server, channels::hmac, eventually, items, stack, text};

const FOLDER: &str = "host/acme/infra";
pub const SECRET: &str = "the webhook's secret";

fn account(host: &str, user: &str) -> String {
    match host {
        "bitbucket" => format!("bitbucket:557058:{user}"),
        _ => format!("{host}:{user}"),
    }
}

/// Makes the connector `@ID@`, and the group `@ID@` of one reviewer.
pub fn connect(case: &Case, host: &str, server: &Server, token: &str) {
    case.create_secret("token", token);
    case.create_secret("hook", SECRET);
    let connector = json!({
        "url": format!("http://{}/acme", server.host),
        "host": host,
        "token": case.fill("<+secrets.getValue('@ID@-token')>"),
        "webhook_secret": case.fill("<+secrets.getValue('@ID@-hook')>"),
    });
    let members = [&account(host, "reviewer"), "arn:aws:iam::*:user/admin"];
    case.stack()
        .amend(json!({"connectors": {&case.id: connector}, "groups": {&case.id: members}}));
}

/// Lets `account` act for the team `trusted`, as a person whose IAM user is in one of its groups.
pub fn make_operator(case: &Case, account: &str) {
    let (user, group) = (
        case.fill("arn:aws:iam::*:user/@ID@"),
        case.fill("@ID@-operators"),
    );
    stack().amend(json!({
        "people": {&case.id: [&user, account]},
        "groups": {&group: [&user]},
        "teams": {"trusted": {"members": [&group]}},
    }));
}

pub fn allow_apply_before_merge(case: &Case) {
    stack().amend(json!({"connectors": {&case.id: {"apply_before_merge": ["acme/*"]}}}));
}

pub struct GitHost<'a> {
    case: &'a Case,
    pub host: &'static str,
    server: Server,
}

impl<'a> GitHost<'a> {
    pub fn start(case: &'a Case, host: &'static str) -> Self {
        let folder = case.path("host");
        let server = match host {
            "bitbucket" => Server::start("git_host.py", &[&folder, &"host-token", &"x-token-auth"]),
            _ => Server::start("git_host.py", &[&folder, &"host-token"]),
        };
        connect(case, host, &server, "host-token");
        Self { case, host, server }
    }

    pub fn account(&self, user: &str) -> String {
        account(self.host, user)
    }

    pub fn url(&self) -> String {
        format!("http://{}/acme/infra", self.server.host)
    }

    /// Returns once the push has been looked at, and all that it calls for has been started.
    pub fn push(&self, files: &[(&str, &str)]) -> String {
        self.commit(files);
        let commit = self.tell_of_push();
        self.await_scans();
        commit
    }

    /// Waits until the outbox has nothing for this test's branch or pipeline.
    pub fn await_scans(&self) {
        eventually("the branch to be scanned", || {
            let is_owed = |message: &String| {
                let kinds = ["push", "scan", "reconcile", "follow_branches"];
                message.contains(&self.case.id)
                    && kinds
                        .iter()
                        .any(|kind| message.contains(&format!("\"work\":{{\"{kind}\":")))
            };
            (!stack().outbox().iter().any(is_owed)).then_some(())
        });
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.case.git_in(FOLDER, arguments)
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files
            .iter()
            .for_each(|(name, content)| self.case.write(&format!("{FOLDER}/{name}"), content));
        self.case.commit_in(FOLDER)
    }

    /// Changes a pull request, and returns its comments and the repository's statuses.
    pub fn pull_request(&self, number: u64, change: Value) -> Value {
        Aws::new(&format!("http://{}", self.server.host), Keys(None))
            .api("PUT", &format!("/_test/acme/infra/{number}"), &[], change)
            .1
    }

    /// Waits for `commit` to have a status in one of `states`, and returns the pull request's comments by then.
    pub fn comments_once(&self, number: u64, commit: &str, states: &[&str]) -> Vec<String> {
        eventually(
            &format!("{states:?} on {commit} for {}", self.case.id),
            || {
                let seen = self.pull_request(number, json!({}));
                let has = items(&seen["statuses"]).iter().any(|status| {
                    status["sha"] == commit && states.contains(&text(&status["state"]))
                });
                has.then(|| {
                    items(&seen["comments"])
                        .iter()
                        .map(|comment| text(comment).to_owned())
                        .collect()
                })
            },
        )
    }

    /// Waits for one of the pull request's comments to have `words`, and returns it.
    pub fn comment_with(&self, number: u64, words: &str) -> String {
        let words = self.case.fill(words);
        eventually(
            &format!("a comment with {words:?} for {}", self.case.id),
            || {
                self.comments(number)
                    .into_iter()
                    .find(|comment| comment.contains(&words))
            },
        )
    }

    pub fn comments(&self, number: u64) -> Vec<String> {
        let seen = self.pull_request(number, json!({}));
        items(&seen["comments"])
            .iter()
            .map(|comment| text(comment).to_owned())
            .collect()
    }

    /// Tells of a new comment by `user`.
    pub fn says(&self, number: u64, user: &str, words: &str) {
        let (id, user, words) = (
            rand::random::<u32>(),
            self.case.fill(user),
            self.case.fill(words),
        );
        let (event, body) = match self.host {
            "github" => {
                let comment =
                    json!({"id": id, "body": words, "user": {"login": user, "type": "User"}});
                (
                    "issue_comment",
                    json!({"action": "created", "issue": {"number": number, "pull_request": {}}, "comment": comment}),
                )
            }
            "gitlab" => {
                let note = json!({"id": id, "note": words, "action": "create"});
                (
                    "Note Hook",
                    json!({"object_kind": "note", "user": {"username": user}, "object_attributes": note, "merge_request": {"iid": number}}),
                )
            }
            _ => {
                let actor = json!({"type": "user", "account_id": format!("557058:{user}")});
                (
                    "pullrequest:comment_created",
                    json!({"actor": actor, "pullrequest": {"id": number}, "comment": {"id": id, "content": {"raw": words}}}),
                )
            }
        };
        assert_eq!(self.deliver(event, body, SECRET).1["taken"], "queued");
    }

    /// Comments as the user `@ID@`, and returns plangate's answer.
    pub fn answer_to(&self, number: u64, words: &str) -> String {
        let before = self.comments(number).len();
        self.says(number, "@ID@", words);
        eventually(
            &format!("an answer to {words:?} for {}", self.case.id),
            || {
                let mut new = self.comments(number).into_iter().skip(before);
                new.find(|comment| comment.trim_start().starts_with("````"))
            },
        )
    }

    /// Makes a GitHub App's key the connector's credentials, and ends the tokens that it has. New ones last `seconds`.
    pub fn use_app(&self, seconds: u64) {
        let server = Aws::new(&format!("http://{}", self.server.host), Keys(None));
        let (_, app) = server.api("POST", "/_test/app", &[], json!({"seconds": seconds}));
        stack().set_secret(&self.case.fill("@ID@-key"), text(&app["key"]));
        stack().edit_project(|project| {
            let connector = &mut project["connectors"][&self.case.id];
            connector["token"] = Value::Null;
            connector["app"] =
                json!({"id": 1234, "key": self.case.fill("<+secrets.getValue('@ID@-key')>")});
        });
    }

    pub fn signed(&self, event: &str, body: Value) {
        assert_eq!(self.deliver(event, body, SECRET).1["taken"], "queued");
    }

    pub fn deliver(&self, event: &str, mut body: Value, secret: &str) -> (u16, Value) {
        let (holder, repository) = match self.host {
            "github" => (
                "repository",
                json!({"full_name": "acme/infra", "default_branch": "main"}),
            ),
            "gitlab" => (
                "project",
                json!({"path_with_namespace": "acme/infra", "default_branch": "main"}),
            ),
            _ => ("repository", json!({"full_name": "acme/infra"})),
        };
        body[holder] = repository;
        let digits: String = hmac(secret, &body.to_string())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let signature = format!("sha256={digits}");
        let headers = match self.host {
            "github" => [
                ("x-github-event", event),
                ("x-hub-signature-256", &signature),
            ],
            "gitlab" => [("x-gitlab-event", event), ("x-gitlab-token", secret)],
            _ => [("x-event-key", event), ("x-hub-signature", &signature)],
        };
        Aws::new(&stack().exports["PLANGATE_URL"], Keys(None)).api(
            "POST",
            &self.case.fill("/hooks/@ID@"),
            &headers,
            body,
        )
    }

    /// Tells of a pull request at `commit`, and returns how plangate took it.
    pub fn announce(&self, number: u64, commit: &str) -> Value {
        let (event, body) = match self.host {
            "github" => (
                "pull_request",
                json!({"action": "synchronize", "number": number, "after": commit}),
            ),
            "bitbucket" => (
                "pullrequest:updated",
                json!({"pullrequest": {"id": number, "source": {"commit": {"hash": commit}}}}),
            ),
            _ => (
                "Merge Request Hook",
                json!({"object_kind": "merge_request", "object_attributes": {"iid": number, "last_commit": {"id": commit}}}),
            ),
        };
        self.deliver(event, body, SECRET).1["taken"].clone()
    }

    /// Merges `branch` as the pull request `number`, and tells of the push. Returns the merge's commit.
    pub fn merge(&self, number: u64, branch: &str) -> String {
        self.git(&["switch", "main"]);
        self.git(&["merge", "--no-ff", "--message=merge", branch]);
        let commit = self.git(&["rev-parse", "HEAD"]);
        self.pull_request(number, json!({"state": "merged", "merge_commit": commit}));
        self.tell_of_push()
    }

    /// Sends the webhook for what `main` has now, with no list of files. Returns that commit.
    pub fn tell_of_push(&self) -> String {
        let commit = self.git(&["rev-parse", "main"]);
        let (event, body) = match self.host {
            "github" => (
                "push",
                json!({"ref": "refs/heads/main", "after": commit, "commits": [], "sender": {"login": "author"}}),
            ),
            "gitlab" => (
                "Push Hook",
                json!({"object_kind": "push", "ref": "refs/heads/main", "after": commit, "user_username": "author"}),
            ),
            _ => {
                let new = json!({"type": "branch", "name": "main", "target": {"hash": commit}});
                let body = json!({"actor": {"account_id": "557058:author"}, "push": {"changes": [{"new": new}]}});
                ("repo:push", body)
            }
        };
        assert_eq!(self.deliver(event, body, SECRET).1["taken"], "queued");
        commit
    }
}
