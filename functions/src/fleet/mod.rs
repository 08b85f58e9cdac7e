//! What concerns provisioners beyond any one run.

pub mod doctor;
pub mod health;
pub mod identifiers;
pub mod polls;
pub mod readers;
pub mod reconcile;
pub mod scan_requests;
pub mod scans;
pub mod sync;
pub mod triggered_pipelines;
