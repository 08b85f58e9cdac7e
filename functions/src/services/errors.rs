//! Tells a refusal from an error that is worth another try.

use anyhow::Result;
use plangate_base::Failure;

/// Splits an error that fails the step from one that is worth another try.
pub fn refusal<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}
