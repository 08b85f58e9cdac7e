//! What should be live, what is, and what follows from the difference. Nothing here does I/O or reads a clock.

pub mod branch;
pub mod commands;
pub mod contents;
pub mod drift_cause;
pub mod provisioner;
pub mod pull_request;
pub mod reconciler;
pub mod registry;
