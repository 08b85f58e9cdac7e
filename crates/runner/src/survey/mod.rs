//! Looks at the files of pipelines' sources: which root modules there are, what each reads, and whom it depends on.
//!
//! The command does this in a working tree, and a runner in a checkout.

mod checkout;
pub mod discover;
mod roots;
mod states;
mod templates;
mod units;

pub use self::{
    checkout::serve,
    roots::{Pipeline, Surveyed, TerragruntNeeded, Tree, find, survey},
    templates::Templates,
};
