//! All that one AWS account holds, in memory.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use plangate_base::{Secret, Time};
use plangate_functions::ports::{GitHosts, RunningBuild};
use plangate_run::records::publication::Parameter;
use plangate_store::{ports::Item, schema::Key};
use serde_json::Value;
use tokio::{sync::oneshot, task::AbortHandle, time::Instant};

use crate::{faults::Faults, template::Role};

pub const ACCOUNT: &str = "000000000000";
pub const REGION: &str = "us-east-1";
pub const BUCKET: &str = "plangate-bucket";
pub const KEY: &str = "arn:aws:kms:us-east-1:000000000000:key/plangate";

pub fn arn(service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}")
}

pub struct Account {
    pub(crate) faults: Arc<dyn Faults>,
    /// Where its bucket is served, if it is.
    pub(crate) endpoint: OnceLock<String>,
    /// Without it, they are reached over the network.
    pub git_hosts: OnceLock<Arc<dyn GitHosts>>,
    began: (Time, Instant),
    random: Mutex<fastrand::Rng>,
    state: Mutex<State>,
    at_work: AtomicUsize,
}

/// What a test may copy from one account to another.
#[derive(Clone, Default)]
pub struct Data {
    pub items: BTreeMap<Key, Item>,
    /// Each key's versions, the oldest first.
    pub objects: BTreeMap<String, Vec<ObjectVersion>>,
    pub secrets: BTreeMap<String, Secret>,
}

#[derive(Clone)]
pub struct ObjectVersion {
    pub id: String,
    pub at: Time,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct State {
    pub data: Data,
    /// Each one's versions, the oldest first.
    pub parameters: BTreeMap<String, Vec<Parameter>>,
    /// The types and details of those that the bus has taken.
    pub events: Vec<(String, Value)>,
    pub metrics: Vec<Value>,
    /// Each one's state, by its region and its name.
    pub alarms: BTreeMap<(String, String), &'static str>,
    /// The ARNs of those that can be assumed.
    pub roles: Vec<String>,
    /// The ARNs of users and sessions, by their access keys' ids.
    pub principals: BTreeMap<String, String>,
    /// The variables of each, by its id. None ever starts or ends.
    pub builds: BTreeMap<String, RunningBuild>,
    /// By name.
    pub functions: BTreeMap<String, Function>,
    /// By ARN: each one's definition, and its role if it is the stack's.
    pub machines: BTreeMap<String, (Arc<Value>, Option<&'static Role>)>,
    /// By ARN.
    pub executions: BTreeMap<String, ExecutionState>,
    /// The tasks that wait, by their tokens.
    pub(crate) tasks: BTreeMap<String, oneshot::Sender<Result<Value, Thrown>>>,
    /// What should never happen: a call that a role of the stack was denied, or a panic.
    pub findings: Vec<String>,
    /// What the functions have failed with.
    pub errors: Vec<String>,
}

#[derive(Clone)]
pub struct Function {
    pub timeout: Duration,
    /// Takes the event and the deadline. An error is what Lambda gives for it, with its `errorType` and `errorMessage`.
    pub code: Arc<dyn Fn(Value, Time) -> Invoked + Send + Sync>,
}

type Invoked = LocalBoxFuture<'static, Result<Value, Value>>;

pub struct ExecutionState {
    pub machine: String,
    pub name: String,
    pub input: Value,
    pub started_at: Time,
    pub status: &'static str,
    pub thrown: Option<Thrown>,
    /// As GetExecutionHistory gives it.
    pub history: Vec<Value>,
    pub(crate) task: AbortHandle,
}

/// An error within a state machine.
#[derive(Clone)]
pub struct Thrown {
    pub error: String,
    pub cause: String,
}

/// Counts a control function as at work until it is dropped.
pub(crate) struct AtWork<'a>(&'a AtomicUsize);

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Account {
    pub(crate) fn new(now: Time, seed: u64, faults: Arc<dyn Faults>) -> Self {
        Self {
            faults,
            endpoint: OnceLock::new(),
            git_hosts: OnceLock::new(),
            began: (now, Instant::now()),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            state: Mutex::default(),
            at_work: AtomicUsize::new(0),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Only for code on the account's own runtime, whose clock it follows.
    pub fn now(&self) -> Time {
        let (time, instant) = self.began;
        Time(time.0 + instant.elapsed())
    }

    pub(crate) fn random(&self) -> u128 {
        self.random.lock().unwrap().u128(..)
    }

    pub(crate) fn new_id(&self) -> String {
        format!("{:032x}", self.random())
    }

    /// `None` if it panics. Tokio would keep that from the test.
    pub(crate) async fn unless_it_panics<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let result = AssertUnwindSafe(work).catch_unwind().await;
        if result.is_err() {
            self.state()
                .findings
                .push("something has panicked".to_owned());
        }
        result.ok()
    }

    pub(crate) fn begin_work(&self) -> AtWork<'_> {
        self.at_work.fetch_add(1, Ordering::Relaxed);
        AtWork(&self.at_work)
    }

    /// Lets time pass as fast as it can, on a runtime with one thread whose clock is running.
    /// While a function is at work it may be waiting for a real server or program, so then time goes at its own pace.
    pub async fn fast_forward(&self, duration: Duration) {
        const STEP: Duration = Duration::from_millis(50);
        let end = Instant::now() + duration;
        while Instant::now() < end {
            let is_idle = self.at_work.load(Ordering::Relaxed) == 0;
            if is_idle {
                tokio::time::pause();
            }
            tokio::time::sleep(STEP).await;
            if is_idle {
                tokio::time::resume();
            }
        }
    }

    /// The latest version.
    pub fn object(&self, key: &str) -> Option<Bytes> {
        Some(self.state().data.objects.get(key)?.last()?.bytes.clone())
    }

    /// Makes the user if need be, and returns the id of their access key.
    pub fn user(&self, name: &str) -> String {
        let (key, arn) = (
            format!("user-{name}"),
            format!("arn:aws:iam::{ACCOUNT}:user/{name}"),
        );
        self.state().principals.insert(key.clone(), arn);
        key
    }
}
