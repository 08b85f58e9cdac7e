//! A team with one repository and four pipelines, and all that its people do.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use axum::{body::Body, extract::Request, http::Method};
use hmac::{Hmac, KeyInit, Mac};
use plangate_aws::{Delivery, Invocation};
use plangate_base::{RunId, StepKey, Time};
use plangate_functions::ports::Functions;
use plangate_in_process::runners::{Checkout, Ending, Job, Script};
use plangate_pipeline::survey::SurveyReply;
use plangate_run::records::{run::Run, status::Status};
use plangate_spec::{
    GitReference, Source,
    job::{PlanJobSpec, Purpose},
    layout,
    survey::SurveyRequest,
};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::time::sleep;

use super::git::{GitHub, Pull, Tree};
use crate::{
    weather::{Climate, Weather},
    world::{World, live},
};

pub const FOLDERS: [&str; 7] = ["staging", "prod", "modules", "net", "dns", "cache", "docs"];
const SECRET: &str = "the webhook's secret";
const PROJECT: &str = "
groups: {developers: ['github:author']}
teams: {platform: {members: [developers], connectors: [hub]}}
connectors:
  hub:
    url: https://git.test/acme
    host: github
    token: <+secrets.getValue('token')>
    webhook_secret: <+secrets.getValue('hook')>
    apply_before_merge: ['acme/*']
";

/// An apply that a runner has begun.
#[derive(Clone, Debug)]
pub struct Apply {
    pub run: RunId,
    pub provisioner: String,
    /// `None` for a destroy.
    pub value: Option<Value>,
    pub undoes: bool,
    /// `None` if it was interrupted, or is still at work.
    pub has_succeeded: Option<bool>,
}

/// Runners that plan what the repository has.
pub struct Runners {
    github: GitHub,
    weather: Arc<Weather>,
    pub applies: Mutex<Vec<Apply>>,
    /// Every apply of one of these values fails.
    pub broken: Mutex<Vec<Value>>,
}

#[async_trait]
impl Script for Runners {
    fn commit(&self, job_spec: &PlanJobSpec) -> Option<String> {
        let Source::Git { reference, .. } = &job_spec.inputs.source else {
            panic!("every source is in git")
        };
        job_spec.commit.clone().or(Some(match reference {
            GitReference::Commit(commit) | GitReference::Merge { head: commit, .. } => {
                commit.clone()
            }
            _ => self.github.repository().head().clone(),
        }))
    }

    fn value(&self, _: &StepKey, source: Checkout<'_>, passed: Option<Value>) -> Value {
        let own = self
            .github
            .repository()
            .value(source.commit.unwrap(), source.folder);
        passed
            .map_or(own.clone(), |passed| {
                format!("{own} on {}", passed.as_str().unwrap())
            })
            .into()
    }

    async fn scan(&self, request: &SurveyRequest) -> SurveyReply {
        self.github.scan(request).await
    }

    async fn work(&self, job: &Job) -> Ending {
        let Some(provisioner) = job
            .provisioner
            .as_ref()
            .filter(|_| job.purpose == Purpose::Apply)
        else {
            return self.weather.work(job).await;
        };
        let undoes = self.weather.records().claims[&job.step.to_string()]
            .current()
            .unwrap()
            .undoes;
        let index = {
            let mut applies = self.applies.lock().unwrap();
            applies.push(Apply {
                run: job.step.run.clone(),
                provisioner: provisioner.to_string(),
                value: job.creates.clone(),
                undoes,
                has_succeeded: None,
            });
            applies.len() - 1
        };
        let mut ending = self.weather.work(job).await;
        if job
            .creates
            .as_ref()
            .is_some_and(|value| self.broken.lock().unwrap().contains(value))
        {
            self.weather.records().truth.end(&job.step, false);
            ending = Ending::Failed;
        }
        self.applies.lock().unwrap()[index].has_succeeded =
            Some(!matches!(ending, Ending::Failed | Ending::Killed));
        ending
    }
}

pub struct Team {
    pub world: World,
    pub github: GitHub,
    pub runners: Arc<Runners>,
    /// Of every hundred webhooks.
    pub lost_webhooks: Cell<u64>,
    /// The identifier that the root module in `cache` has now.
    pub cache: RefCell<String>,
    webhooks: Cell<u64>,
}

/// Lives one history with a fleet that is all applied. Its tick comes twice a day, and more often only in [`Team::pass`].
pub fn with_team<T>(seed: u64, climate: Climate, history: impl AsyncFnOnce(&Team) -> T) -> T {
    let weather = Arc::new(Weather::new(seed, Climate::Calm));
    let github = GitHub::new(weather.clone(), &FOLDERS);
    let runners = Arc::new(Runners {
        github: github.clone(),
        weather: weather.clone(),
        applies: Mutex::default(),
        broken: Mutex::default(),
    });
    live(
        seed,
        weather,
        runners.clone(),
        "rate(12 hours)",
        async |world| {
            _ = world
                .deployment
                .account
                .git_hosts
                .set(Arc::new(github.clone()));
            let team = Team {
                world,
                github,
                runners,
                lost_webhooks: Cell::new(0),
                cache: RefCell::new("cache".to_owned()),
                webhooks: Cell::new(0),
            };
            team.set_up().await;
            team.world.weather.change_climate(climate);
            history(&team).await
        },
    )
}

impl Team {
    async fn set_up(&self) {
        self.world.set_up().await;
        for (name, value) in [("token", "a token"), ("hook", SECRET)] {
            self.world
                .insist(
                    Method::PUT,
                    "/secrets",
                    &json!({"name": name, "value": value}),
                )
                .await;
        }
        self.configure("").await;
        for name in ["net", "dns", "app", "cache"] {
            self.register(name, "").await;
            self.world
                .insist(Method::POST, "/runs", &json!({"pipeline": name}))
                .await;
            self.settle().await;
        }
        self.runners.applies.lock().unwrap().clear();
    }

