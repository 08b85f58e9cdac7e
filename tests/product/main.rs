//! plangate as its users meet it, through the command and the API. A test's folder is its level.

// A helper that cannot go on fails its test, as an assertion would.
#![allow(clippy::unwrap_used)]

mod control;
mod fixtures;
mod runner;
mod signatures;
mod stack;
mod support;
