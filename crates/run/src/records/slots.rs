//! The slots that keep runners from using up the account's concurrency, and the lines of jobs that wait for one.
//!
//! Each job has an item of its own, its place, which is written with its stage. So no item is written more often as
//! more runs go at once. A line is the places of one kind in order: those that hold a slot, then those that wait.
//! With `n` slots, the first `n` places may have one.

use std::hash::{DefaultHasher, Hash, Hasher};

use plangate_base::{StageKey, Time};
use serde::{Deserialize, Serialize};

use super::{drift::SCHEDULE, intent::Cause, run::Run};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotKind {
    Runners,
    /// For all that a schedule starts, which so never takes a person's slot.
    Checks,
    Builds,
    /// It has no slots. Its runners take the jobs in its line as they come free.
    Pool(String),
}

/// How many there are of each kind. It is a setting, which can change while jobs hold them.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub runners: usize,
    pub checks: usize,
    pub builds: usize,
}

/// First to last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Person,
    Push,
    /// It goes before other scheduled work, since it holds a lock that a person may be waiting for.
    ScheduledRemedy,
    ScheduledCheck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotEntry {
    pub kind: SlotKind,
    pub stage: StageKey,
    #[serde(rename = "standing")]
    pub status: SlotStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotStatus {
    /// The slot's number is the item's key, so two jobs cannot take the same.
    Holds(usize),
    Waits {
        priority: Priority,
        team: Option<String>,
        /// Each team has one job in a round.
        round: u64,
        since: Time,
    },
}

/// What has been read of a line: all of it, or as many places as there are slots.
#[derive(Clone, Debug)]
pub struct Line {
    pub kind: SlotKind,
    pub places: Vec<SlotEntry>,
}

impl Slots {
    pub fn of(&self, kind: &SlotKind) -> usize {
        match kind {
            SlotKind::Runners => self.runners,
            SlotKind::Checks => self.checks,
            SlotKind::Builds => self.builds,
            SlotKind::Pool(_) => 0,
        }
    }
}

impl Priority {
    pub fn of(run: &Run) -> Self {
        match run.intent.cause() {
            _ if run.starter == SCHEDULE && run.intent.only_looks() => Self::ScheduledCheck,
            _ if run.starter == SCHEDULE => Self::ScheduledRemedy,
            Some(Cause::Push { .. } | Cause::PullRequest { .. } | Cause::Outputs { .. }) => {
                Self::Push
            }
            Some(Cause::BeforeMerge { .. }) | None => Self::Person,
        }
    }

    pub(crate) fn is_scheduled(self) -> bool {
        matches!(self, Self::ScheduledRemedy | Self::ScheduledCheck)
    }
}

impl SlotEntry {
    /// Its key in its line, which sorts as the line stands.
    pub fn position(&self) -> String {
        let StageKey { run, stage } = &self.stage;
        match &self.status {
            SlotStatus::Holds(number) => format!("holds#{number:04}"),
            SlotStatus::Waits {
                priority,
                round,
                since,
                ..
            } => {
                let since = since.0.as_millisecond();
                format!(
                    "waits#{}#{round:012}#{since:015}#{run}#{stage}",
                    *priority as u8
                )
            }
        }
    }

    pub fn waits(&self) -> bool {
        matches!(self.status, SlotStatus::Waits { .. })
    }
}

impl Line {
    /// For a job that joins the whole line. It comes a round after its team's last job, and after the round in progress.
    pub(crate) fn place_for(&self, stage: &StageKey, run: &Run, now: Time) -> SlotEntry {
        let own = Priority::of(run);
        let peers = self.places.iter().filter_map(|place| match &place.status {
            SlotStatus::Waits {
                priority,
                team,
                round,
                ..
            } if *priority == own => Some((team, *round)),
            _ => None,
        });
        let in_progress = peers.clone().map(|(_, round)| round).min();
        let of_team = peers.filter(|(team, _)| **team == run.team);
        let last = of_team.map(|(_, round)| round).max();
        SlotEntry {
            kind: self.kind.clone(),
            stage: stage.clone(),
            status: SlotStatus::Waits {
                priority: own,
                team: run.team.clone(),
                round: last.or(in_progress).map_or(0, |round| round + 1),
                since: now,
            },
        }
    }

    /// The place with a slot that `waiting` may change for, if its turn has come.
    pub(crate) fn slot_for(
        &self,
        waiting: &SlotEntry,
        slots: &Slots,
        now: Time,
    ) -> Option<SlotEntry> {
        let (position, count) = (waiting.position(), slots.of(&self.kind));
        let ahead = self
            .places
            .partition_point(|other| other.position() < position);
        if ahead >= count {
            return None;
        }
        let mut is_free = vec![true; count];
        for place in &self.places[..ahead] {
            if let SlotStatus::Holds(number) = place.status
                && number < count
            {
                is_free[number] = false;
            }
        }
        let free: Vec<usize> = (0..count).filter(|number| is_free[*number]).collect();
        // Jobs that come together would all try for the first.
        let mut hasher = DefaultHasher::new();
        (position, now.0).hash(&mut hasher);
        Some(SlotEntry {
            status: SlotStatus::Holds(free[hasher.finish() as usize % free.len()]),
            ..waiting.clone()
        })
    }
}
