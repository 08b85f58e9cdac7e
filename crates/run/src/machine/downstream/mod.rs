//! A downstream preview: plans of those that read the outputs which a preview changes.

mod stages;
#[cfg(test)]
mod tests;
mod values;
mod views;

pub use self::{
    stages::{Live, Trust, add_stages},
    values::{Changed, PlannedUpstream, Rebinding},
    views::{Downstream, NOT_AFFECTED, all},
};
