//! The runner's side of the broker protocol.

use std::time::Duration;

use anyhow::Result;
use aws_config::SdkConfig;
use backon::{ExponentialBuilder, Retryable};
use plangate_aws::Lambda;
use plangate_base::{Secret, Span, Time};
use plangate_spec::protocol::{Call, Caller, Launch, Reply, Request};

use crate::now;

#[derive(Clone)]
pub struct Broker {
    lambda: Lambda,
    function: String,
    caller: Caller,
}

impl Broker {
    pub fn new(config: &SdkConfig, function: &str, launch: Launch) -> Self {
        let runner = Secret::new(format!("{:032x}", rand::random::<u128>()));
        Self {
            lambda: Lambda::new(config),
            function: function.to_owned(),
            caller: Caller { launch, runner },
        }
    }

    pub async fn call(&self, request: Request) -> Result<Reply> {
        let call = Call {
            caller: self.caller.clone(),
            request,
        };
        self.lambda.ask(&self.function, &call).await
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
