//! Moments and lengths of time. The rules never read a clock: they are told the time.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A moment, written as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

impl Time {
    /// How long it is from `self` to `later`; zero if that has passed.
    pub fn until(self, later: Time) -> Duration {
        self.0
            .duration_until(later.0)
            .try_into()
            .unwrap_or_default()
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
        humantime::parse_duration(text)
            .ok()
            .map(|duration| Self(duration.as_secs()))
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
    fn spans_need_a_unit_and_stay_within_bounds() {
        assert_eq!("1d 2h".parse::<Span>().unwrap(), Span::minutes(26 * 60));
        for text in ["10", "0s", "31d", "soon", "-1m"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
