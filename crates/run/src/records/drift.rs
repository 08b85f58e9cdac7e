//! What a drift check found.

use plangate_base::{Failure, RunId, Time};
use plangate_plan::{drift::Drifted, summary::Changes};
use plangate_spec::report::PlanFacts;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The starter of the checks that a schedule starts, and of their remedies.
pub const SCHEDULE: &str = "plangate:drift";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DriftStatus {
    Clean,
    Drifted,
    Error,
    /// A run changed the provisioner meanwhile, or the check was cancelled. It is not recorded.
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Check)]
pub struct DriftCheck {
    pub status: DriftStatus,
    pub at: Time,
    pub run: Option<RunId>,
    pub drifted: Option<Drifted>,
    /// What an apply would do.
    pub changes: Changes,
    pub error: Option<Failure>,
    /// The first few `check` blocks that do not hold, each with its message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<String>,
}

impl std::fmt::Display for DriftStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl DriftCheck {
    /// A plan that a policy denied has still seen what drifted.
    pub fn new(
        run: Option<RunId>,
        plan: Option<&PlanFacts>,
        error: Option<Failure>,
        at: Time,
    ) -> Self {
        let drifted = plan.and_then(|plan| plan.drifted.clone());
        let status = match (plan, &drifted) {
            (None, _) => DriftStatus::Error,
            (_, None) => DriftStatus::Clean,
            _ => DriftStatus::Drifted,
        };
        let changes = plan.map(|plan| plan.changes).unwrap_or_default();
        Self {
            status,
            at,
            run,
            drifted,
            changes,
            failed_checks: plan
                .map(|plan| plan.failed_checks.clone())
                .unwrap_or_default(),
            error: error.filter(|_| plan.is_none()),
        }
    }

    /// Whether people should hear of it. A provisioner is taken for clean until it is first checked.
    pub fn differs_from(&self, before: Option<&DriftCheck>) -> bool {
        let essence = |check: &DriftCheck| {
            (
                check.status,
                check.drifted.as_ref().map(|drifted| drifted.digest),
            )
        };
        essence(self) != before.map_or((DriftStatus::Clean, None), essence)
    }
}
