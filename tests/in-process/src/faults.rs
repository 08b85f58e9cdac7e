//! Where a test steps in, to make things go wrong or to watch them.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use plangate_store::ports::Write;
use serde_json::Value;

/// One call to a service.
pub struct Call<'a> {
    /// As in a signature: `dynamodb`, `s3`, `states` and so on.
    pub service: &'static str,
    /// Such as `PutObject`.
    pub operation: &'static str,
    /// The keys or names that it is about.
    pub subject: &'a str,
    /// Its caller's, if that is a function or a machine of the stack.
    pub role: Option<&'static str>,
}

/// An error of a service.
pub struct Refused {
    pub status: u16,
    pub name: String,
}

/// What goes wrong with one invocation of a function. By default, nothing does.
#[derive(Clone, Default)]
pub struct Mishap {
    /// Lambda has no room for it.
    pub is_throttled: bool,
    /// It crashes before it has done anything.
    pub crashes: bool,
    /// It does its work, and its caller is told that it has crashed.
    pub loses_its_answer: bool,
    /// An event waits this long in Lambda's queue.
    pub delay: Duration,
    /// It runs a second time, this much later.
    pub twin: Option<Duration>,
    pub timeout: Option<Duration>,
    /// It is killed when this file exists.
    pub killed_on: Option<PathBuf>,
}

/// What comes of a write that the table has made.
#[derive(Clone, Copy, PartialEq)]
pub enum Acknowledgement {
    Given,
    Lost,
    /// The first was lost, and the client's second try finds the item changed.
    LostAndTriedAgain,
}

#[async_trait]
pub trait Faults: Send + Sync {
    /// It may take time, and refuse the call.
    async fn before(&self, call: &Call<'_>) -> Result<(), Refused>;

    fn mishap(&self, function: &str, tenant: Option<&str>, event: &Value) -> Mishap;

    /// The table has just made these writes, and no other since.
    fn written(&self, _writes: &[Write]) -> Acknowledgement {
        Acknowledgement::Given
    }

    /// The longest that a state machine pauses before it tries a task again.
    fn longest_retry_pause(&self, _execution_input: &Value) -> Duration {
        Duration::MAX
    }
}
