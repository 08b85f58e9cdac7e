//! How a run, its stages and their steps stand.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    AwaitingApproval,
    Succeeded,
    Failed,
    Rejected,
    Expired,
    Cancelled,
    RolledBack,
    RollbackFailed,
}

impl Status {
    pub const ACTIVE: [Status; 3] = [Self::Queued, Self::Running, Self::AwaitingApproval];

    pub fn has_ended(self) -> bool {
        !Self::ACTIVE.contains(&self)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// In order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Skipped,
    Succeeded,
    Rejected,
    Expired,
    Cancelled,
    RolledBack,
    Failed,
    RollbackFailed,
}

/// A stage as its run sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Pending,
    Queued,
    Running,
    AwaitingApproval,
    /// Its plan may be applied, once its rollout gives it a place in a batch.
    AwaitingBatch,
    Ended(Outcome),
}

impl Phase {
    pub fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    Running,
    AwaitingApproval,
    Succeeded,
    Skipped,
    Failed,
    Rejected,
    Expired,
    Cancelled,
}

impl StepStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::AwaitingApproval)
    }

    pub fn has_ended(self) -> bool {
        self != Self::Pending && !self.is_active()
    }
}

impl fmt::Display for StepStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
