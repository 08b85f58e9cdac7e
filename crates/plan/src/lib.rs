//! What plangate reads in the engine's JSON. Nothing here does I/O.

pub mod address;
pub mod changes;
pub mod checks;
pub mod classify;
pub mod drift;
pub mod effects;
pub mod gate;
pub mod groups;
pub mod history;
pub mod redact;
pub mod reports;
pub mod resource_outcomes;
pub mod rollback;
pub mod state;
pub mod summary;
pub mod versions;
