//! Cuts a spec down to some of its stages.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId};
use plangate_expression::Producer;

use crate::{
    order,
    rollout::Role,
    rollout_stages::Forerunners,
    run_spec::{RunSpec, Shape, StageSpec},
    step::Action,
};

/// Of one execution, whose history grows with them. A file spells out no more than this.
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
    /// For each stage that cannot run: one of the `stopped` that is in it, or that has to go first.
    pub fn blockers(
        &self,
        stopped: &BTreeSet<ProvisionerId>,
    ) -> BTreeMap<&StageId, &ProvisionerId> {
        let mut blockers = BTreeMap::new();
        let mut forerunners = Forerunners::new(self);
        for stage in self.stages() {
            let needed = stage.needs.iter().find_map(|id| blockers.get(id).copied());
            let own =
                (stage.provisioners()).find(|id| stage.skipped.is_none() && stopped.contains(*id));
            if let Some(blocker) = needed.or(forerunners.of(stage)).or(own) {
                blockers.insert(&stage.id, blocker);
                forerunners.add(stage, blocker);
            }
        }
        blockers
    }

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
        let blockers = self.blockers(stopped);
        let successors: BTreeMap<&ProvisionerId, &ProvisionerId> = (self.provisioners.iter())
            .flat_map(|(id, settings)| settings.earlier_names().map(move |old| (old, id)))
            .collect();
        let mut chosen = BTreeSet::new();
        let mut has_work = false;
        for stage in self.stages() {
            if stage.skipped.is_some() || stage.serves_others() || blockers.contains_key(&stage.id)
            {
                continue;
            }
            // Where the order is fixed, no later run can take up a changed output on its own.
            if self.shape != Shape::ByDependency {
                let plans = stage.steps.iter().filter_map(|step| step.planned());
                for (id, inputs) in plans {
                    let is_affected = |other: &&ProvisionerId| {
                        affected.contains(successors.get(other).unwrap_or(other))
                    };
                    if inputs.upstream().iter().any(is_affected) {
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
        let kept: BTreeSet<StageId> = (self.stages())
            .filter(|stage| !stage.serves_others() && is_kept(stage))
            .map(|stage| stage.id.clone())
            .collect();
        let mut members = vec![0; self.rollout.len()];
        let applying = self.stages().filter(|stage| kept.contains(&stage.id));
        for phase in applying.filter_map(StageSpec::applies_in_phase) {
            members[phase] += 1;
        }
        let batches: Vec<usize> = (self.rollout.iter().zip(members))
            .map(|(phase, members)| phase.sizes(members).len())
            .collect();
        order::retain(&mut self.waves, |stage| match &stage.role {
            Some(Role::Then { phase, batch }) => *batch < batches[*phase],
            Some(Role::Undo { of }) => kept.contains(of),
            Some(Role::Apply { .. }) | None => kept.contains(&stage.id),
        });
        let used: BTreeSet<ProvisionerId> = self
            .stages()
            .flat_map(StageSpec::provisioners)
            .cloned()
            .collect();
        self.provisioners.retain(|id, _| used.contains(id));
        self.facts.retain(|id, _| used.contains(id));
    }

    /// For a run that changes nothing, or nothing but records: only the provisioners' dependencies keep an order.
    pub fn leave_rollout(&mut self) {
        if self.shape != Shape::Rollout {
            return;
        }
        let mut stages: Vec<StageSpec> = self.waves.drain(..).flatten().collect();
        stages.retain(|stage| !stage.serves_others());
        stages.iter_mut().for_each(|stage| stage.role = None);
        self.waves = vec![stages];
        self.rollout.clear();
        self.shape = Shape::ByDependency;
    }
}
