//! What came of asking AWS for a runner.

use anyhow::Result;
use aws_sdk_lambda::error::ProvideErrorMetadata;
use plangate_run::job::Shortage;

/// What came of asking AWS for a runner.
pub enum Launched {
    Started { build: Option<String> },
    Waits(Shortage),
}

/// Turns an error that says "not now" into a wait.
pub fn shortage<E: ProvideErrorMetadata>(error: E) -> Result<Launched, E> {
    error.code().and_then(Shortage::behind).map(Launched::Waits).ok_or(error)
}
