//! The credentials that users' code is given.

pub mod credentials;
pub mod federation;
pub mod probe;
