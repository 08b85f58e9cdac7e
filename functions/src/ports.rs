//! All that the control functions ask of the world around them. `aws` has the real thing, and tests have it in memory.
//!
//! The error of a service has [`plangate_aws::Unavailable`] as its context, with the name that AWS gives it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use async_trait::async_trait;
use plangate_aws::{Invocation, Invoked};
use plangate_base::{Secret, Span, Time};
use plangate_run::{
    machine::stuck::TaskEvent, records::publication::Parameter, steps::watch::Alarm,
};
use plangate_spec::credentials::Credentials;
use plangate_store::ports::{Bucket, Kms, Table};
use serde_json::Value;

#[derive(Clone)]
pub struct Ports {
    /// A function waits with Tokio's timers, so a test's clock must follow those.
    pub clock: Arc<dyn Fn() -> Time + Send + Sync>,
    /// For ids and pauses, so that a seeded test can be repeated. No secret comes from it.
    pub random: Arc<dyn Fn() -> u128 + Send + Sync>,
    /// Takes a line in CloudWatch's embedded format.
    pub metrics: Arc<dyn Fn(Value) + Send + Sync>,
    pub table: Arc<dyn Table>,
    pub bucket: Arc<dyn Bucket>,
    /// For the functions that publish or sign, if the stack is an issuer.
    pub issuer_bucket: Option<Arc<dyn Bucket>>,
    pub kms: Arc<dyn Kms>,
    pub functions: Arc<dyn Functions>,
    pub machines: Arc<dyn Machines>,
    pub builds: Arc<dyn Builds>,
    pub roles: Arc<dyn Roles>,
    pub secrets: Arc<dyn Secrets>,
    pub parameters: Arc<dyn Parameters>,
    pub bus: Arc<dyn Bus>,
    pub alarms: Arc<dyn Alarms>,
    pub git_hosts: Arc<dyn GitHosts>,
}

/// The way to the git hosts' APIs.
pub trait GitHosts: Send + Sync {
    /// It trusts the certificates in `ca_bundle` too.
    fn connect(&self, ca_bundle: &str) -> Result<Box<dyn Connection>>;
}

#[async_trait]
pub trait Connection: Send + Sync {
    async fn execute(&self, request: reqwest::Request) -> reqwest::Result<reqwest::Response>;
}

/// Lambda.
#[async_trait]
pub trait Functions: Send + Sync {
    async fn invoke(&self, invocation: Invocation) -> Result<Invoked>;
    async fn timeout(&self, function: &str) -> Result<Span>;
    async fn unreserved_concurrency(&self) -> Result<u64>;
}

/// Step Functions. Machines and executions go by their ARNs, which may be of any region.
#[async_trait]
pub trait Machines: Send + Sync {
    /// Does nothing if the machine has had an execution of this name.
    async fn start(&self, machine: &str, name: &str, input: String) -> Result<()>;
    /// Does nothing if the task no longer waits.
    async fn answer(&self, token: &str, failure: Option<TaskFailure>) -> Result<()>;
    /// The names of its executions that run. The list can lag, so absence from it proves nothing.
    async fn running(&self, machine: &str) -> Result<BTreeSet<String>>;
    /// `None` if it does not exist.
    async fn describe(&self, execution: &str) -> Result<Option<Execution>>;
    /// Does nothing if it has ended, or does not exist.
    async fn stop(&self, execution: &str, cause: &str) -> Result<()>;
    /// Whether its executions can be described, which an express machine's cannot.
    async fn is_standard(&self, machine: &str) -> Result<bool>;
    /// The tasks' events among its last thousand, the oldest first.
    async fn latest_task_events(&self, execution: &str) -> Result<Vec<TaskEvent>>;
}

#[derive(Clone, Debug)]
pub struct TaskFailure {
    pub error: String,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Execution {
    /// As Step Functions spells it: `RUNNING`, `SUCCEEDED`, `TIMED_OUT` and so on.
    pub status: String,
    pub error: Option<String>,
    pub cause: Option<String>,
}

/// The stack's project in CodeBuild, whose builds run this executable.
#[async_trait]
pub trait Builds: Send + Sync {
    /// Returns the build's id.
    async fn start(&self, build: Build) -> Result<String>;
    /// `None` if it has ended or never was.
    async fn in_progress(&self, id: &str) -> Result<Option<RunningBuild>>;
}

#[derive(Clone)]
pub struct RunningBuild {
    pub variables: BTreeMap<String, String>,
    /// When CodeBuild ends it, which may be sooner than was asked for.
    pub ends: Time,
}

pub struct Build {
    pub image: Option<String>,
    pub minutes: u64,
    pub variables: BTreeMap<String, String>,
}

/// STS.
#[async_trait]
pub trait Roles: Send + Sync {
    async fn assume(&self, session: Session) -> Result<Credentials>;
    /// The ARN of their session. `None` if AWS does not take them.
    async fn identify(&self, credentials: &Credentials) -> Result<Option<String>>;
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub role: String,
    pub name: String,
    /// An hour, if none is given.
    pub seconds: Option<u16>,
    pub tags: Vec<(String, String)>,
    /// This and the next narrow what the role may do.
    pub policy: Option<String>,
    pub policy_arns: Vec<String>,
}

/// Secrets Manager.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// `None` if it is binary. Fails with `ResourceNotFoundException` if there is none.
    async fn get(&self, id: &str) -> Result<Option<Secret>>;
    /// Makes the secret, or gives it a new value.
    async fn put(&self, id: &str, value: &Secret) -> Result<()>;
}

/// Parameter Store. Values come decrypted.
#[async_trait]
pub trait Parameters: Send + Sync {
    async fn get(&self, name: &str) -> Result<Option<String>>;
    /// Those directly under `path`, by their whole names.
    async fn under(&self, path: &str) -> Result<BTreeMap<String, Parameter>>;
    /// The values of its last hundred versions, by version.
    async fn history(&self, name: &str) -> Result<BTreeMap<i64, String>>;
    /// Fails with `ParameterLimitExceeded` if the account has no room for a new one.
    async fn put(&self, name: &str, parameter: &Parameter) -> Result<()>;
    /// Up to ten. It passes over those that are gone already.
    async fn delete(&self, names: &[String]) -> Result<()>;
}

/// The stack's bus in EventBridge.
#[async_trait]
pub trait Bus: Send + Sync {
    async fn emit(&self, kind: &str, detail: &Value) -> Result<()>;
}

/// CloudWatch, in whichever account the credentials are of.
#[async_trait]
pub trait Alarms: Send + Sync {
    /// Metric and composite alarms, by the start of their names. With no `region`, those of the stack's.
    async fn starting_with(
        &self,
        prefix: &str,
        region: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Vec<Alarm>>;
}
