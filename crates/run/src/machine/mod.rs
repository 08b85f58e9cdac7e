//! The stages of a run, and the one transition that moves them.

pub mod announce;
pub mod deploy;
pub mod downstream;
pub mod event;
pub mod stage;
pub mod stuck;
pub mod transition;
pub mod variables;
