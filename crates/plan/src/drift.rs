//! What a plan's refresh found.

use plangate_base::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a plan's refresh found changed outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drifted {
    pub count: u32,
    /// The first few.
    pub addresses: Vec<String>,
    /// Of all the addresses.
    pub digest: Digest,
}
