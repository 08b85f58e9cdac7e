//! `--since` and `--until`.

use clap::Args;
use plangate_base::{Edge, Time};
use plangate_runner::now;

#[derive(Args)]
pub struct Period {
    /// Only from this time on: 2027-01-31T09:00:00Z, a day in UTC, or how long ago, such as 7d
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Time::as_typed(text, Edge::Start, now()))]
    since: Option<Time>,
    /// Only before this time, or up to the end of this day
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Time::as_typed(text, Edge::End, now()))]
    until: Option<Time>,
}

impl Period {
    pub fn query(&self) -> [(&'static str, Option<String>); 2] {
        let text = |time: Option<Time>| time.map(|time| time.0.to_string());
        [("since", text(self.since)), ("until", text(self.until))]
    }
}
