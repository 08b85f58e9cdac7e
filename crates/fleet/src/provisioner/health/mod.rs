//! One word for how a provisioner is, with since when and the run that says so.

#[cfg(test)]
mod tests;
pub(super) mod verdicts;

use std::fmt;

use plangate_base::{RunId, Time};
use plangate_run::records::drift::{DriftCheck, DriftStatus};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    baseline::Baseline,
    history::Mark,
    wanted::{Consent, Wanted},
};
use crate::provisioner::Provisioner;

pub use self::verdicts::{dependencies, verdicts};

/// The worst first. A provisioner has the worst that applies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HealthStatus {
    Stuck,
    HalfApplied,
    Failing,
    RolledBack,
    Drifted,
    Behind,
    Held,
    Waiting,
    NotApplied,
    Well,
}

impl HealthStatus {
    pub const NOT_WELL: [Self; 9] = [
        Self::Stuck,
        Self::HalfApplied,
        Self::Failing,
        Self::RolledBack,
        Self::Drifted,
        Self::Behind,
        Self::Held,
        Self::Waiting,
        Self::NotApplied,
    ];

    /// The others are what people have chosen, or what every change goes through.
    pub fn is_unwell(self) -> bool {
        self < Self::Behind
    }
}

impl fmt::Display for HealthStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ProvisionerHealth)]
pub struct Health {
    pub status: HealthStatus,
    /// Null if no run has applied it.
    pub since: Option<Time>,
    pub run: Option<RunId>,
    pub reason: Option<String>,
}

impl Health {
    pub fn marked(status: HealthStatus, mark: &Mark) -> Self {
        Self {
            status,
            since: Some(mark.at),
            run: Some(mark.run.clone()),
            reason: mark.reason.clone(),
        }
    }
}

impl Provisioner {
    /// As far as its own record tells. Whether it waits, or is stuck, is in its lock.
    pub fn health(&self) -> Health {
        let history = &self.history;
        let found = [
            self.half_applied(),
            history
                .open_failure()
                .map(|mark| Health::marked(HealthStatus::Failing, &mark)),
            self.rolled_back(),
            self.health_by_drift(),
            self.behind(),
            self.held(),
            self.not_applied(),
        ];
        let worst = found.into_iter().flatten().min_by_key(|one| one.status);
        worst.unwrap_or_else(|| Health {
            status: HealthStatus::Well,
            since: history
                .well_since
                .or(history.applied.as_ref().map(|mark| mark.at)),
            run: history.applied.as_ref().map(|mark| mark.run.clone()),
            reason: None,
        })
    }

    /// The last drift check, or a clean result in its place if a run has mended what it found.
    pub fn current_drift(&self) -> Option<DriftCheck> {
        let check = self.drift.as_ref()?;
        Some(match &self.history.drift_mended {
            Some(mended) if mended.at > check.at && check.status != DriftStatus::Clean => {
                DriftCheck::clean(Some(mended.run.clone()), mended.at)
            }
            _ => check.clone(),
        })
    }

    fn half_applied(&self) -> Option<Health> {
        let of_move = self.leaving.as_ref().map(|leaving| Health {
            status: HealthStatus::HalfApplied,
            since: None,
            run: Some(leaving.run.clone()),
            reason: Some("a move to another provisioner has not ended".to_owned()),
        });
        let of_apply = self.history.open_half_apply();
        of_apply
            .map(|mark| Health::marked(HealthStatus::HalfApplied, mark))
            .or(of_move)
    }

    /// It is so again once a pull request that was applied in between has been undone.
    fn rolled_back(&self) -> Option<Health> {
        let is_undone =
            self.live.is_some() && self.baseline.as_ref().is_some_and(Baseline::is_undone);
        let mark = self.history.applied.as_ref()?;
        (self.history.is_rolled_back || is_undone)
            .then(|| Health::marked(HealthStatus::RolledBack, mark))
    }

    fn health_by_drift(&self) -> Option<Health> {
        let check = self.current_drift()?;
        let (status, reason) = match (
            check.failed_checks.first(),
            &check.findings.drifted,
            &check.error,
        ) {
            (Some(first), ..) => (HealthStatus::Failing, first.clone()),
            (_, Some(drifted), _) => {
                let (first, more) = (drifted.addresses.first()?, drifted.count - 1);
                let more = if more > 0 {
                    format!(" and {more} more")
                } else {
                    String::new()
                };
                (
                    HealthStatus::Drifted,
                    format!("an apply would change {first}{more}"),
                )
            }
            (.., Some(_)) => (
                HealthStatus::Failing,
                "its drift check cannot plan".to_owned(),
            ),
            _ => return None,
        };
        Some(Health {
            status,
            since: Some(self.history.drift_since.unwrap_or(check.at)),
            run: check.run,
            reason: Some(reason),
        })
    }

    /// One that holds nothing is behind only while a run is owed to it.
    fn behind(&self) -> Option<Health> {
        let is_owed =
            |wanted: &&Wanted| wanted.consent == Consent::Given && wanted.outcome().is_none();
        let wanted = self
            .foremost_wanted()
            .filter(|wanted| self.live.is_some() || is_owed(wanted))?;
        Some(Health {
            status: HealthStatus::Behind,
            since: Some(wanted.since),
            run: wanted.attempt.as_ref().map(|attempt| attempt.run.clone()),
            reason: Some(wanted.describe()),
        })
    }

    fn not_applied(&self) -> Option<Health> {
        let emptied = self.history.applied.as_ref();
        self.live.is_none().then(|| Health {
            status: HealthStatus::NotApplied,
            since: emptied.map(|mark| mark.at),
            run: emptied.map(|mark| mark.run.clone()),
            reason: self.foremost_wanted().map(Wanted::describe),
        })
    }

    fn held(&self) -> Option<Health> {
        let by_hand = self
            .hold
            .as_ref()
            .map(|hold| (hold.at, None, hold.comment.clone()));
        let by_pull_request = self.held_by.as_ref().map(|hold| {
            let run = self.history.applied.as_ref().map(|mark| mark.run.clone());
            (hold.at, run, format!("by {}", hold.pull_request))
        });
        let (since, run, reason) = by_hand.or(by_pull_request)?;
        Some(Health {
            status: HealthStatus::Held,
            since: Some(since),
            run,
            reason: Some(reason),
        })
    }
}
