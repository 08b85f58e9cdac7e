//! Moments and lengths of time. The rules never read a clock: they are told the time.

use std::{
    fmt,
    ops::{Add, Sub},
    str::FromStr,
    time::Duration,
};

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A moment, written as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

/// Which end of a day is meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Start,
    End,
}

impl Time {
    /// A time with its zone, a day in UTC, or how long before `now`.
    pub fn as_typed(text: &str, edge: Edge, now: Time) -> Result<Self, &'static str> {
        let of_day = || {
            let start = Date::strptime("%F", text).ok()?.in_tz("UTC").ok()?;
            Some(Time(start.timestamp()) + Span::days((edge == Edge::End).into()))
        };
        let ago = || {
            let length = humantime::parse_duration(text).ok()?;
            now.0.checked_sub(length).ok().map(Time)
        };
        let found = text.parse().ok().map(Time).or_else(of_day).or_else(ago);
        found.ok_or("expected a time with its zone (2027-01-31T09:00:00Z), a day (2027-01-31), or how long ago (7d)")
    }

    /// How long it is from `self` to `later`; zero if that has passed.
    pub fn until(self, later: Time) -> Duration {
        self.0
            .duration_until(later.0)
            .try_into()
            .unwrap_or_default()
    }
}

/// From the one moment up to, and without, the other. Either end may be open.
#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// Only what is from this time on.
    pub since: Option<Time>,
    /// Only what is from before this time.
    pub until: Option<Time>,
}

impl Period {
    pub fn contains(&self, time: Time) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

impl Add<Span> for Time {
    type Output = Time;

    fn add(self, span: Span) -> Time {
        Time(
            self.0
                .saturating_add(span.duration())
                .unwrap_or(Timestamp::MAX),
        )
    }
}

impl Sub<Span> for Time {
    type Output = Time;

    fn sub(self, span: Span) -> Time {
        Time(
            self.0
                .saturating_sub(span.duration())
                .unwrap_or(Timestamp::MIN),
        )
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.0}", self.0)
    }
}

/// Whole seconds, written like `90s` or `1d 2h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Span(u64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a length of time between 1s and 30d, such as `10m` or `1d 2h`")]
pub struct InvalidSpan(String);

impl Span {
    /// The longest that any one step or queue waits.
    pub const LONGEST: Span = Span::days(30);

    pub const fn seconds(count: u64) -> Self {
        Self(count)
    }

    pub const fn minutes(count: u64) -> Self {
        Self(count * 60)
    }

    pub const fn days(count: u64) -> Self {
        Self(count * 86_400)
    }

    /// For what is not held to [`Self::LONGEST`].
    pub fn of_any_length(text: &str) -> Result<Self, humantime::DurationError> {
        humantime::parse_duration(text).map(|duration| Self(duration.as_secs()))
    }

    pub fn is_too_long(text: &str) -> bool {
        humantime::parse_duration(text).is_ok_and(|duration| duration > Self::LONGEST.duration())
    }

    pub const fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl FromStr for Span {
    type Err = InvalidSpan;

    fn from_str(text: &str) -> Result<Self, InvalidSpan> {
        Self::of_any_length(text)
            .ok()
            .filter(|span| (Self(1)..=Self::LONGEST).contains(span))
            .ok_or_else(|| InvalidSpan(text.to_owned()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.duration()).fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_taken_whole_and_a_time_needs_its_zone() {
        let now = Time("2027-03-10T12:00:00Z".parse().unwrap());
        let read = |text, edge| Time::as_typed(text, edge, now).map(|time| time.to_string());
        assert_eq!(
            read("2027-01-31", Edge::Start).unwrap(),
            "2027-01-31T00:00:00Z"
        );
        assert_eq!(
            read("2027-01-31", Edge::End).unwrap(),
            "2027-02-01T00:00:00Z"
        );
        assert_eq!(
            read("2027-01-31T09:00:00+02:00", Edge::Start).unwrap(),
            "2027-01-31T07:00:00Z"
        );
        assert_eq!(read("90d", Edge::Start).unwrap(), "2026-12-10T12:00:00Z");
        for wrong in ["2027-01-31T09:00:00", "7", "soon", "2027-02-30", "99999y"] {
            assert!(read(wrong, Edge::Start).is_err(), "{wrong}");
        }
    }

    #[test]
    fn spans_need_a_unit_and_stay_within_bounds() {
        assert_eq!("1d 2h".parse::<Span>().unwrap(), Span::minutes(26 * 60));
        for text in ["10", "0s", "31d", "soon", "-1m"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
