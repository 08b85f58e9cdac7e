//! A fleet that follows a branch: single incidents, and whole months of them in any order.

mod developers;
mod git;
mod incidents;
mod month;
mod runners;
mod team;
mod truth;
