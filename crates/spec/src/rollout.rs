//! A rollout: phases in order, each applied in batches, with steps that each batch must pass.

use std::{collections::BTreeMap, str::FromStr};

use plangate_base::{ProvisionerId, StageId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    inputs::Source,
    run_spec::{RunSpec, StageSpec},
};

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

impl StageSpec {
    /// The phase in which it applies its provisioner.
    pub fn applies_in_phase(&self) -> Option<usize> {
        match self.role {
            Some(Role::Apply { phase }) => Some(phase),
            _ => None,
        }
    }

    /// The phase and the batch that it follows.
    pub fn follows_batch(&self) -> Option<(usize, usize)> {
        match self.role {
            Some(Role::Then { phase, batch }) => Some((phase, batch)),
            _ => None,
        }
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.role, Some(Role::Undo { .. }))
    }

    /// Whether it is there only for the sake of the stages that apply.
    pub fn serves_others(&self) -> bool {
        self.is_undo() || self.follows_batch().is_some()
    }

    /// The source and the folder of its first plan.
    fn root_module(&self) -> Option<(&Source, &str)> {
        let (_, inputs) = self.steps.iter().find_map(|step| step.planned())?;
        Some((&inputs.source, &inputs.folder))
    }
}

/// Some stages of a rollout, for finding whether any of them has to go before another.
///
/// In each earlier phase, the stages of its own root module have to. If that phase has none, all of its stages have to.
pub(crate) struct Forerunners<'a, T> {
    /// By phase.
    roots: Vec<RootModules<'a, T>>,
    /// By phase: the first that has been added.
    any: Vec<Option<T>>,
}

/// By folder: each source, with the first of its stages that has been added.
type RootModules<'a, T> = BTreeMap<&'a str, Vec<(&'a Source, Option<T>)>>;

impl<'a, T: Copy> Forerunners<'a, T> {
    pub fn new(spec: &'a RunSpec) -> Self {
        let mut roots = vec![BTreeMap::<_, Vec<_>>::new(); spec.rollout.len()];
        for stage in spec.stages() {
            if let Some((phase, (source, folder))) =
                stage.applies_in_phase().zip(stage.root_module())
            {
                let sources = roots[phase].entry(folder).or_default();
                if sources.iter().all(|(known, _)| *known != source) {
                    sources.push((source, None));
                }
            }
        }
        Self {
            any: vec![None; roots.len()],
            roots,
        }
    }

    pub fn add(&mut self, stage: &StageSpec, value: T) {
        let Some((phase, (source, folder))) = stage.applies_in_phase().zip(stage.root_module())
        else {
            return;
        };
        self.any[phase].get_or_insert(value);
        let sources = self.roots[phase].get_mut(folder).into_iter().flatten();
        for (_, first) in sources.filter(|(known, _)| *known == source) {
            first.get_or_insert(value);
        }
    }

    /// The value of one that has been added, and that has to go before `stage`.
    pub fn of(&self, stage: &StageSpec) -> Option<T> {
        let (source, folder) = stage.root_module()?;
        (0..stage.applies_in_phase()?).find_map(|phase| {
            let mut sources = self.roots[phase].get(folder).into_iter().flatten();
            match sources.find(|(known, _)| *known == source) {
                Some((_, first)) => *first,
                None => self.any[phase],
            }
        })
    }
}

impl RunSpec {
    /// Whether `stage` applies in a phase that has steps to pass.
    pub fn has_steps_after(&self, stage: &StageSpec) -> bool {
        let mut phases = self.stages().filter_map(StageSpec::follows_batch);
        phases.any(|(phase, _)| Some(phase) == stage.applies_in_phase())
    }

    /// The value of `<+discover.NAME>`.
    pub fn fact<'a>(&'a self, id: &'a ProvisionerId, name: &str) -> Option<&'a str> {
        match name {
            "id" => Some(id.as_str()),
            _ => self.facts.get(id)?.get(name).map(String::as_str),
        }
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
