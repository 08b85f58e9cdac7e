//! The engines and other programs that jobs are given.

pub mod opa;
pub mod openpgp;
pub mod tools;
