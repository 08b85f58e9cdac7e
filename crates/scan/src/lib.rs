//! What a repository holds: which root modules there are, what each reads, and whom it depends on.
//!
//! The command scans a working tree, and a runner a checkout.

pub mod configuration;
pub mod discover;
mod roots;
mod states;
mod templates;
mod units;

pub use self::{
    roots::{Pipeline, ScannedPipeline, TerragruntNeeded, Tree, find, source_scan},
    templates::Templates,
    units::UnitFiles,
};
