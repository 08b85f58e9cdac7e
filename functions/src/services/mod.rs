//! What the handlers share.

pub mod builds;
pub mod caller;
pub mod control;
pub mod credentials;
pub mod doctor;
pub mod drift;
pub mod errors;
pub mod executions;
pub mod gates;
pub mod launch;
pub mod launched;
pub mod metrics;
pub mod opa;
pub mod outbox;
pub mod outputs;
pub mod plans;
pub mod project;
pub mod references;
pub mod register;
pub mod settings;
pub mod specs;
pub mod stages;
pub mod start;
pub mod stopping;
pub mod tools;
pub mod views;
