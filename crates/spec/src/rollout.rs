//! A rollout: phases in order, each applied in batches, with steps that each batch must pass.

use std::str::FromStr;

use plangate_base::StageId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A phase's stages are one wave. Which batch each is in is decided as the run goes, since only a plan with changes takes a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutPhase {
    /// The patterns that its environments fit.
    pub environments: Vec<String>,
    /// The last repeats. With none, all go at once.
    pub batches: Vec<BatchSize>,
    pub undo: Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchSize {
    Count(usize),
    /// Of the phase's provisioners that are in the run, rounded up.
    Percent(usize),
}

/// What a failure undoes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    #[default]
    Batch,
    Phase,
    Run,
    Nothing,
}

/// What a stage is for in its rollout. Phases and batches count from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It plans and applies one provisioner.
    Apply { phase: usize },
    /// It has the steps that one batch must pass.
    Then { phase: usize, batch: usize },
    /// It takes back what stage `of` has applied. It is run only if a failure calls for that.
    Undo { of: StageId },
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        };
        match size {
            Ok(size @ (Self::Count(1..) | Self::Percent(1..=100))) => Ok(size),
            _ => Err("a batch's size is a whole number from 1 on, or from 1% to 100%"),
        }
    }
}

impl RolloutPhase {
    /// The size of each batch, if all of this many provisioners have changes.
    pub fn sizes(&self, provisioners: usize) -> Vec<usize> {
        let mut sizes = Vec::new();
        let mut left = provisioners;
        while left > 0 {
            let size = match self.batches.get(sizes.len()).or(self.batches.last()) {
                Some(BatchSize::Count(count)) => *count,
                Some(BatchSize::Percent(percent)) => (provisioners * percent).div_ceil(100),
                None => provisioners,
            };
            sizes.push(size.min(left));
            left -= size.min(left);
        }
        sizes
    }

    /// With a percentage, a run of fewer provisioners can have more batches.
    pub fn most_batches(&self, provisioners: usize) -> usize {
        let counts = (1..=provisioners).map(|count| self.sizes(count).len());
        counts.max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(batches: &[&str]) -> RolloutPhase {
        RolloutPhase {
            environments: Vec::new(),
            batches: batches.iter().map(|size| size.parse().unwrap()).collect(),
            undo: Undo::Batch,
        }
    }

    #[test]
    fn the_last_size_repeats_and_a_percentage_is_rounded_up() {
        assert_eq!(phase(&["1", "25%"]).sizes(10), [1, 3, 3, 3]);
        assert_eq!(phase(&["1", "25%"]).sizes(2), [1, 1]);
        assert_eq!(phase(&["5"]).sizes(3), [3]);
        assert_eq!(phase(&[]).sizes(7), [7]);
    }

    #[test]
    fn a_phase_has_room_for_the_batches_of_any_part_of_it() {
        assert_eq!(phase(&["25%"]).sizes(5).len(), 3);
        assert_eq!(phase(&["25%"]).most_batches(5), 4);
    }

    #[test]
    fn a_batch_of_nothing_is_refused() {
        for size in ["0", "0%", "101%", "1.5", "-1", "half", ""] {
            assert!(size.parse::<BatchSize>().is_err(), "{size}");
        }
    }
}
