//! Work that is done once, for what an earlier release has stored.

use std::collections::BTreeMap;

use plangate_base::Time;
use serde::{Deserialize, Serialize};

use super::outbox::{Message, MessageKind};

struct Migration {
    /// It is stored, and so never changes.
    name: &'static str,
    /// What the dispatcher does first. That writes the rest.
    first: MessageKind,
}

const ALL: [Migration; 4] = [
    // Format 1 kept neither a provisioner's health nor the list of its runs.
    Migration {
        name: "has_indexed_runs",
        first: MessageKind::IndexRuns { before: None },
    },
    // Until format 3, a provisioner that was never applied was well, and stayed when its pipeline went.
    Migration {
        name: "has_indexed_provisioners",
        first: MessageKind::IndexProvisioners { after: None },
    },
    // Until format 3, nothing was kept of a branch, or of what is behind it.
    Migration {
        name: "follows_branches",
        first: MessageKind::FollowBranches(None),
    },
    // Until format 3, nothing was kept that `find` could search, and a provisioner's record had no environment.
    Migration {
        name: "has_contents",
        first: MessageKind::Backfill { after: None },
    },
];

/// Whether each migration has been begun, by its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Migrations(BTreeMap<String, bool>);

impl Migrations {
    /// Returns a message for each that had not been begun. They must be written together with this record.
    pub fn begin_the_rest(&mut self, now: Time) -> Vec<Message> {
        let mut messages = Vec::new();
        for Migration { name, first } in ALL {
            if self.0.insert(name.to_owned(), true) != Some(true) {
                messages.push(Message::new(name, now, first));
            }
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_migration_is_begun_once() {
        let now = Time(jiff::Timestamp::UNIX_EPOCH);
        let mut migrations = Migrations::default();
        assert_eq!(migrations.begin_the_rest(now).len(), ALL.len());
        assert_eq!(migrations.begin_the_rest(now), []);
    }
}
