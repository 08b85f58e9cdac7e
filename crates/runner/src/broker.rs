//! The runner's side of the broker protocol.

use backon::{ExponentialBuilder, Retryable};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_lambda::{Client, primitives::Blob};
use plangate_base::{Secret, Span, Time};
use plangate_spec::protocol::{Call, Caller, Launch, Reply, Request};
use serde::{Serialize, de::DeserializeOwned};

use crate::now;

#[derive(Clone)]
pub struct Broker {
    client: Client,
    function: String,
    caller: Caller,
}

/// Calls one of the deployment's functions, and reads its reply.
pub async fn invoke<T: DeserializeOwned>(
    client: &Client,
    function: &str,
    event: &impl Serialize,
) -> Result<T> {
    let request = client
        .invoke()
        .function_name(function)
        .payload(Blob::new(serde_json::to_vec(event)?));
    let reply = request
        .send()
        .await
        .with_context(|| format!("calling {function}"))?;
    ensure!(reply.function_error.is_none(), "{function} failed");
    Ok(serde_json::from_slice(
        reply
            .payload
            .with_context(|| format!("{function} gave no reply"))?
            .as_ref(),
    )?)
}

impl Broker {
    pub fn new(config: &SdkConfig, function: &str, launch: Launch) -> Self {
        let runner = Secret::new(format!("{:032x}", rand::random::<u128>()));
        Self {
            client: Client::new(config),
            function: function.to_owned(),
            caller: Caller { launch, runner },
        }
    }

    pub async fn call(&self, request: Request) -> Result<Reply> {
        invoke(
            &self.client,
            &self.function,
            &Call {
                caller: self.caller.clone(),
                request,
            },
        )
        .await
    }

    /// Repeats the call until it is answered, `deadline` is near or an hour has passed. Every call is safe to repeat.
    pub async fn insist(&self, request: Request, deadline: Time) -> Result<Reply> {
        let longest = Duration::from_secs(5);
        let deadline = deadline.min(now() + Span::minutes(60));
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(longest)
            .without_max_times();
        let retries = (|| self.call(request.clone()))
            .retry(pauses)
            .when(|_| now().until(deadline) > longest);
        retries.notify(|error, _| tracing::warn!("{error:#}")).await
    }
}
