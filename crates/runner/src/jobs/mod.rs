//! A file for each kind of job, and the steps that they share.

pub mod apply;
pub mod hooks;
pub mod plan;
pub mod prepare;
pub mod recheck;
pub mod recover;
pub mod reports;
pub mod scan;
pub mod script;
pub mod state;
pub mod surgery;
pub mod unseal;
pub mod workspace;
