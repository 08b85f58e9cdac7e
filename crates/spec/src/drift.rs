//! When a provisioner is checked for drift, and what is done about it.

use croner::Cron;
use plangate_base::{Digest, ProvisionerId, Span, Time};
use plangate_plan::drift::Ignored;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Checks that are due together start over this long.
pub const SPREAD: u64 = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    /// Five fields of cron, or `rate(6 hours)`.
    pub schedule: Option<String>,
    /// For cron; UTC unless given.
    pub timezone: Option<String>,
    /// Started when a check finds new drift.
    pub remedy: Option<Remedy>,
    /// What is never drift: `ADDRESS` or `ADDRESS.PATH`, in which `*` matches any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
}

/// What a plan of the live revision needs to tell drift from the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftContext {
    pub ignored: Vec<Ignored>,
    /// Nothing had drifted then.
    pub since: Time,
    /// No person has started its run.
    pub is_automatic: bool,
    /// How many checks may be asking CloudTrail at once.
    pub checks_at_once: u32,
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
pub enum DriftPurpose {
    Check,
    Remedy(Remedy),
}

impl Watch {
    /// The first check after `now`, if it has a schedule.
    pub fn next(&self, id: &ProvisionerId, now: Time) -> Result<Option<Time>, String> {
        let schedule = self.schedule.as_ref();
        schedule
            .map(|schedule| self.next_by(schedule, id, now))
            .transpose()
    }

    /// Each provisioner has a fixed offset of its own, which spreads them out.
    fn next_by(&self, schedule: &str, id: &ProvisionerId, now: Time) -> Result<Time, String> {
        let offset = |within: u64| {
            Digest::of(id.as_str()).0.iter().fold(0, |sum, byte| {
                (sum * 256 + u64::from(*byte)) % within.max(1)
            })
        };
        if let Some(rate) = schedule
            .strip_prefix("rate(")
            .and_then(|rest| rest.strip_suffix(')'))
        {
            let period = rate
                .parse::<Span>()
                .map_err(|error| error.to_string())?
                .duration()
                .as_secs();
            let (phase, second) = (offset(period), now.0.as_second().unsigned_abs());
            return Ok(now + Span::seconds(period - (second + period - phase) % period));
        }
        if schedule.split_whitespace().count() != 5 && !schedule.starts_with('@') {
            return Err(format!(
                "`{schedule}` is neither five fields of cron nor a rate"
            ));
        }
        let cron: Cron = schedule
            .parse()
            .map_err(|error| format!("`{schedule}` is not cron: {error}"))?;
        let here = now
            .0
            .in_tz(self.timezone.as_deref().unwrap_or("UTC"))
            .map_err(|error| error.to_string())?;
        let after = |time| {
            cron.find_next_occurrence(time, false)
                .map_err(|_| format!("`{schedule}` never comes"))
        };
        let first = after(&here)?;
        let gap = Time(first.timestamp())
            .until(Time(after(&first)?.timestamp()))
            .as_secs();
        Ok(Time(first.timestamp()) + Span::seconds(offset(SPREAD.min(gap / 2))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str, id: &str, now: &str) -> Result<Time, String> {
        let watch = Watch {
            schedule: Some(schedule.to_owned()),
            ignore: Vec::new(),
            timezone: Some("Europe/Paris".to_owned()),
            remedy: None,
        };
        watch
            .next(&id.parse().unwrap(), Time(now.parse().unwrap()))
            .map(Option::unwrap)
    }

    #[test]
    fn cron_follows_its_zone_through_a_change_of_clocks_and_checks_are_spread() {
        let hour = |id: &str, now: &str| next("0 6 * * *", id, now).unwrap().to_string();
        assert_eq!(
            &hour("net", "2027-03-26T12:00:00Z")[..15],
            "2027-03-27T05:0"
        );
        assert_eq!(
            &hour("net", "2027-03-27T12:00:00Z")[..15],
            "2027-03-28T04:0"
        );
        let starts: std::collections::BTreeSet<_> = (0..50)
            .map(|n| hour(&format!("p{n}"), "2027-01-01T00:00:00Z"))
            .collect();
        assert!(starts.len() > 40);
    }

    #[test]
    fn a_rate_keeps_its_period_however_late_a_check_starts() {
        let first = next("rate(6 hours)", "net", "2027-01-01T00:00:00Z").unwrap();
        let second = next(
            "rate(6 hours)",
            "net",
            &(first + Span::minutes(7)).to_string(),
        )
        .unwrap();
        assert_eq!(second, first + Span::minutes(360));
        for wrong in ["rate(soon)", "0 6 * *", "0 6 30 2 *", "61 * * * *"] {
            assert!(
                next(wrong, "net", "2027-01-01T00:00:00Z").is_err(),
                "{wrong}"
            );
        }
    }
}
