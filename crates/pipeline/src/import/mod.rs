//! Other tools' pipelines, written out in plangate's own form.

pub mod harness;
pub mod hcp;
