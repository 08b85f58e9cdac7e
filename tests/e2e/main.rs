//! End to end, through the command and the API, on one local stack. Each test has identifiers of its own.

// A helper that cannot go on fails its test, as an assertion would.
#![allow(clippy::unwrap_used)]

mod access;
mod adoption;
mod api;
mod approvals;
mod archives;
mod backends;
mod capacity;
mod commands;
mod credentials;
mod deployment;
mod diffs;
mod drift;
mod encryption;
mod engines;
mod exports;
mod faults;
mod from_git;
mod gates;
mod harness;
mod holds;
mod hooks;
mod inputs;
mod isolation;
mod layouts;
mod locks;
mod monorepos;
mod notices;
mod outages;
mod outputs;
mod plans;
mod policy;
mod promotion;
mod providers;
mod pull_requests;
mod rego;
mod released;
mod remote;
mod repositories;
mod review;
mod rollback;
mod runners;
mod sealing;
mod secrets;
mod side_doors;
mod sources;
mod stages;
mod state;
mod steps;
mod stopping;
mod strictness;
mod support;
mod surgery;
mod terragrunt;
