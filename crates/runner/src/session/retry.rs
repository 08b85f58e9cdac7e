//! For a call whose result cannot be had again, such as saving what an apply has just done.

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use plangate_aws::Unavailable;

/// Repeats `call` while one of plangate's own services fails it, for up to ten minutes.
pub async fn persist<T, Call: Future<Output = Result<T>>>(call: impl FnMut() -> Call) -> Result<T> {
    let pauses = ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(5))
        .with_max_times(120);
    let retries = call.retry(pauses).when(|error| error.is::<Unavailable>());
    retries.notify(|error, _| tracing::warn!("{error:#}")).await
}
