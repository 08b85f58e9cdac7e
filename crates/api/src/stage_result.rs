//! How a stage stands, in a word or two, and a count of those.

use std::fmt;

use plangate_run::records::{
    run::{Run, StageLine},
    status::{Outcome, Status},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StageResult {
    Waiting,
    Planning,
    AwaitingApproval,
    AwaitingBatch,
    Applying,
    Destroying,
    Running,
    Watching,
    RollingBack,
    NotRun,
    NoChanges,
    Planned,
    Applied,
    Adopted,
    Succeeded,
    Rejected,
    Expired,
    Cancelled,
    /// Its rollout failed before it had applied.
    Stopped,
    /// It applied, and its rollout has taken that back.
    Undone,
    /// It is a rollback, and is done.
    RolledBack,
    FailedAndRolledBack,
    Failed,
}

impl fmt::Display for StageResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Waiting => "waiting",
            Self::Planning => "planning",
            Self::AwaitingApproval => "awaiting approval",
            Self::AwaitingBatch => "awaiting its batch",
            Self::Applying => "applying",
            Self::Destroying => "destroying",
            Self::Running => "running",
            Self::Watching => "watching",
            Self::RollingBack => "rolling back",
            Self::NotRun => "not run",
            Self::NoChanges => "no changes",
            Self::Planned => "planned",
            Self::Applied => "applied",
            Self::Adopted => "adopted",
            Self::Succeeded => "succeeded",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
            Self::Stopped => "stopped",
            Self::Undone => "undone",
            Self::RolledBack => "rolled back",
            Self::FailedAndRolledBack => "failed, rolled back",
            Self::Failed => "failed",
        })
    }
}

/// For a run that has ended with some stages applied and others not, such as `11 applied, 1 rejected`.
pub(crate) fn mixed_result(run: &Run) -> Option<String> {
    let result = |line: &StageLine| match line.phase.outcome()? {
        Outcome::Skipped => None,
        Outcome::Succeeded => (!line.applied.is_empty()).then_some(StageResult::Applied),
        Outcome::Rejected => Some(StageResult::Rejected),
        Outcome::Expired => Some(StageResult::Expired),
        Outcome::Cancelled => Some(StageResult::Cancelled),
        Outcome::RolledBack => Some(StageResult::FailedAndRolledBack),
        Outcome::Failed | Outcome::RollbackFailed => Some(StageResult::Failed),
    };
    let results: Vec<StageResult> = run.stages.iter().filter_map(result).collect();
    let is_applied = |result: &StageResult| *result == StageResult::Applied;
    let is_mixed = results.iter().any(is_applied) && !results.iter().all(is_applied);
    // After a rollback, what one stage applied may have been undone by another.
    let says_more = matches!(
        run.status(),
        Status::Failed | Status::Rejected | Status::Expired | Status::Cancelled
    ) && !run.stages.iter().any(|line| line.is_undo);
    (is_mixed && says_more).then(|| tally(results))
}

/// Such as `11 applied, 1 rejected`, the commonest first.
pub fn tally(results: impl IntoIterator<Item = StageResult>) -> String {
    let mut counts: Vec<(StageResult, usize)> = Vec::new();
    for result in results {
        match counts.iter_mut().find(|(known, _)| *known == result) {
            Some((_, count)) => *count += 1,
            None => counts.push((result, 1)),
        }
    }
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let parts = counts.iter().map(|(result, count)| match result {
        StageResult::NoChanges => format!("{count} with no changes"),
        StageResult::FailedAndRolledBack => format!("{count} failed and rolled back"),
        _ => format!("{count} {result}"),
    });
    parts.collect::<Vec<_>>().join(", ")
}
