//! What a provisioner keeps of its runs' verdicts. They may come twice and in any order, so each kind keeps its latest.

use std::collections::BTreeSet;

use plangate_base::{ProvisionerId, RunId, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub run: RunId,
    pub at: Time,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunVerdictKind {
    Applied,
    RolledBack,
    HalfApplied,
    Failed,
    DriftMended,
    /// Its change has passed the steps of its phase in a rollout.
    Tested,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunVerdict {
    pub provisioner: ProvisionerId,
    pub kind: RunVerdictKind,
    pub mark: Mark,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The last time that all of it was put in place, which ends whatever went wrong before.
    pub applied: Option<Mark>,
    /// Whether that was a rollback, and nobody has released it since.
    pub is_rolled_back: bool,
    pub half_applied: Option<Mark>,
    pub failed: Option<Mark>,
    /// The first failure after `applied`.
    pub failing_since: Option<Time>,
    /// The apply that ended the last trouble, or else the first.
    pub well_since: Option<Time>,
    pub drift_mended: Option<Mark>,
    /// The first of the checks in a row that have had the last one's result.
    pub drift_since: Option<Time>,
    /// The last check that found nothing drifted or waived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_at: Option<Time>,
    /// Those that it reads or comes after, and the run that said so.
    pub depends_on: Option<(RunId, BTreeSet<ProvisionerId>)>,
}

/// Returns whether `mark` was the later.
fn keep_later(kept: &mut Option<Mark>, mark: &Mark) -> bool {
    let is_later = kept.as_ref().is_none_or(|kept| mark.at > kept.at);
    if is_later {
        *kept = Some(mark.clone());
    }
    is_later
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn still_counts(&self, at: Time) -> bool {
        self.applied.as_ref().is_none_or(|applied| at > applied.at)
    }

    pub fn take(&mut self, RunVerdict { kind, mark, .. }: &RunVerdict) {
        match kind {
            RunVerdictKind::Applied | RunVerdictKind::RolledBack => {
                let was_well = !self.is_rolled_back
                    && self.open_half_apply().is_none()
                    && self.open_failure().is_none();
                if keep_later(&mut self.applied, mark) {
                    self.is_rolled_back = *kind == RunVerdictKind::RolledBack;
                    self.well_since = self.well_since.filter(|_| was_well).or(Some(mark.at));
                }
            }
            RunVerdictKind::HalfApplied => _ = keep_later(&mut self.half_applied, mark),
            RunVerdictKind::Failed if self.still_counts(mark.at) => {
                keep_later(&mut self.failed, mark);
                let earlier = self.failing_since.filter(|since| self.still_counts(*since));
                self.failing_since = Some(earlier.map_or(mark.at, |since| since.min(mark.at)));
            }
            RunVerdictKind::Failed | RunVerdictKind::Tested => {}
            RunVerdictKind::DriftMended => _ = keep_later(&mut self.drift_mended, mark),
        }
    }

    pub fn take_dependencies(&mut self, run: &RunId, ids: &BTreeSet<ProvisionerId>) {
        if self
            .depends_on
            .as_ref()
            .is_none_or(|(known, _)| run > known)
        {
            self.depends_on = Some((run.clone(), ids.clone()));
        }
    }

    /// The apply that failed part of the way, unless all of it has been put in place since.
    pub fn open_half_apply(&self) -> Option<&Mark> {
        self.half_applied
            .as_ref()
            .filter(|mark| self.still_counts(mark.at))
    }

    /// The same for the last failure, dated from the first of its series.
    pub fn open_failure(&self) -> Option<Mark> {
        let mark = self
            .failed
            .clone()
            .filter(|mark| self.still_counts(mark.at))?;
        let first = self.failing_since.filter(|since| self.still_counts(*since));
        Some(Mark {
            at: first.unwrap_or(mark.at),
            ..mark
        })
    }
}
