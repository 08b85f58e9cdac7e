//! Whom a pipeline has told of its own runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// One of the project file's `notifications`.
    pub channel: String,
    pub on: Vec<Milestone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    Started,
    AwaitingApproval,
    Succeeded,
    /// Any other end.
    Failed,
}
