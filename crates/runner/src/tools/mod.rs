//! Fetches the programs that a job runs.

pub mod needs;
pub mod ranges;
pub mod toolchain;
