//! Calls to AWS's JSON APIs.
//!
//! The SDK's crate for a service has hundreds of operations, and takes minutes to compile. plangate makes a few calls to
//! each, so it writes their JSON itself. The SDK's runtime still does the rest: credentials, signing, timeouts and retries.

mod client;
mod errors;
mod lambda;
mod service;

use std::time::Duration;

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};

pub use self::{
    client::{Client, idempotency_token},
    errors::{Refusal, ServiceResult, Unavailable, Unreachable, cause},
    lambda::{Delivery, FunctionSettings, Invocation, Invoked, Lambda},
    service::Service,
};

/// The SDK's configuration, for functions and for runners anywhere.
pub async fn config() -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .read_timeout(Duration::from_secs(20))
        .build();
    let retries = RetryConfig::standard()
        .with_max_attempts(6)
        .with_initial_backoff(Duration::from_millis(100));
    aws_config::from_env()
        .timeout_config(timeouts)
        .retry_config(retries)
        .load()
        .await
}
