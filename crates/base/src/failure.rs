//! What went wrong, in the form that runs record and the API returns.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text::shorten;

/// A stable name for a kind of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    InvalidPipeline,
    InvalidVariable,
    NotFound,
    Forbidden,
    Conflict,
    NotAwaitingApproval,
    DigestMismatch,
    ProvisionerTaken,
    QueueFull,
    LockTimeout,
    WorkspaceChanged,
    WorkspaceMissing,
    EngineChanged,
    RemoteUnsupported,
    ToolchainMissing,
    SourceFailed,
    MissingOutput,
    PutOff,
    Excluded,
    SecretUnavailable,
    InvalidValue,
    InitFailed,
    PlanFailed,
    ApplyFailed,
    PlanRefused,
    StalePlan,
    PolicyDenied,
    PolicyFailed,
    UnprotectedRef,
    RoleUnavailable,
    TicketUnavailable,
    InvalidProject,
    StateLocked,
    InvalidState,
    ScriptFailed,
    HookFailed,
    Held,
    Frozen,
    DeployFailed,
    WatchFailed,
    RolloutStopped,
    NoRevision,
    NotAdoptable,
    RollbackFailed,
    LockBroken,
    Rejected,
    ApprovalExpired,
    Cancelled,
    ExecutionLost,
    Timeout,
    Interrupted,
    RunnerLost,
    RunnerNotStarted,
    /// Also stands for a code that a later release added.
    #[serde(other)]
    Internal,
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// What to do about it.
    pub hint: String,
}

impl Failure {
    /// Of its message, without the engine's `Error: `.
    pub fn first_line(&self) -> &str {
        let message = self.message.trim_start_matches("Error: ");
        message.lines().next().unwrap_or_default()
    }

    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: hint.into(),
        }
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(
            Code::Internal,
            format!("{cause:#}"),
            "try again; if it persists, read the stack's log group in CloudWatch",
        )
    }

    /// Whether plangate could not do its own part, so that nothing is known against the user's change.
    pub fn is_own_trouble(&self) -> bool {
        matches!(
            self.code,
            Code::Internal
                | Code::ExecutionLost
                | Code::QueueFull
                | Code::RoleUnavailable
                | Code::RunnerLost
                | Code::RunnerNotStarted
                | Code::SecretUnavailable
                | Code::ToolchainMissing
        )
    }

    /// Cut to a size that a record can hold many of.
    pub fn bounded(self) -> Self {
        Self::new(
            self.code,
            shorten(&self.message, 4000),
            shorten(&self.hint, 1000),
        )
    }
}
