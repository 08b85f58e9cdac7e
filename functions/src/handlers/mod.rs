//! One handler for each Lambda function. Each reads as: load, decide, store.

pub mod api;
pub mod apply;
pub mod approval;
pub mod broker;
pub mod decide;
pub mod deploy;
pub mod dispatcher;
pub mod finish;
pub mod hook;
pub mod lock;
pub mod next;
pub mod plan;
pub mod policy;
pub mod publish;
pub mod rollback;
pub mod runner;
pub mod script;
pub mod selftest;
pub mod state;
pub mod tick;
