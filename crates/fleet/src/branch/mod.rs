//! The branches that pipelines follow.

pub mod pushes;
pub mod webhooks;
