//! A ticket approves one run and its retries.

use plangate_base::{Code, Failure, RunId};
use serde::{Deserialize, Serialize};

/// Which run a ticket has approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TicketUse {
    /// The tracker's host, and the ticket's own key there.
    pub ticket: String,
    /// The run that all the others are retries of.
    pub first: RunId,
    pub last: RunId,
}

impl TicketUse {
    /// Whether it may go on to be `wanted`. A retry plans afresh, so once the last run `has_succeeded` it would be another change.
    pub fn check_next(
        &self,
        wanted: &Self,
        name: &str,
        has_succeeded: bool,
    ) -> Result<(), Failure> {
        let is_same_run = wanted.last == self.last;
        let is_retry = wanted.first == self.first && !has_succeeded;
        if is_same_run || is_retry {
            return Ok(());
        }
        Err(Failure::new(
            Code::Forbidden,
            format!("{name} has already approved run {}", self.last),
            "raise a new ticket, or `plangate retry` that run if it did not succeed; an admin can list a standing one under the connector's `reusable_tickets`",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(first: &str, last: &str) -> TicketUse {
        TicketUse {
            ticket: "example.com CHG-1".to_owned(),
            first: first.parse().unwrap(),
            last: last.parse().unwrap(),
        }
    }

    #[test]
    fn a_ticket_serves_a_run_and_its_retries_until_one_succeeds() {
        let serves = |wanted: TicketUse, has_succeeded| {
            used("a", "b")
                .check_next(&wanted, "CHG-1", has_succeeded)
                .is_ok()
        };
        assert!(serves(used("a", "b"), false));
        assert!(serves(used("a", "b"), true));
        assert!(serves(used("a", "c"), false));
        assert!(!serves(used("a", "c"), true));
        assert!(!serves(used("other", "other"), false));
    }
}
