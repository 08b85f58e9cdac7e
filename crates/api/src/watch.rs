//! What a `watch` step looks at, and for how long.

use plangate_spec::watch::{PerProvisioner, Piece, WatchSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WatchView {
    /// How long all must stay good, from the step's start.
    pub seconds: u64,
    /// The patterns for their names, as the pipeline writes them. The step's `note` has what the last look found.
    pub alarms: Vec<String>,
    pub checks: bool,
}

impl From<&WatchSpec> for WatchView {
    fn from(spec: &WatchSpec) -> Self {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Fact(name) => format!("<+discover.{name}>"),
        };
        let written = |pattern: &PerProvisioner| pattern.0.iter().map(piece).collect();
        Self {
            seconds: spec.duration.duration().as_secs(),
            alarms: spec.alarms.iter().map(written).collect(),
            checks: spec.checks,
        }
    }
}