    /// `more` is added to the project file.
    pub async fn configure(&self, more: &str) {
        self.world
            .insist(
                Method::PUT,
                "/project",
                &json!({"text": format!("{PROJECT}{more}")}),
            )
            .await;
    }

    /// `more` is added to the keys of its first provisioner.
    pub async fn register(&self, name: &str, more: &str) {
        let source = |folder: &str| {
            format!("source: {{git: infra, connector: hub, branch: main, folder: {folder}}}")
        };
        let of_cache = format!("steps: [{{apply: {}}}]", self.cache.borrow());
        let (provisioners, work) = match name {
            "app" => (
                format!(
                    "staging: {{{}, {more}}}, prod: {{{}}}",
                    source("staging"),
                    source("prod")
                ),
                "stages: [{id: staging, steps: [{apply: staging}, {script: test}], on_failure: [{rollback: staging}]}, \
                 {id: prod, steps: [{plan: prod}, {approval: Go}, {apply: prod}]}]",
            ),
            "dns" => (
                format!(
                    "dns: {{{}, vars: {{value: <+provisioner.net.value>}}, {more}}}",
                    source("dns")
                ),
                "steps: [{apply: dns}]",
            ),
            "net" => (
                format!("net: {{{}, {more}}}", source("net")),
                "steps: [{apply: net}]",
            ),
            _ => (
                format!("{}: {{{}, {more}}}", self.cache.borrow(), source("cache")),
                of_cache.as_str(),
            ),
        };
        let triggers = "{push: run, outputs: run, pull_request: apply}";
        let text = format!(
            "name: {name}\nteam: platform\ntriggers: {triggers}\nprovisioners: {{{provisioners}}}\n{work}"
        );
        self.world
            .insist(
                Method::PUT,
                &format!("/pipelines/{name}"),
                &json!({"text": text}),
            )
            .await;
    }

    pub fn provisioners(&self) -> [String; 5] {
        ["staging", "prod", "net", "dns", &self.cache.borrow()].map(str::to_owned)
    }

    pub fn now(&self) -> Time {
        self.world.deployment.account.now()
    }

    /// Lets time pass, with a tick every two minutes.
    pub async fn pass(&self, minutes: u64) {
        for _ in 0..minutes.div_ceil(2) {
            let tick = Invocation::new("plangate-tick".to_owned(), Delivery::Event, &json!({}));
            _ = self.world.deployment.client().invoke(tick.unwrap()).await;
            sleep(Duration::from_secs(120)).await;
        }
    }

    pub fn runs(&self) -> Vec<Run> {
        self.world
            .weather
            .records()
            .runs
            .values()
            .cloned()
            .collect()
    }

    /// Approves all that asks, until no run has been written to for a while.
    pub async fn settle(&self) {
        loop {
            let before = self.runs();
            self.pass(4).await;
            for run in self
                .runs()
                .iter()
                .filter(|run| run.status() == Status::AwaitingApproval)
            {
                self.post(&format!("/runs/{}/approve", run.id), json!({}))
                    .await;
            }
            if self.runs() == before {
                return;
            }
        }
    }

    /// By the admin. `None` if it fails, or is refused.
    pub async fn post(&self, path: &str, body: Value) -> Option<Value> {
        self.world.call(Method::POST, path, &body).await
    }

    pub async fn hold(&self, id: &str) -> Option<Value> {
        self.world
            .call(
                Method::PUT,
                &format!("/provisioners/{id}/hold"),
                &json!({"comment": "an incident"}),
            )
            .await
    }

    pub async fn release(&self, id: &str) -> Option<Value> {
        self.world
            .call(
                Method::DELETE,
                &format!("/provisioners/{id}/hold"),
                &Value::Null,
            )
            .await
    }

    pub async fn roll_back(&self, id: &str) -> Option<Value> {
        self.post(&format!("/provisioners/{id}/rollback"), json!({}))
            .await
    }

    /// As `status` has it.
    pub async fn view(&self, id: &str) -> Value {
        self.world
            .call(Method::GET, &format!("/provisioners/{id}"), &Value::Null)
            .await
            .unwrap()
    }

    /// What its state holds. Null if that is nothing, or is tainted.
    pub fn live(&self, id: &str) -> Value {
        let state = self
            .world
            .deployment
            .account
            .object(&layout::state_key(&id.parse().unwrap()));
        let state: Value = serde_json::from_slice(&state.unwrap_or_default()).unwrap_or_default();
        let is_tainted = state["resources"][0]["instances"][0]["status"] == "tainted";
        if is_tainted {
            Value::Null
        } else {
            state["outputs"]["value"]["value"].clone()
        }
    }

    /// The values that have been applied to each provisioner since the fleet was set up.
    pub fn applied(&self) -> BTreeMap<String, Vec<Value>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for apply in self.runners.applies.lock().unwrap().iter() {
            all.entry(apply.provisioner.clone())
                .or_default()
                .push(apply.value.clone().unwrap_or_default());
        }
        all
    }

    /// It may be lost, or come twice.
    async fn tell(&self, event: &str, mut body: Value) {
        let weather = &self.world.weather;
        body["repository"] = json!({"id": 1, "full_name": "acme/infra", "default_branch": "main"});
        body["sender"] = json!({"login": "author"});
        let times = match weather.below(100) < self.lost_webhooks.get() {
            true => 0,
            false => 1 + u64::from(weather.one_in(5)),
        };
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
        self.tell("push", json!({"ref": "refs/heads/main", "after": head}))
            .await;
    }

    async fn tell_of_pull(&self, number: usize) {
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
