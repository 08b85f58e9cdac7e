//! What the runner functions do with their events.

mod executable;
mod recorder;
mod scripted;

use std::sync::Arc;

use futures::future::BoxFuture;
use plangate_base::Time;
use serde_json::Value;

use crate::services::Client;

pub use self::{
    executable::Executable,
    scripted::{Checkout, Ending, Job, Script, Scripted},
};

pub trait Runners: Send + Sync {
    /// Serves one event of `function`, whose role `client` has. A runner that is dropped has been killed.
    fn serve(
        self: Arc<Self>,
        client: Client,
        function: &str,
        event: Value,
        deadline: Time,
    ) -> BoxFuture<'static, Result<Value, Value>>;
}
