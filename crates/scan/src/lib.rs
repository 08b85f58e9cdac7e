//! What a repository holds: which root modules there are, what each reads, and whom it depends on.
//!
//! The command scans a working tree, and a runner a checkout.

pub mod configuration;
pub mod discover;
pub mod evidence;
mod roots;
pub mod stacks;
pub mod states;
mod templates;
mod tree;
pub mod units;

pub use self::{
    roots::{Pipeline, ScannedPipeline, TerragruntNeeded, find, source_scan},
    templates::Templates,
    tree::{Tree, Walked},
    units::UnitFiles,
};
