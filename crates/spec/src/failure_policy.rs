//! What becomes of a stage when one of its steps fails, if not that it fails too.

use plangate_base::{Code, Span, StepId};
use serde::{Deserialize, Serialize};

/// How many times one step may be tried again.
pub const MOST_RETRIES: usize = 10;

/// A plan or a script is tried again within its own step. An apply never is: its next try is a new plan with its
/// approvals and its apply, which are further steps of the stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    /// The pause before each further try of its own job.
    pub retry_after: Vec<Span>,
    /// The stage goes on if it fails.
    pub goes_on: bool,
    /// If there are any, it runs only after one of these steps has failed.
    pub after_failure_of: Vec<StepId>,
    /// How long it waits before it begins.
    pub pause: Option<Span>,
    /// The apply that it is a further try of, and whose outputs it stands in for.
    pub repeats: Option<StepId>,
}

impl FailurePolicy {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Whether its step is there only for the case that another fails.
    pub fn is_follow_up(&self) -> bool {
        !self.after_failure_of.is_empty()
    }

    /// The failures of the work itself. What a gate, a policy or a hold has refused is never tried again or passed over.
    pub fn covers(code: Code) -> bool {
        matches!(
            code,
            Code::ApplyFailed
                | Code::DeployFailed
                | Code::HookFailed
                | Code::InitFailed
                | Code::PlanFailed
                | Code::ScriptFailed
                | Code::SourceFailed
                | Code::StalePlan
                | Code::StateLocked
                | Code::Timeout
                | Code::WatchFailed
        )
    }
}
