//! Fetches the programs that a job runs.

pub mod ranges;
pub mod toolchain;
