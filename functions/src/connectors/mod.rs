//! The outside services that control functions call.

pub mod git_host;
mod jira;
mod servicenow;
pub mod tickets;
