//! The repository `acme/infra` on a real Gitea server, which sends its own webhooks.

use serde_json::{Value, json};

use super::{
    Aws, Case, Keys, Server, eventually,
    git_host::{SECRET, connect},
    install, items, text,
};

const CHECKOUT: &str = "checkout";

pub struct Gitea<'a> {
    case: &'a Case,
    server: Server,
    tokens: Value,
    name: String,
}

impl<'a> Gitea<'a> {
    /// `tests/servers/gitea.py` lists its users.
    pub fn start(case: &'a Case) -> Self {
        let prefix = install("gitea", "1.25.5");
        let server = Server::start("gitea.py", &[&prefix, &case.path("gitea")]);
        let tokens: Value = serde_json::from_str(&case.read("gitea/tokens.json")).unwrap();
        connect(case, "gitea", &server, text(&tokens["plangate"]));
        Self {
            case,
            server,
            tokens,
            name: "infra".to_owned(),
        }
    }

    fn try_call(&self, user: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let token = format!("Bearer {}", text(&self.tokens[user]));
        Aws::new(&format!("http://{}", self.server.host), Keys(None)).api(
            method,
            &format!("/api/v1/repos/acme/{}{path}", self.name),
            &[("authorization", &token)],
            body,
        )
    }

    /// Calls the repository's API as `user`.
    #[track_caller]
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_call(user, method, path, body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    pub fn add_webhook(&self) {
        let url = format!(
            "{}/hooks/{}",
            self.case.stack().exports["PLANGATE_URL"],
            self.case.id
        );
        let config = json!({"url": url, "content_type": "json", "secret": SECRET});
        let hook = json!({"type": "gitea", "active": true, "events": ["push", "pull_request"], "config": config});
        self.call("owner", "POST", "/hooks", hook);
    }

    pub fn rename(&mut self, name: &str) {
        self.call("owner", "PATCH", "", json!({"name": name}));
        self.name = name.to_owned();
    }

    /// Returns the comment's id.
    pub fn says(&self, number: u64, user: &str, words: &str) -> Value {
        self.call(
            user,
            "POST",
            &format!("/issues/{number}/comments"),
            json!({"body": words}),
        )["id"]
            .clone()
    }

    /// Waits for one of the pull request's comments to have `words`, and returns it.
    pub fn comment_with(&self, number: u64, words: &str) -> String {
        let words = self.case.fill(words);
        eventually(
            &format!("a comment with {words:?} for {}", self.case.id),
            || {
                let comments = self.call(
                    "owner",
                    "GET",
                    &format!("/issues/{number}/comments"),
                    Value::Null,
                );
                let mut bodies = items(&comments)
                    .iter()
                    .map(|comment| text(&comment["body"]).to_owned());
                bodies.find(|body| body.contains(&words))
            },
        )
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.case.git_in(CHECKOUT, arguments)
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            self.case.write(&format!("{CHECKOUT}/{name}"), content);
        }
        self.case.commit_in(CHECKOUT)
    }

    /// Pushes the branch that is checked out, by force, to the repository of `owner`.
    pub fn push(&self, user: &str, owner: &str) {
        let token = text(&self.tokens[user]);
        let url = format!(
            "http://{user}:{token}@{}/{owner}/{}",
            self.server.host, self.name
        );
        self.git(&["push", "--force", &url, "HEAD"]);
    }

    /// Fetches `main` as FETCH_HEAD.
    pub fn fetch(&self) {
        let token = text(&self.tokens["author"]);
        let url = format!(
            "http://author:{token}@{}/acme/{}",
            self.server.host, self.name
        );
        self.git(&["fetch", &url, "main"]);
    }

    /// Gitea learns of a pushed branch a moment later. `head` is `OWNER:BRANCH` for a fork.
    pub fn open(&self, user: &str, head: &str) -> u64 {
        let request = json!({"head": head, "base": "main", "title": "A change"});
        eventually("the pull request to open", || {
            self.try_call(user, "POST", "/pulls", request.clone()).1["number"].as_u64()
        })
    }

    /// Returns the review's id.
    pub fn review(&self, number: u64, user: &str, verdict: &str) -> Value {
        let review = json!({"event": verdict, "body": "I have read it."});
        self.call(user, "POST", &format!("/pulls/{number}/reviews"), review)["id"].clone()
    }

    /// Gitea refuses while it looks for conflicts. Returns the merge's commit.
    pub fn merge(&self, number: u64, style: &str) -> Value {
        let path = format!("/pulls/{number}/merge");
        let request = json!({"Do": style});
        eventually("the merge", || {
            (self.try_call("author", "POST", &path, request.clone()).0 == 200).then_some(())
        });
        self.call("author", "GET", &format!("/pulls/{number}"), Value::Null)["merge_commit_sha"]
            .clone()
    }

    /// Waits for plangate's status on `commit` to be `state`, and returns the pull request's one comment by then.
    pub fn comment_once(&self, number: u64, commit: &str, state: &str) -> Value {
        eventually(&format!("{state} on {commit} for {}", self.case.id), || {
            let combined = self.call(
                "owner",
                "GET",
                &format!("/commits/{commit}/status"),
                Value::Null,
            );
            (combined["statuses"][0]["status"] == state).then_some(())
        });
        let comments = self.call(
            "owner",
            "GET",
            &format!("/issues/{number}/comments"),
            Value::Null,
        );
        let [comment] = items(&comments) else {
            panic!("not one comment: {comments}")
        };
        comment.clone()
    }
}
