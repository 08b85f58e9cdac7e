//! Tells a refusal from an error that is worth another try.

use anyhow::Result;
use plangate_aws::Unavailable;
use plangate_aws::cause;
use plangate_base::Failure;
use plangate_run::{records::job::Shortage, steps::jobs::Launched};

/// Splits an error that fails the step from one that is worth another try.
pub fn refusal<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

/// Turns an error that says "not now" into a wait.
pub fn shortage(error: anyhow::Error) -> Result<Launched> {
    let shortage = cause(&error).and_then(Shortage::behind);
    shortage.map(Launched::Waits).ok_or(error)
}

/// Whether another try may go better. To a role that may not list the bucket, an object that is missing looks forbidden.
pub fn may_pass(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(|Unavailable { service, cause }| {
            *service != "S3" || !["NoSuchKey", "AccessDenied"].contains(&cause.as_str())
        })
}
