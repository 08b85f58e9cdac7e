//! One job, from its claim to its report: the broker, the lease, the log and the artefacts.

pub mod artefacts;
pub mod broker;
pub mod errors;
pub mod job;
pub mod lease;
pub mod log;
pub mod retry;
pub mod stopwatch;
pub mod vault;
