//! The register of pipelines, and the scans of the repositories that they are in.

pub mod claims;
pub mod definitions;
pub mod pipelines;
pub mod register;
pub mod source_scans;
