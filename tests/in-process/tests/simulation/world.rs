//! One history, from an empty deployment until every run has ended and all is delivered.

use std::{sync::Arc, time::Duration};

use axum::http::Method;
use plangate_base::{Digest, Time};
use plangate_in_process::{
    Deployment, Setup,
    runners::{Script, Scripted},
};
use plangate_run::records::slots::Slots;
use plangate_spec::layout;
use plangate_store::{Objects, schema::Collection};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    people, promises,
    records::Records,
    weather::{Climate, MINUTE, Weather},
};

pub const SLOTS: Slots = Slots {
    runners: 2,
    checks: 1,
    builds: 1,
};
const PARAMETERS: [(&str, &str); 6] = [
    ("HeartbeatSeconds", "15"),
    ("LeaseSeconds", "60"),
    ("RunnerTimeout", "600"),
    ("RunnerSlots", "2"),
    ("DriftSlots", "1"),
    ("BuildSlots", "1"),
];
/// Far more than any history needs.
const LONGEST: Duration = Duration::from_secs(3 * 24 * 3600);

pub struct World {
    pub deployment: Deployment,
    pub weather: Arc<Weather>,
    /// Whoever holds it registers the pipeline, and starts a run of that.
    pub pipeline: Mutex<()>,
}

impl World {
    /// By the admin. `None` if it fails, or is refused.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        let (status, answer) = self.deployment.call("admin", method, path, body).await;
        status.is_success().then_some(answer)
    }

    /// Tries until the API takes it.
    pub async fn insist(&self, method: Method, path: &str, body: &Value) {
        loop {
            let (status, answer) = self
                .deployment
                .call("admin", method.clone(), path, body)
                .await;
            if status.is_success() {
                return;
            }
            assert!(status.is_server_error(), "{path}: {answer}");
            self.weather.sleep_below(MINUTE).await;
        }
    }

    pub async fn set_up(&self) {
        let toolchain = upload_toolchain(&self.deployment).await;
        self.insist(Method::POST, "/toolchain", &toolchain).await;
        self.deployment
            .account
            .state()
            .functions
            .insert("f".to_owned(), self.weather.clone().deploy_target());
    }

    fn is_at_rest(&self) -> bool {
        let outbox = Collection::outbox().partition;
        let state = self.deployment.account.state();
        assert_eq!(state.findings, [""; 0]);
        let is_owed = state.data.items.keys().any(|key| key.partition == outbox);
        !is_owed
            && self
                .weather
                .records()
                .runs
                .values()
                .all(|run| run.ended_at.is_some())
    }
}

/// Scripted runners start no program, so its one archive is empty. Returns the request that puts it in force.
pub async fn upload_toolchain(deployment: &Deployment) -> Value {
    let any = Digest::of("");
    let objects = Objects::new(Arc::new(deployment.client()));
    objects.put(&layout::tool(&any), Vec::new()).await.unwrap();
    json!({"opentofu": {"1.11.5": any}, "default_opentofu": "1.11.5", "git": any, "providers": {}})
}

/// Lives one history on a paused clock, in a deployment whose tick has this `schedule`.
pub fn live<T>(
    seed: u64,
    weather: Arc<Weather>,
    script: Arc<dyn Script>,
    schedule: &str,
    history: impl AsyncFnOnce(World) -> T,
) -> T {
    let _seed = TellSeed(seed);
    // The pauses between the tries of a commit come from this.
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_time()
        .start_paused(true)
        .build_local(Default::default());
    runtime.unwrap().block_on(async {
        let deployment = Deployment::start(Setup {
            parameters: &[&PARAMETERS[..], &[("TickSchedule", schedule)]].concat(),
            now: Time(jiff::Timestamp::UNIX_EPOCH),
            seed,
            faults: weather.clone(),
            runners: Arc::new(Scripted(script)),
        });
        weather.watch(&deployment.account);
        history(World {
            deployment,
            weather,
            pipeline: Mutex::default(),
        })
        .await
    })
}

/// People answer whatever waits for them until `scenario` is over, and then until all is at rest.
pub fn simulate(seed: u64, climate: Climate, scenario: impl AsyncFnOnce(&World)) -> Records {
    let weather = Arc::new(Weather::new(seed, climate));
    live(
        seed,
        weather.clone(),
        weather,
        "rate(1 minute)",
        async |world| {
            world.set_up().await;
            let until_at_rest = async {
                scenario(&world).await;
                let end = Instant::now() + LONGEST;
                while !world.is_at_rest() {
                    assert!(
                        Instant::now() < end,
                        "a run never ended: {:#?}",
                        world.weather.records().stages
                    );
                    tokio::time::sleep(Duration::from_secs(10)).await;
                }
            };
            tokio::select! {
                biased;
                () = until_at_rest => {}
                () = people::look_after_runs(&world) => {}
            }
            let records = std::mem::take(&mut *world.weather.records());
            promises::at_the_end(&records, &world.deployment.account.state().events);
            records
        },
    )
}

/// `history` of each of the seeds that the environment names, side by side. `PLANGATE_FIRST_SEED` says where they begin.
pub fn each_seed<T: Send>(how_many: &str, usual: u64, history: fn(u64) -> T) -> Vec<T> {
    let setting =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, count) = (setting("PLANGATE_FIRST_SEED", 0), setting(how_many, usual));
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        let seeds = |thread: usize| (first..first + count).skip(thread).step_by(threads);
        let workers: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || seeds(thread).map(history).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}

struct TellSeed(u64);

impl Drop for TellSeed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("PLANGATE_FIRST_SEED={} shows it again", self.0);
        }
    }
}
