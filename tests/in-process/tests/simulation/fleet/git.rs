//! One repository in memory, and the part of GitHub's API that plangate uses.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use async_trait::async_trait;
use axum::http;
use plangate_base::{Code, Digest, Failure};
use plangate_functions::ports::{Connection, GitHosts};
use plangate_pipeline::source_scan::{Merge, ScanReply, ScanResult, ScannedFile};
use plangate_spec::source_scan::ScanRequest;
use serde_json::{Value, json};

use crate::weather::{SECOND, Weather};

/// What each folder holds.
pub type Tree = BTreeMap<&'static str, u64>;

/// The folders that the root module in `folder` reads.
pub fn reads(folder: &str) -> Vec<&str> {
    match folder {
        "staging" | "prod" => vec![folder, "modules"],
        _ => vec![folder],
    }
}

/// A provisioner is named for its folder, with a number after it once it has been renamed.
pub fn folder_of(id: &str) -> &str {
    id.split('-').next().unwrap()
}

#[derive(Clone)]
pub struct Pull {
    pub head: String,
    /// The commit of main that it was last brought up to date with.
    pub base: String,
    pub folder: &'static str,
    pub is_open: bool,
    pub merge: Option<String>,
    pub comments: Vec<String>,
}

#[derive(Default)]
pub struct Repository {
    trees: BTreeMap<String, Tree>,
    /// The commits of main, the oldest first.
    pub main: Vec<String>,
    /// Their numbers begin at 1.
    pub pulls: Vec<Pull>,
    /// Those that a force-push has taken away.
    pub lost: Vec<String>,
}

impl Repository {
    pub fn head(&self) -> &String {
        self.main.last().unwrap()
    }

    pub fn tree(&self, commit: &str) -> &Tree {
        &self.trees[commit]
    }

    pub fn commit(&mut self, tree: Tree) -> String {
        let commit = Digest::of(self.trees.len().to_string()).hex()[..40].to_owned();
        self.trees.insert(commit.clone(), tree);
        commit
    }

    /// The head of main with `folder` changed.
    pub fn commit_on_main(&mut self, folder: &'static str, value: u64) -> String {
        let mut tree = self.tree(self.head()).clone();
        tree.insert(folder, value);
        self.commit(tree)
    }

    /// What the root module in `folder` makes at `commit`.
    pub fn value(&self, commit: &str, folder: &str) -> String {
        let tree = self.tree(commit);
        let values = reads(folder)
            .into_iter()
            .map(|read| tree.get(read).unwrap_or(&0).to_string());
        values.collect::<Vec<_>>().join(".")
    }

    /// Only of main, or of a pull request's merge with it.
    pub fn scan(&self, request: &ScanRequest) -> ScanResult {
        let pull = self
            .pulls
            .iter()
            .find(|pull| request.commit.as_ref() == Some(&pull.head));
        let commit = request.commit.clone().unwrap_or(self.head().clone());
        let has_changed = |id: &str, since: &String| {
            self.lost.contains(since)
                || self.value(since, folder_of(id)) != self.value(&commit, folder_of(id))
        };
        let folders = self.tree(&commit).keys();
        ScanResult {
            given: request
                .given
                .iter()
                .map(|file| ScannedFile {
                    file: file.clone(),
                    source_scan: Ok(Default::default()),
                })
                .collect(),
            reads: folders
                .map(|folder| {
                    (
                        folder.parse().unwrap(),
                        reads(folder).into_iter().map(str::to_owned).collect(),
                    )
                })
                .collect(),
            answers: request
                .questions
                .iter()
                .map(|question| has_changed(question.provisioner.as_str(), &question.since))
                .collect(),
            merge: match pull {
                Some(pull) if pull.base != *self.head() => Merge::Behind(self.head().clone()),
                _ => Merge::UpToDate,
            },
            commit,
            ..ScanResult::default()
        }
    }

    fn pull(&self, number: usize) -> Value {
        let pull = &self.pulls[number - 1];
        let side = |name: &str, sha: &str| json!({"ref": name, "sha": sha, "repo": {"id": 1, "full_name": "acme/infra"}});
        json!({
            "number": number, "state": if pull.is_open { "open" } else { "closed" }, "merged": pull.merge.is_some(),
            "merge_commit_sha": pull.merge, "merged_at": pull.merge.as_ref().map(|_| "1970-01-01T00:00:00Z"),
            "mergeable_state": "clean", "user": {"login": "author"}, "base": side("main", &pull.base), "head": side("change", &pull.head),
        })
    }

