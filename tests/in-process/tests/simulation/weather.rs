//! What goes wrong, for a moment or for long, and how runners and deploy targets fare.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, OnceLock, Weak},
    time::Duration,
};

use async_trait::async_trait;
use futures::{FutureExt, future::join_all};
use plangate_base::{StepKey, Time};
use plangate_in_process::{
    Account, Function,
    faults::{Acknowledgement, Call, Faults, Mishap, Refused},
    runners::{Checkout, Ending, Job, Script},
};
use plangate_spec::job::Purpose;
use plangate_store::ports::Write;
use serde_json::{Value, json};

use crate::{promises, records::Records};

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;

/// Services, and functions. `runners` is Lambda's starting of those, and `tasks` the functions that have no entry of their own.
const OUTAGES: [&str; 13] = [
    "dynamodb",
    "s3",
    "states",
    "kms",
    "ssm",
    "events",
    "runners",
    "broker",
    "next",
    "publish",
    "tick",
    "dispatcher",
    "tasks",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Climate {
    Calm,
    Stormy,
}

pub struct Weather {
    climate: Mutex<Climate>,
    random: Mutex<fastrand::Rng>,
    down: Mutex<BTreeSet<&'static str>>,
    records: Mutex<Records>,
    /// The next commit of an item with this text lands, and its writer is told that it has lost a race.
    pub unacknowledged: Mutex<Option<&'static str>>,
    account: OnceLock<Weak<Account>>,
}

impl Weather {
    pub fn new(seed: u64, climate: Climate) -> Self {
        Self {
            climate: Mutex::new(climate),
            random: Mutex::new(fastrand::Rng::with_seed(!seed)),
            down: Mutex::default(),
            records: Mutex::default(),
            unacknowledged: Mutex::default(),
            account: OnceLock::new(),
        }
    }

    pub fn watch(&self, account: &Arc<Account>) {
        self.account.set(Arc::downgrade(account)).unwrap();
    }

    pub fn now(&self) -> Time {
        self.account.get().unwrap().upgrade().unwrap().now()
    }

    pub fn change_climate(&self, climate: Climate) {
        *self.climate.lock().unwrap() = climate;
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    pub fn below(&self, end: u64) -> u64 {
        self.random.lock().unwrap().u64(..end)
    }

    fn less_than(&self, milliseconds: u64) -> Duration {
        Duration::from_millis(self.below(milliseconds))
    }

    pub async fn sleep_below(&self, milliseconds: u64) {
        tokio::time::sleep(self.less_than(milliseconds)).await;
    }

    /// True once in so many times, and never in a calm climate.
    pub fn one_in(&self, times: u64) -> bool {
        *self.climate.lock().unwrap() == Climate::Stormy && self.below(times) == 0
    }

    fn is_down(&self, name: &str) -> bool {
        self.down.lock().unwrap().contains(name)
    }

    /// Each may outlast all retries, every lease, a runner's life and a step's timeout, and they may overlap.
    pub async fn cause_outages(&self) {
        let outage = async |number: u64| {
            self.sleep_below((number + 1) * 3 * MINUTE).await;
            let name = OUTAGES[self.below(OUTAGES.len() as u64) as usize];
            self.down.lock().unwrap().insert(name);
            self.sleep_below(25 * MINUTE).await;
            self.down.lock().unwrap().remove(name);
        };
        join_all((0..self.below(4)).map(outage)).await;
    }

    /// A deploy step gives it the step's run as `run`.
    pub fn deploy_target(self: Arc<Self>) -> Function {
        let deploy = move |event: Value, _| {
            let weather = self.clone();
            let work = async move {
                let key: StepKey = serde_json::from_value(
                    json!({"run": event["run"], "stage": "one", "step": "deploy"}),
                )
                .unwrap();
                weather.records().truth.begin_once(&key);
                weather.sleep_below(30 * SECOND).await;
                let fails = weather.one_in(4);
                weather.records().truth.end(&key, !fails);
                if fails {
                    Err(json!({"errorMessage": "it fails"}))
                } else {
                    Ok(Value::Null)
                }
            };
            work.boxed_local()
        };
        Function {
            timeout: Duration::from_secs(40),
            code: Arc::new(deploy),
        }
    }
}

#[async_trait]
impl Faults for Weather {
    async fn before(&self, call: &Call<'_>) -> Result<(), Refused> {
        // A scripted runner has none of the real one's patience with the bucket.
        if call.role.is_none() {
            return Ok(());
        }
        let is_write = ["PutItem", "TransactWriteItems"].contains(&call.operation);
        if is_write && (call.subject.contains("stage#") || call.subject.starts_with("run ")) {
            self.records().tries += 1;
        }
        self.sleep_below(if self.one_in(100) { 5 * SECOND } else { 20 })
            .await;
        let name = if call.subject.ends_with("-runner") {
            "runners"
        } else {
            call.service
        };
        // Whether a deploy target has run after such an error cannot be told, so its step fails, and no promise is about that.
        let is_target = call.service == "lambda" && call.subject.ends_with(":f");
        if self.is_down(name) || !is_target && self.one_in(200) {
            return Err(Refused {
                status: 503,
                name: "ServiceUnavailable".to_owned(),
            });
        }
        Ok(())
    }

    fn mishap(&self, function: &str, _: Option<&str>, _: &Value) -> Mishap {
        if function == "f" {
            return Mishap::default();
        }
        let is_runner = function.ends_with("-runner");
        let is_task =
            !(OUTAGES.contains(&function) || is_runner || function == "api" || function == "hook");
        let outage = if is_task { "tasks" } else { function };
        Mishap {
            is_throttled: is_runner && self.one_in(15),
            crashes: self.is_down(outage) || is_runner && self.one_in(40),
            loses_its_answer: self.one_in(100),
            delay: self.less_than(if self.one_in(20) { 3 * MINUTE } else { 200 }),
            twin: self.one_in(40).then(|| self.less_than(MINUTE)),
            // It is killed in the middle of its work.
            timeout: (function == "dispatcher" && self.one_in(40)).then(|| self.less_than(SECOND)),
            ..Mishap::default()
        }
    }

    fn written(&self, writes: &[Write]) -> Acknowledgement {
        let account = self.account.get().unwrap().upgrade().unwrap();
        let mut records = self.records();
        records.commits += 1;
        writes
            .iter()
            .for_each(|write| records.take_in(&account, write));
        let is_of_stage = |write: &Write| {
            ["stage#", "lock", "slots#"]
                .iter()
                .any(|kind| write.key.partition.starts_with(kind))
        };
        if writes.iter().any(is_of_stage) {
            promises::after_a_commit(&records);
        }
        let is_written = |text: &mut &str| {
            writes
                .iter()
                .filter_map(|write| write.item.as_ref())
                .any(|item| item.body.contains(*text))
        };
        if self
            .unacknowledged
            .lock()
            .unwrap()
            .take_if(is_written)
            .is_some()
        {
            return Acknowledgement::LostAndTriedAgain;
        }
        match self.one_in(100).then(|| self.below(2)) {
            None => Acknowledgement::Given,
            Some(0) => Acknowledgement::Lost,
            Some(_) => Acknowledgement::LostAndTriedAgain,
        }
    }
}

/// A runner can write until this is dropped.
struct Writing<'a>(&'a Weather, &'a StepKey);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        if let Ok(mut records) = self.0.records.lock() {
            records.truth.stop_writing(self.1);
        }
    }
}

#[async_trait]
impl Script for Weather {
    /// So that every plan has a change.
    fn value(&self, step: &StepKey, _: Checkout<'_>, _: Option<Value>) -> Value {
        step.to_string().into()
    }

    async fn work(&self, job: &Job) -> Ending {
        let stage = self.records().claims[&job.step.to_string()].clone();
        promises::at_a_claim(&mut self.records(), &stage, job.purpose);
        let _writing = Writing(self, &job.step);
        self.sleep_below(MINUTE).await;

        let truth = &mut self.records().truth;
        if self.one_in(15) {
            truth.died(&job.step, job.purpose);
            return Ending::Killed;
        }
        if job.purpose == Purpose::Recover {
            return Ending::Done;
        }
        let fails = self.one_in(7);
        truth.end(&job.step, !fails);
        match self.below(2) {
            _ if fails => Ending::Failed,
            _ if self.one_in(15) => Ending::KilledAfterwards,
            0 => Ending::FoundAChange,
            _ => Ending::Done,
        }
    }
}
