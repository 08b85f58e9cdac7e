//! What a review makes of a run, for a client that draws its own.

use plangate_base::{Digest, StageId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    /// In the run's order, less those downstream of a preview.
    pub stages: Vec<StageView>,
    /// The groups whose waiting approvals are one question. Any other approval is asked by itself.
    pub asked_together: Vec<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StageView {
    pub id: StageId,
    /// In words that may change, such as "awaiting its batch". Null before it begins, and between two steps.
    pub result: Option<String>,
}
