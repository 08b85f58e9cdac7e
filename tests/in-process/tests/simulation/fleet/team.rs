//! A team with one repository and four pipelines, and what its people ask of plangate.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::{Arc, PoisonError},
    time::Duration,
};

use axum::http::Method;
use plangate_aws::{Delivery, Invocation};
use plangate_base::Time;
use plangate_functions::ports::Functions;
use plangate_run::records::{run::Run, status::Status};
use plangate_spec::layout;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{git::GitHub, runners::Runners};
use crate::{
    weather::{Climate, Weather},
    world::{World, live},
};

pub const FOLDERS: [&str; 7] = ["staging", "prod", "modules", "net", "dns", "cache", "docs"];
pub const SECRET: &str = "the webhook's secret";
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

pub struct Team {
    pub world: World,
    pub github: GitHub,
    pub runners: Arc<Runners>,
    /// Of every hundred webhooks.
    pub lost_webhooks: Cell<u64>,
    /// The identifier that the root module in `cache` has now.
    pub cache: RefCell<String>,
    /// How many have been sent.
    pub webhooks: Cell<u64>,
    story: RefCell<Vec<(Time, String)>>,
}

/// Lives one history with a fleet that is all applied. Its tick comes twice a day, and more often only in [`Team::pass`].
pub fn with_team<T>(seed: u64, climate: Climate, history: impl AsyncFnOnce(&Team) -> T) -> T {
    let weather = Arc::new(Weather::new(seed, Climate::Calm));
    let github = GitHub::new(weather.clone(), &FOLDERS);
    let runners = Arc::new(Runners::new(github.clone(), weather.clone()));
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
                story: RefCell::default(),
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
        self.put_project(&format!("{PROJECT}{more}")).await;
    }

    pub async fn put_project(&self, text: &str) {
        self.world
            .insist(Method::PUT, "/project", &json!({"text": text}))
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
        self.note(format!("{name} is registered with `{more}`"));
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
        self.world.weather.now()
    }

    /// For whoever reads a history that has failed.
    pub fn note(&self, what: String) {
        self.story.borrow_mut().push((self.now(), what));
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
        self.ask(Method::POST, path, body).await
    }

    async fn ask(&self, method: Method, path: &str, body: Value) -> Option<Value> {
        let answer = self.world.call(method.clone(), path, &body).await;
        self.note(format!(
            "{method} {path} {body} is taken: {}",
            answer.is_some()
        ));
        answer
    }

    pub async fn hold(&self, id: &str) -> Option<Value> {
        self.ask(
            Method::PUT,
            &format!("/provisioners/{id}/hold"),
            json!({"comment": "an incident"}),
        )
        .await
    }

    pub async fn release(&self, id: &str) -> Option<Value> {
        self.ask(
            Method::DELETE,
            &format!("/provisioners/{id}/hold"),
            Value::Null,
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
}

/// A history that fails says what happened in it.
impl Drop for Team {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let mut story = self.story.take();
        for run in self.runs() {
            let (id, status) = (run.id.short(), run.status());
            let error = run.error.as_ref().map_or("", |error| &error.message);
            story.push((
                run.created_at,
                format!("run {id} of {} begins: {}", run.pipeline, json!(run.intent)),
            ));
            story.extend(
                run.ended_at
                    .map(|at| (at, format!("run {id} ends as {status}. {error}"))),
            );
        }
        let applies = self
            .runners
            .applies
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        story.extend(
            applies
                .iter()
                .map(|apply| (apply.began_at, format!("{apply:?}"))),
        );
        story.sort();
        story.iter().for_each(|(at, what)| eprintln!("{at} {what}"));
    }
}
