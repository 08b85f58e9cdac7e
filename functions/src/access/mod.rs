//! Who a caller is, and the credentials that jobs are given.

pub mod caller;
pub mod credentials;
pub mod deciding;
pub mod github_app;
pub mod issuer;
