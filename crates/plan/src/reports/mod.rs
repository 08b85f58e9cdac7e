//! What other tools say of a plan: scanners in SARIF, and Infracost in its JSON.

mod cost;
mod sarif;

pub use self::{
    cost::Cost,
    sarif::{Scan, ToolFinding},
};
