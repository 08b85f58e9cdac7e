//! What the team does on its git host, and the webhooks that tell plangate of it.

use axum::{body::Body, extract::Request};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{
    git::{Pull, Tree},
    team::{SECRET, Team},
};

impl Team {
    /// It may be lost, or come twice.
    async fn tell(&self, event: &str, mut body: Value) {
        let (weather, about) = (&self.world.weather, body.to_string());
        body["repository"] = json!({"id": 1, "full_name": "acme/infra", "default_branch": "main"});
        body["sender"] = json!({"login": "author"});
        let times = match weather.below(100) < self.lost_webhooks.get() {
            true => 0,
            false => 1 + u64::from(weather.one_in(5)),
        };
        self.note(format!("{event} is told {times} times: {about}"));
        for _ in 0..times {
            // So that a repeat is not known for one by its body.
            body["delivery"] = self.webhooks.replace(self.webhooks.get() + 1).into();
            let mut mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
            mac.update(body.to_string().as_bytes());
            let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
            let request = Request::post("/hooks/hub")
                .header("x-github-event", event)
                .header("x-hub-signature-256", signature);
            self.world
                .deployment
                .request(request.body(Body::from(body.to_string())).unwrap())
                .await;
        }
    }

    async fn tell_of_push(&self) {
        let head = self.github.repository().head().clone();
        self.note(format!(
            "main has {:?}",
            self.github.repository().tree(&head)
        ));
        self.tell("push", json!({"ref": "refs/heads/main", "after": head}))
            .await;
    }

    async fn tell_of_pull(&self, number: usize) {
        let Pull {
            folder,
            is_open,
            merge,
            ..
        } = self.github.repository().pulls[number - 1].clone();
        self.note(format!(
            "pull request {number} to {folder} is open: {is_open}, merged as {merge:?}"
        ));
        self.tell(
            "pull_request",
            json!({"action": "synchronize", "number": number}),
        )
        .await;
    }

    pub async fn push(&self, folder: &'static str, value: u64) {
        {
            let mut repository = self.github.repository();
            let commit = repository.commit_on_main(folder, value);
            repository.main.push(commit);
        }
        self.tell_of_push().await;
    }

    /// Undoes the last commit of main with a new one, or with `force` by taking it away.
    pub async fn revert(&self, force: bool) {
        {
            let mut repository = self.github.repository();
            let [.., before, last] = &repository.main.clone()[..] else {
                return;
            };
            if force {
                repository.main.pop();
                repository.lost.push(last.clone());
            } else {
                let tree: Tree = repository.tree(before).clone();
                let commit = repository.commit(tree);
                repository.main.push(commit);
            }
        }
        self.tell_of_push().await;
    }

    /// Returns its number.
    pub async fn open(&self, folder: &'static str, value: u64) -> usize {
        let number = {
            let mut repository = self.github.repository();
            let (base, head) = (
                repository.head().clone(),
                repository.commit_on_main(folder, value),
            );
            repository.pulls.push(Pull {
                head,
                base,
                folder,
                is_open: true,
                merge: None,
                comments: Vec::new(),
            });
            repository.pulls.len()
        };
        self.tell_of_pull(number).await;
        number
    }

    /// Rebases it, with another value.
    pub async fn amend(&self, number: usize, value: u64) {
        {
            let mut repository = self.github.repository();
            let folder = repository.pulls[number - 1].folder;
            let (base, head) = (
                repository.head().clone(),
                repository.commit_on_main(folder, value),
            );
            let pull = &mut repository.pulls[number - 1];
            (pull.base, pull.head) = (base, head);
        }
        self.tell_of_pull(number).await;
    }

    pub async fn close(&self, number: usize) {
        self.github.repository().pulls[number - 1].is_open = false;
        self.tell_of_pull(number).await;
    }

    pub async fn merge(&self, number: usize) {
        {
            let mut repository = self.github.repository();
            let Pull { folder, head, .. } = repository.pulls[number - 1].clone();
            let value = repository.tree(&head)[folder];
            let commit = repository.commit_on_main(folder, value);
            repository.main.push(commit.clone());
            repository.pulls[number - 1].merge = Some(commit);
        }
        tokio::join!(self.tell_of_push(), self.close(number));
    }

    pub async fn says(&self, number: usize, words: &str) {
        let comment = json!({"id": self.webhooks.get(), "body": words, "user": {"login": "author", "type": "User"}});
        self.tell("issue_comment", json!({"action": "created", "issue": {"number": number, "pull_request": {}}, "comment": comment})).await;
    }

    pub fn comments(&self, number: usize) -> String {
        self.github.repository().pulls[number - 1]
            .comments
            .join("\n")
    }
}
