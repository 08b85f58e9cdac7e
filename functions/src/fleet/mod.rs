//! What concerns provisioners beyond any one run.

pub mod doctor;
pub mod health;
pub mod identifiers;
pub mod sync;
