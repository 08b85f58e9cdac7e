//! What became of one change of a plan whose apply did not finish.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Fate)]
pub enum ResourceOutcome {
    Applied,
    Failed,
    /// It began, and was not seen to end.
    CutOff,
    /// The old object is gone, and the new one was not made whole.
    DestroyedNotRecreated,
    /// The new object is made, and the old one is still there.
    OldObjectLeft,
    NotBegun,
    /// It was not seen to begin, but the last moments of a killed runner are not seen.
    Unknown,
}

impl fmt::Display for ResourceOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
