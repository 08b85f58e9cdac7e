//! The records of runs and provisioners, and the rules that move them. Nothing here does I/O or reads a clock.

mod announce;
pub mod approval;
pub mod audit;
pub mod commands;
pub mod commit;
pub mod decision;
pub mod deploy;
pub mod drift;
pub mod event;
pub mod intent;
pub mod job;
pub mod machine;
pub mod notice;
pub mod outbox;
pub mod parameters;
pub mod provisioner;
pub mod publication;
pub mod queue;
pub mod revision;
pub mod rollback;
pub mod run;
pub mod stage;
pub mod status;
pub mod steps;
pub mod thread;
pub mod transition;
