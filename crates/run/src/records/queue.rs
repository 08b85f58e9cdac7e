//! Locks. A lock is a queue whose first entries hold it, so it passes on first
//! come, first served.
//!
//! A stage joins the queues of all its provisioners in one transaction. Any two
//! stages therefore stand in the same order in every queue they share, and no
//! cycle of waiting can form.

use plangate_base::{Code, Failure, ProvisionerId, StageKey, Time};
use serde::{Deserialize, Serialize};

/// Keeps a queue well inside one DynamoDB item.
const LONGEST: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Provisioner(ProvisionerId),
    /// This and the next three are only in format 1's items, which queued for slots as for a lock.
    Runners,
    Checks,
    Builds,
    Pool(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub resource: Resource,
    /// How many may hold the resource at once.
    pub capacity: usize,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub stage: StageKey,
    pub since: Time,
}

impl Queue {
    pub fn new(resource: Resource) -> Self {
        Self {
            resource,
            capacity: 1,
            entries: Vec::new(),
        }
    }

    fn position(&self, stage: &StageKey) -> Option<usize> {
        self.entries.iter().position(|entry| entry.stage == *stage)
    }

    pub fn holds(&self, stage: &StageKey) -> bool {
        self.position(stage)
            .is_some_and(|position| position < self.capacity)
    }

    pub fn ahead_of(&self, stage: &StageKey) -> impl DoubleEndedIterator<Item = &StageKey> {
        self.entries[..self.position(stage).unwrap_or_default()]
            .iter()
            .map(|entry| &entry.stage)
    }

    pub fn admits(&self, stage: &StageKey) -> Result<(), Failure> {
        if self.entries.len() < LONGEST || self.position(stage).is_some() {
            return Ok(());
        }
        let message = format!("{LONGEST} runs are already waiting");
        Err(Failure::new(
            Code::QueueFull,
            message,
            "`plangate locks` shows what they wait for",
        ))
    }

    /// One that `is_urgent` comes right after the holder. It must stand in no other queue, or a cycle could form.
    pub fn join(&mut self, stage: &StageKey, is_urgent: bool, now: Time) {
        if self.position(stage).is_none() {
            let position = if is_urgent {
                self.capacity.min(self.entries.len())
            } else {
                self.entries.len()
            };
            self.entries.insert(
                position,
                Entry {
                    stage: stage.clone(),
                    since: now,
                },
            );
        }
    }

    /// Returns the stage that has come to hold the resource, if one has.
    pub fn leave(&mut self, stage: &StageKey) -> Option<StageKey> {
        let position = self.position(stage)?;
        self.entries.remove(position);
        self.entries
            .get(self.capacity - 1)
            .filter(|_| position < self.capacity)
            .map(|entry| entry.stage.clone())
    }
}
