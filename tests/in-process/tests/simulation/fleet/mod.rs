//! A fleet that follows a branch: single incidents, and whole months of them in any order.

mod git;
mod incidents;
mod month;
mod team;
mod truth;
