//! Cuts a spec down to some of its stages, and into parts that each fit one run.

use std::collections::BTreeSet;

use plangate_base::{ProvisionerId, RunId, StageId};
use plangate_expression::Producer;

use crate::{
    run_spec::{RunSpec, Shape, StageSpec},
    step::Action,
};

/// Of one run. Its record and its execution's history grow with them.
pub const MOST_STAGES: usize = 100;

impl StageSpec {
    /// Those that it plans when all goes well.
    pub fn provisioners(&self) -> impl Iterator<Item = &ProvisionerId> {
        let steps = self.steps.iter().filter(|step| !step.on_failure);
        steps.filter_map(|step| step.action.provisioner())
    }

    fn only_provisions(&self) -> bool {
        let mut steps = self.steps.iter().filter(|step| !step.on_failure);
        self.provisioners().next().is_some()
            && steps.all(|step| match &step.action {
                Action::Approval(approval) => !approval.plans.is_empty() || step.is_intervention(),
                other => other.provisioner().is_some(),
            })
    }
}

impl RunSpec {
    /// The stages that a trigger runs for the `affected` provisioners. It is empty if none of those can run.
    ///
    /// A stage with one of the `stopped` is left out, and so is all that needs it.
    pub fn stages_for(
        &self,
        affected: &BTreeSet<ProvisionerId>,
        stopped: &BTreeSet<ProvisionerId>,
    ) -> BTreeSet<StageId> {
        let read_steps = self.stages_that_are_read();
        let mut affected = affected.clone();
        let mut blocked = BTreeSet::new();
        let mut chosen = BTreeSet::new();
        let mut has_work = false;
        for stage in self.stages() {
            let is_stopped =
                stage.skipped.is_none() && stage.provisioners().any(|id| stopped.contains(id));
            if is_stopped || stage.needs.iter().any(|needed| blocked.contains(needed)) {
                blocked.insert(&stage.id);
                continue;
            }
            if stage.skipped.is_some() {
                continue;
            }
            // Where the order is fixed, no later run can take up a changed output on its own.
            if self.shape != Shape::ByDependency {
                let plans = stage.steps.iter().filter_map(|step| step.planned());
                for (id, inputs) in plans {
                    if inputs
                        .upstream()
                        .iter()
                        .any(|other| affected.contains(*other))
                    {
                        affected.insert(id.clone());
                    }
                }
            }
            let is_affected = stage.provisioners().any(|id| affected.contains(id));
            has_work |= is_affected;
            // A script or a plain approval may be what guards the stages after it.
            if is_affected || !stage.only_provisions() || read_steps.contains(&stage.id) {
                chosen.insert(stage.id.clone());
            }
        }
        if has_work { chosen } else { BTreeSet::new() }
    }

    /// Those whose steps' outputs another stage reads.
    fn stages_that_are_read(&self) -> BTreeSet<&StageId> {
        let mut read = BTreeSet::new();
        for reader in self.stages() {
            let expressions = reader.steps.iter().flat_map(|step| step.expressions());
            for output in expressions.flat_map(|expression| expression.outputs()) {
                match &output.producer {
                    Producer::Step { stage, .. } if *stage != reader.id => _ = read.insert(stage),
                    _ => {}
                }
            }
        }
        read
    }

    /// Stages that the file spells out stay in sight, as skipped.
    pub fn keep_stages(&mut self, is_kept: impl Fn(&StageSpec) -> bool, reason: &str) {
        if self.shape == Shape::Written {
            for stage in self
                .waves
                .iter_mut()
                .flatten()
                .filter(|stage| !is_kept(stage))
            {
                stage.skipped.get_or_insert_with(|| reason.to_owned());
            }
            return;
        }
        self.waves.iter_mut().for_each(|wave| wave.retain(&is_kept));
        self.waves.retain(|wave| !wave.is_empty());
        let used: BTreeSet<ProvisionerId> = self
            .stages()
            .flat_map(StageSpec::provisioners)
            .cloned()
            .collect();
        self.provisioners.retain(|id, _| used.contains(id));
        self.facts.retain(|id, _| used.contains(id));
    }

    /// The runs that do its work, one after another. `new_id` names each after the first.
    pub fn into_parts(mut self, mut new_id: impl FnMut() -> RunId) -> Vec<RunSpec> {
        if self.stages().count() <= MOST_STAGES {
            return vec![self];
        }
        let waves = std::mem::take(&mut self.waves).into_iter().enumerate();
        let stages: Vec<(usize, StageSpec)> = waves
            .flat_map(|(wave, stages)| stages.into_iter().map(move |stage| (wave, stage)))
            .collect();
        let mut parts: Vec<RunSpec> = Vec::new();
        for batch in stages.chunks(MOST_STAGES) {
            let mut part = self.clone();
            for wave in batch.chunk_by(|one, other| one.0 == other.0) {
                part.waves
                    .push(wave.iter().map(|(_, stage)| stage.clone()).collect());
            }
            part.keep_stages(|_| true, "");
            if let Some(before) = parts.last_mut() {
                before.next = Some(new_id());
            }
            parts.push(part);
        }
        parts
    }
}
