//! What a run records of an error.

use plangate_base::{Code, Failure, utf8::NotUtf8};
use plangate_store::Tampered;

pub fn failure(error: anyhow::Error) -> Failure {
    if let Some(error) = error.chain().find_map(NotUtf8::within) {
        return error.failure(Code::SourceFailed);
    }
    match error.downcast::<Failure>() {
        Ok(failure) => failure,
        Err(error) if error.is::<Tampered>() => Failure::new(
            Code::PlanRefused,
            format!("nothing was applied: {error}"),
            "find out who can write to plangate's bucket, then start a new run",
        ),
        Err(error) => Failure::internal(error),
    }
}
