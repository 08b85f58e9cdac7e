//! Drift: when a provisioner is checked, and what a check found.

use croner::Cron;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Failure, ProvisionerId, RunId, Span, Time, job::PlanFacts, summary::Changes};

/// Checks that are due together start over this long.
const SPREAD: u64 = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    /// Five fields of cron, or `rate(6 hours)`.
    pub schedule: String,
    /// For cron; UTC unless given.
    pub timezone: Option<String>,
    /// Started when a check finds new drift.
    pub remedy: Option<Remedy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    /// Applies the live revision again.
    Revert,
    /// Writes what is there now to the state.
    Accept,
}

/// Why the live revision is planned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Check,
    Remedy(Remedy),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DriftStatus {
    Clean,
    Drifted,
    Error,
    /// A run changed the provisioner meanwhile, or the check was cancelled. It is not recorded.
    Inconclusive,
}

/// What a plan's refresh found changed outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drifted {
    pub count: u32,
    /// The first few.
    pub addresses: Vec<String>,
    /// Of all the addresses.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub status: DriftStatus,
    pub at: Time,
    pub run: Option<RunId>,
    pub drifted: Option<Drifted>,
    /// What an apply would do.
    pub changes: Changes,
    pub error: Option<Failure>,
}

impl std::fmt::Display for DriftStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Check {
    /// A plan that a policy denied has still seen what drifted.
    pub fn new(run: Option<RunId>, plan: Option<&PlanFacts>, error: Option<Failure>, at: Time) -> Self {
        let drifted = plan.and_then(|plan| plan.drifted.clone());
        let status = match (plan, &drifted) {
            (None, _) => DriftStatus::Error,
            (_, None) => DriftStatus::Clean,
            _ => DriftStatus::Drifted,
        };
        let changes = plan.map(|plan| plan.changes).unwrap_or_default();
        Self { status, at, run, drifted, changes, error: error.filter(|_| plan.is_none()) }
    }

    /// Whether people should hear of it. A provisioner is taken for clean until it is first checked.
    pub fn differs_from(&self, before: Option<&Check>) -> bool {
        let essence = |check: &Check| (check.status, check.drifted.as_ref().map(|drifted| drifted.digest));
        essence(self) != before.map_or((DriftStatus::Clean, None), essence)
    }
}

impl Watch {
    /// The first check after `now`. Each provisioner has a fixed offset of its own, which spreads them out.
    pub fn next(&self, id: &ProvisionerId, now: Time) -> Result<Time, String> {
        let offset = |within: u64| {
            Digest::of(id.as_str())
                .0
                .iter()
                .fold(0, |sum, byte| (sum * 256 + u64::from(*byte)) % within.max(1))
        };
        if let Some(rate) = self.schedule.strip_prefix("rate(").and_then(|rest| rest.strip_suffix(')')) {
            let period = rate.parse::<Span>().map_err(|error| error.to_string())?.duration().as_secs();
            let (phase, second) = (offset(period), now.0.as_second().unsigned_abs());
            return Ok(now + Span::seconds(period - (second + period - phase) % period));
        }
        if self.schedule.split_whitespace().count() != 5 && !self.schedule.starts_with('@') {
            return Err(format!("`{}` is neither five fields of cron nor a rate", self.schedule));
        }
        let cron: Cron =
            self.schedule.parse().map_err(|error| format!("`{}` is not cron: {error}", self.schedule))?;
        let here =
            now.0.in_tz(self.timezone.as_deref().unwrap_or("UTC")).map_err(|error| error.to_string())?;
        let after = |time| {
            cron.find_next_occurrence(time, false).map_err(|_| format!("`{}` never comes", self.schedule))
        };
        let first = after(&here)?;
        let gap = Time(first.timestamp()).until(Time(after(&first)?.timestamp())).as_secs();
        Ok(Time(first.timestamp()) + Span::seconds(offset(SPREAD.min(gap / 2))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str, id: &str, now: &str) -> Result<Time, String> {
        let watch =
            Watch { schedule: schedule.to_owned(), timezone: Some("Europe/Paris".to_owned()), remedy: None };
        watch.next(&id.parse().unwrap(), Time(now.parse().unwrap()))
    }

    #[test]
    fn cron_follows_its_zone_through_a_change_of_clocks_and_checks_are_spread() {
        let hour = |id: &str, now: &str| next("0 6 * * *", id, now).unwrap().to_string();
        assert_eq!(&hour("net", "2027-03-26T12:00:00Z")[..15], "2027-03-27T05:0");
        assert_eq!(&hour("net", "2027-03-27T12:00:00Z")[..15], "2027-03-28T04:0");
        let starts: std::collections::BTreeSet<_> =
            (0..50).map(|n| hour(&format!("p{n}"), "2027-01-01T00:00:00Z")).collect();
        assert!(starts.len() > 40);
    }

    #[test]
    fn a_rate_keeps_its_period_however_late_a_check_starts() {
        let first = next("rate(6 hours)", "net", "2027-01-01T00:00:00Z").unwrap();
        let second = next("rate(6 hours)", "net", &(first + Span::minutes(7)).to_string()).unwrap();
        assert_eq!(second, first + Span::minutes(360));
        for wrong in ["rate(soon)", "0 6 * *", "0 6 30 2 *", "61 * * * *"] {
            assert!(next(wrong, "net", "2027-01-01T00:00:00Z").is_err(), "{wrong}");
        }
    }
}
