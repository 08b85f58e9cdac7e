//! Reads provisioners, and takes their outputs to those who use them.

pub mod comparisons;
pub mod contents;
pub mod names;
pub mod outputs;
pub mod parameters;
pub mod publication;
pub mod records;
mod revisions;
