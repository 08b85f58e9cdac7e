//! What a stage is to its rollout, and which stages have to go before it.

use std::collections::BTreeMap;

use plangate_base::ProvisionerId;

use crate::{
    inputs::Source,
    rollout::Role,
    run_spec::{RunSpec, StageSpec},
};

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
