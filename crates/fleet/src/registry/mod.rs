//! The register of pipelines, and the repositories that they are read from.

pub mod registration;
pub mod repository;
