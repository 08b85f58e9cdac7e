//! The runner's side of the broker protocol.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_lambda::{Client, primitives::Blob};
use plangate_model::{
    Secret, Time,
    broker::{Call, Caller, Launch, Reply, Request},
};

use crate::now;

#[derive(Clone)]
pub struct Broker {
    client: Client,
    function: String,
    caller: Caller,
}

impl Broker {
    pub fn new(config: &SdkConfig, function: &str, launch: Launch) -> Self {
        let runner = Secret::new(format!("{:032x}", rand::random::<u128>()));
        Self { client: Client::new(config), function: function.to_owned(), caller: Caller { launch, runner } }
    }

    pub async fn call(&self, request: Request) -> Result<Reply> {
        let payload = serde_json::to_vec(&Call { caller: self.caller.clone(), request })?;
        let reply = self
            .client
            .invoke()
            .function_name(&self.function)
            .payload(Blob::new(payload))
            .send()
            .await
            .context("calling the broker")?;
        ensure!(reply.function_error.is_none(), "the broker failed");
        Ok(serde_json::from_slice(reply.payload.context("the broker gave no reply")?.as_ref())?)
    }

    /// Repeats the call until it is answered or `deadline` is near. Every call is safe to repeat.
    pub async fn insist(&self, request: Request, deadline: Time) -> Result<Reply> {
        let mut pause = Duration::from_millis(200);
        loop {
            match self.call(request.clone()).await {
                Err(error) if now().until(deadline) > pause => tracing::warn!("{error:#}"),
                answer => return answer,
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }
}