    fn answer(&mut self, method: &str, path: &[&str], body: &Value) -> Value {
        let index = |number: &str| number.parse::<usize>().unwrap() - 1;
        let pulls = |wanted: &dyn Fn(&Pull) -> bool| -> Value {
            let numbers = (1..=self.pulls.len())
                .rev()
                .filter(|number| wanted(&self.pulls[number - 1]));
            numbers.map(|number| self.pull(number)).collect()
        };
        match (method, path) {
            ("GET", []) => json!({"id": 1, "default_branch": "main"}),
            ("GET", ["branches", "main"]) => {
                json!({"commit": {"sha": self.head(), "author": {"login": "author"}}})
            }
            ("GET", ["pulls"]) => pulls(&|pull| pull.is_open),
            ("GET", ["commits", sha, "pulls"]) => pulls(&|pull| pull.merge.as_deref() == Some(sha)),
            ("GET", ["pulls", number]) => self.pull(index(number) + 1),
            ("GET", ["pulls", number, "files"]) => {
                json!([{"filename": format!("{}/main.tf", self.pulls[index(number)].folder)}])
            }
            ("GET", ["pulls", number, "reviews"]) => {
                json!([{"state": "APPROVED", "user": {"login": "reviewer"}, "commit_id": self.pulls[index(number)].head, "submitted_at": "2100-01-01T00:00:00Z"}])
            }
            ("GET", ["issues", _, "events"]) => json!([]),
            ("GET", ["collaborators", _, "permission"]) => json!({"permission": "write"}),
            ("GET", ["issues", number, "comments"]) => {
                let comments = self.pulls[index(number)].comments.iter().enumerate();
                comments
                    .map(|(place, text)| json!({"id": index(number) * 1000 + place, "body": text}))
                    .collect()
            }
            ("POST", ["issues", number, "comments"]) => {
                let comments = &mut self.pulls[index(number)].comments;
                comments.push(body["body"].as_str().unwrap().to_owned());
                json!({"id": index(number) * 1000 + comments.len() - 1})
            }
            ("PATCH", ["issues", "comments", id]) => {
                let id: usize = id.parse().unwrap();
                self.pulls[id / 1000].comments[id % 1000] =
                    body["body"].as_str().unwrap().to_owned();
                json!({"id": id})
            }
            ("POST", ["statuses", _]) => json!({}),
            other => panic!("the host does not know {other:?}"),
        }
    }
}

#[derive(Clone)]
pub struct GitHub {
    repository: Arc<Mutex<Repository>>,
    weather: Arc<Weather>,
}

impl GitHub {
    pub fn new(weather: Arc<Weather>, folders: &[&'static str]) -> Self {
        let mut repository = Repository::default();
        let first = repository.commit(folders.iter().map(|folder| (*folder, 0)).collect());
        repository.main.push(first);
        Self {
            repository: Arc::new(Mutex::new(repository)),
            weather,
        }
    }

    pub fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap()
    }

    /// The branch may move on between the fetch and the answer.
    pub async fn scan(&self, request: &ScanRequest) -> ScanReply {
        let scanned = self.repository().scan(request);
        self.weather
            .sleep_below(if self.weather.one_in(10) {
                100 * SECOND
            } else {
                3 * SECOND
            })
            .await;
        match self.weather.one_in(20) {
            true => ScanReply::Failed(Failure::new(
                Code::SourceFailed,
                "the host did not answer",
                "",
            )),
            false => ScanReply::Done(Box::new(scanned)),
        }
    }
}

impl GitHosts for GitHub {
    fn connect(&self, _: &str) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Connection for GitHub {
    async fn execute(&self, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        self.weather.sleep_below(300).await;
        let (status, body) = if self.weather.one_in(40) {
            ([401, 500, 502][self.weather.below(3) as usize], json!({}))
        } else {
            let path = request
                .url()
                .path()
                .strip_prefix("/api/v3/repos/acme/infra")
                .unwrap();
            let given = request.body().map_or(Value::Null, |body| {
                serde_json::from_slice(body.as_bytes().unwrap()).unwrap()
            });
            let path: Vec<&str> = path.split('/').skip(1).collect();
            (
                200,
                self.repository()
                    .answer(request.method().as_str(), &path, &given),
            )
        };
        Ok(http::Response::builder()
            .status(status)
            .body(body.to_string())
            .unwrap()
            .into())
    }
}
