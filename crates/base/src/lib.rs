//! The values that every other crate uses. Nothing here does I/O or reads a clock.

pub mod arn;
mod digest;
mod failure;
pub mod ids;
pub mod pattern;
pub mod person;
pub mod sealed;
mod secret;
pub mod signature;
pub mod text;
mod time;
pub mod urls;
pub mod utf8;
pub mod visible;

pub use self::{
    digest::Digest,
    failure::{Code, Failure},
    ids::{PipelineName, ProvisionerId, RunId, StageId, StageKey, StepId, StepKey, Workspace},
    secret::Secret,
    time::{Edge, Period, Span, Time},
};
