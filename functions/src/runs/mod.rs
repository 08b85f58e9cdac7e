//! Starts runs, brings events to them, and does what they ask for.

pub mod backend;
pub mod builds;
pub mod commands;
pub mod commit;
pub mod downstream;
pub mod drift;
pub mod executions;
pub mod gates;
pub mod group_decisions;
pub mod launch;
pub mod plans;
pub mod pull_requests;
pub mod rechecks;
pub mod references;
pub mod runners;
pub mod specs;
pub mod stages;
pub mod start;
pub mod states;
pub mod stopping;
pub mod stuck;
pub mod ticket_uses;
pub mod views;
