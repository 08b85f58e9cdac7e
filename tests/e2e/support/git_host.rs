//! The repository `acme/infra` on the stand-in for GitHub or GitLab, and the webhooks that its host would send.

use serde_json::{Value, json};

use super::{Aws, Case, Keys, Server, channels::hmac, eventually, items, stack, text};

const FOLDER: &str = "host/acme/infra";
const SECRET: &str = "the webhook's secret";

pub struct GitHost<'a> {
    case: &'a Case,
    pub host: &'static str,
    server: Server,
}

impl<'a> GitHost<'a> {
    /// Makes the connector `@ID@`, and the group `@ID@` of one reviewer.
    pub fn start(case: &'a Case, host: &'static str) -> Self {
        let server = Server::start("git_host.py", &[&case.path("host"), &"host-token"]);
        case.create_secret("token", "host-token");
        case.create_secret("hook", SECRET);
        let connector = json!({
        "url": format!("http://{}/acme", server.host), "host": host,
        "token": case.fill("<+secrets.getValue('@ID@-token')>"), "webhook_secret": case.fill("<+secrets.getValue('@ID@-hook')>"),
        });
        stack().amend(json!({"connectors": {&case.id: connector}, "groups": {&case.id: [format!("{host}:reviewer"), "arn:aws:iam::*:user/admin"]}}));
        Self { case, host, server }
    }

    pub fn url(&self) -> String {
        format!("http://{}/acme/infra", self.server.host)
    }

    /// Returns once the push has been looked at, and all that it calls for has been started.
    pub fn push(&self, files: &[(&str, &str)]) -> String {
        self.commit(files);
        let commit = self.tell_of_push();
        eventually("the push to be taken", || {
            let table = stack().table_items();
            let is_owed = |item: &Value| {
                item["pk"]["S"] == "agenda"
                    && item.to_string().contains(&commit)
                    && item.to_string().contains("\\\"push\\\":")
            };
            (!items(&table)
                .iter()
                .flat_map(|page| items(&page["Items"]))
                .any(is_owed))
            .then_some(())
        });
        commit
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

    pub fn deliver(&self, event: &str, mut body: Value, secret: &str) -> (u16, Value) {
        let holder = if self.host == "github" {
            "repository"
        } else {
            "project"
        };
        body[holder] = json!({"full_name": "acme/infra", "path_with_namespace": "acme/infra", "default_branch": "main"});
        let digits: String = hmac(secret, &body.to_string())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let signature = format!("sha256={digits}");
        let headers = if self.host == "github" {
            [
                ("x-github-event", event),
                ("x-hub-signature-256", &signature),
            ]
        } else {
            [("x-gitlab-event", event), ("x-gitlab-token", secret)]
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
        let mut body = json!({"ref": "refs/heads/main", "after": commit, "commits": []});
        let event = if self.host == "github" {
            body["sender"] = json!({"login": "author"});
            "push"
        } else {
            (body["object_kind"], body["user_username"]) = ("push".into(), "author".into());
            "Push Hook"
        };
        assert_eq!(self.deliver(event, body, SECRET).1["taken"], "queued");
        commit
    }
}
