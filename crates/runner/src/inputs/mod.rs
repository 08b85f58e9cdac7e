//! The values and files that a plan is given.

pub mod absolute_paths;
pub mod opened;
pub mod remote_state;
pub mod replan;
pub mod unfetched;
pub mod values;
