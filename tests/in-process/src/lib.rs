//! A deployment in one process, for tests.
//!
//! The handlers, the router, the state machines' definitions, and each function's role, timeout and settings are the real ones.
//! The services under them are in memory, and `tests/product/stack/conformance` holds those to the emulator's behaviour.
//! Time is Tokio's, so a test can pause it and move it.

// A part that cannot go on fails its test, as an assertion would.
#![allow(clippy::unwrap_used)]

mod account;
mod deployment;
pub mod faults;
mod gateway;
mod listening;
pub mod loopback;
pub mod runners;
mod services;
pub mod template;

pub use self::{
    account::{ACCOUNT, Account, BUCKET, Data, Function, KEY, REGION, arn},
    deployment::{Deployment, Setup},
    services::Client,
};
