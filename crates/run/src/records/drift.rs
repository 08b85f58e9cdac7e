//! What a drift check found.

use plangate_base::{Code, Digest, Failure, ProvisionerId, RunId, Time, text::shorten};
use plangate_plan::{drift::DriftFindings, summary::Changes};
use plangate_spec::report::PlanFacts;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::notice::Notice;

/// The starter of the checks that a schedule starts, and of their remedies.
pub const SCHEDULE: &str = "plangate:drift";
const NAMED_CONDITIONS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DriftStatus {
    Clean,
    /// An apply would change something.
    Drifted,
    /// Nothing has drifted, and a `check` block or a condition does not hold.
    Failing,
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
    #[serde(flatten)]
    pub findings: DriftFindings,
    /// What an apply would do.
    pub changes: Changes,
    pub error: Option<Failure>,
    /// The first few `check` blocks and conditions that do not hold, each with its message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<String>,
}

/// A provisioner's result has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftNews {
    pub provisioner: ProvisionerId,
    /// The cause that it had, and the one that it has now.
    pub left: Option<Digest>,
    pub joined: Option<Digest>,
    /// The earliest that its new trouble can have begun.
    pub began: Time,
    /// What to say, if it is the only one.
    pub notice: Notice,
}

impl std::fmt::Display for DriftStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A precondition or a postcondition that does not hold leaves no plan, so only the engine's errors tell of it.
fn failed_conditions(error: &Failure) -> Vec<String> {
    let diagnostics = error.message.split("Error: ").filter_map(|diagnostic| {
        let summary = diagnostic.lines().next()?;
        // The lines that say where it is are indented, and the condition's own message is not.
        let message = diagnostic
            .lines()
            .skip(1)
            .find(|line| !line.starts_with(' '));
        let place = diagnostic.lines().find_map(|line| line.split_once(", in "));
        let subject = place.map_or("a condition", |(_, block)| block);
        (error.code == Code::PlanFailed && summary.ends_with("condition failed")).then(|| {
            shorten(
                &format!("{subject} fails: {}", message.unwrap_or(summary)),
                300,
            )
        })
    });
    diagnostics.take(NAMED_CONDITIONS).collect()
}

impl DriftCheck {
    pub fn clean(run: Option<RunId>, at: Time) -> Self {
        Self {
            status: DriftStatus::Clean,
            at,
            run,
            findings: DriftFindings::default(),
            changes: Changes::default(),
            error: None,
            failed_checks: Vec::new(),
        }
    }

    /// A plan that a policy denied has still seen what drifted.
    pub fn of_plan(run: RunId, plan: &PlanFacts, findings: DriftFindings, at: Time) -> Self {
        let check = Self {
            changes: plan.changes,
            failed_checks: plan.failed_checks.clone(),
            ..Self::clean(Some(run), at)
        };
        check.with_findings(findings)
    }

    /// For a check that has no plan.
    pub fn of_error(run: Option<RunId>, error: Failure, at: Time) -> Self {
        let check = Self {
            failed_checks: failed_conditions(&error),
            error: Some(error),
            ..Self::clean(run, at)
        };
        check.with_findings(DriftFindings::default())
    }

    pub fn with_findings(mut self, findings: DriftFindings) -> Self {
        let mut principals = Vec::from_iter(findings.calls().map(|call| call.principal.as_str()));
        principals.sort_unstable();
        principals.dedup();
        let (status, cause) = match (&findings.drifted, &self.failed_checks[..], &self.error) {
            (Some(_), ..) if principals.is_empty() => (DriftStatus::Drifted, findings.cause),
            (Some(_), ..) => (DriftStatus::Drifted, Some(Digest::of(principals.join(" ")))),
            (_, [first, ..], _) => (DriftStatus::Failing, Some(Digest::of(first))),
            (.., Some(error)) => (DriftStatus::Error, Some(Digest::of(error.first_line()))),
            _ => (DriftStatus::Clean, None),
        };
        self.status = status;
        self.findings = DriftFindings { cause, ..findings };
        self
    }

    /// Whether people should hear of it. A provisioner is taken for clean until it is first checked.
    pub fn differs_from(&self, before: Option<&DriftCheck>) -> bool {
        let essence = |check: &DriftCheck| {
            // A message may have a number in it that is new each time.
            let failing = check
                .failed_checks
                .iter()
                .filter_map(|one| one.split(" fails: ").next());
            let drifted = check
                .findings
                .drifted
                .as_ref()
                .map(|drifted| drifted.digest);
            (
                check.status,
                drifted,
                Vec::from_iter(failing.map(str::to_owned)),
            )
        };
        essence(self) != before.map_or((DriftStatus::Clean, None, Vec::new()), essence)
    }
}
