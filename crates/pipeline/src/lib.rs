//! Files in, run spec out. Nothing here does I/O.

pub mod branch;
pub mod comment_command;
pub mod definition;
pub mod edits;
pub mod file;
pub mod git_host;
pub mod import;
mod in_force;
pub mod matrix;
pub mod moves;
pub mod project;
pub mod resolve;
pub mod schema;
pub mod source_scan;
pub mod syntax;
pub mod triggers;
pub mod yaml;
