//! The rules and messages of plangate. Nothing here does I/O or reads a clock.

pub mod address;
pub mod agenda;
pub mod api;
pub mod audit;
pub mod broker;
pub mod checks;
pub mod deploy;
mod digest;
pub mod drift;
pub mod engine;
pub mod export;
pub mod expression;
mod failure;
pub mod flags;
pub mod forge;
pub mod gate;
pub mod identity;
pub mod ids;
mod inputs;
pub mod intent;
pub mod job;
pub mod layout;
pub mod network;
pub mod notice;
pub mod outputs;
pub mod parameters;
pub mod person;
pub mod pipeline;
pub mod project;
pub mod provisioner;
pub mod queue;
pub mod redact;
pub mod resolve;
pub mod review;
pub mod rollback;
pub mod run;
pub mod sealed;
mod secret;
pub mod selftest;
pub mod signature;
pub mod spec;
pub mod stage;
pub mod state;
pub mod summary;
pub mod text;
pub mod ticket;
mod time;
pub mod toolchain;
pub mod trigger;
pub mod venue;
pub mod yaml;

pub use self::{
    digest::Digest,
    failure::{Code, Failure},
    ids::{PipelineName, ProvisionerId, RunId, StageId, StageKey, StepId, StepKey, Workspace},
    secret::Secret,
    time::{Span, Time},
};
