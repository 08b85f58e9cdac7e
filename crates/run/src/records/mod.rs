//! What is stored of a run, and of all that it waits for or gives rise to.

pub mod approval;
pub mod audit;
mod batches;
pub mod decision;
pub mod directive;
pub mod drift;
pub mod executions;
pub mod intent;
pub mod issuer;
pub mod job;
pub mod message_group;
pub mod migrations;
pub mod notice;
pub mod outbox;
pub mod publication;
pub mod queue;
mod reason;
pub mod run;
pub mod scan;
pub mod slots;
pub mod status;
pub mod ticket_use;
mod turns;
