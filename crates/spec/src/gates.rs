//! The gates that a resolved spec has, and those that are added to it from outside its own steps.

use plangate_base::{ProvisionerId, StepId};
use plangate_plan::gate::{self, Gate};

use crate::{
    failure_policy::FailurePolicy,
    run_spec::{RunSpec, StageSpec},
    step::{Action, ApprovalSpec, Kind, StepSpec},
};

impl ApprovalSpec {
    /// What another change needs in order to need no less than this step.
    pub fn equivalent_gates(&self) -> Vec<Gate> {
        if self.is_automatic() {
            vec![Gate::another_admin()]
        } else {
            self.gates.clone()
        }
    }
}

impl StepSpec {
    /// Its approval, if it is one that an ordinary run may have to pass.
    fn ordinary_approval(&self) -> Option<&ApprovalSpec> {
        match &self.action {
            Action::Approval(approval)
                if !self.on_failure
                    && !self.undoes
                    && !self.never_runs()
                    && !self.is_intervention() =>
            {
                Some(approval)
            }
            _ => None,
        }
    }
}

impl RunSpec {
    /// Sees that every apply of `provisioner` passes `gates`, in an approval step that is there or in a new one.
    /// With no gate, the step is there only for what a policy may demand.
    pub fn require(&mut self, provisioner: &ProvisionerId, gates: &[Gate]) {
        for stage in self.waves.iter_mut().flatten() {
            let plan_of = |step: &StepSpec| match &step.action {
                Action::Apply {
                    provisioner: applied,
                    plan,
                } if applied == provisioner => Some((step.id.clone(), plan.clone())),
                _ => None,
            };
            for (apply, plan) in stage.steps.iter().filter_map(plan_of).collect::<Vec<_>>() {
                stage.require(provisioner, &apply, &plan, gates);
            }
        }
    }

    /// Has every approval ask, also one that would pass a safe plan unattended.
    pub fn always_ask(&mut self) {
        let steps = self
            .waves
            .iter_mut()
            .flatten()
            .flat_map(|stage| &mut stage.steps);
        for step in steps {
            if let Action::Approval(approval) = &mut step.action {
                approval.only_if_unsafe = false;
            }
        }
    }

    /// All that stands before the apply of one plan: the approvals of that plan, and those of no plan that come earlier.
    pub fn gates_before(&self, stage: &StageSpec, plan: &StepId) -> Vec<Gate> {
        let earlier_waves = self
            .waves
            .iter()
            .take_while(|wave| wave.iter().all(|other| other.id != stage.id));
        let earlier_steps = earlier_waves
            .flatten()
            .filter(|stage| stage.skipped.is_none())
            .flat_map(|stage| &stage.steps);
        let plain = earlier_steps
            .filter_map(StepSpec::ordinary_approval)
            .filter(|approval| approval.plans.is_empty());
        gate::combined(
            plain
                .flat_map(ApprovalSpec::equivalent_gates)
                .chain(stage.gates_before(plan)),
        )
    }

    /// What an ordinary change to `provisioner` must pass, in any stage that applies it.
    pub fn ordinary_gates(&self, provisioner: &ProvisionerId) -> Vec<Gate> {
        let mut applies = Vec::new();
        for stage in self.stages() {
            let steps = stage
                .steps
                .iter()
                .filter(|step| !step.on_failure && !step.undoes);
            let plans = steps
                .filter_map(|step| step.action.applies())
                .filter(|(id, _)| *id == provisioner);
            applies.extend(plans.map(|(_, plan)| (stage, plan)));
        }
        // With other variables a stage that is skipped may well be for another identifier.
        if applies.iter().any(|(stage, _)| stage.skipped.is_none()) {
            applies.retain(|(stage, _)| stage.skipped.is_none());
        }
        gate::combined(
            applies
                .into_iter()
                .flat_map(|(stage, plan)| self.gates_before(stage, plan)),
        )
    }

    /// The gates that people are sure to be asked to pass, before any stage applies `provisioner`.
    pub fn gates_of_people(&self, provisioner: &ProvisionerId) -> Vec<Gate> {
        let mut certain = RunSpec::new(self.pipeline.clone(), None, Vec::new());
        for wave in &self.waves {
            let is_relevant = |stage: &&StageSpec| {
                self.shape == crate::Shape::Written
                    || stage.provisioners().any(|id| id == provisioner)
            };
            certain
                .waves
                .push(wave.iter().filter(is_relevant).cloned().collect());
        }
        for stage in certain.waves.iter_mut().flatten() {
            stage.steps.retain(|step| match &step.action {
                Action::Approval(approval) => {
                    !approval.is_automatic()
                        && !step.when.as_ref().is_some_and(|when| when.reads_outputs())
                }
                _ => true,
            });
        }
        certain.ordinary_gates(provisioner)
    }

    /// The roles with which it would apply `provisioner`.
    pub fn apply_roles(&self, provisioner: &ProvisionerId) -> Vec<&str> {
        let plans = self
            .stages()
            .flat_map(|stage| &stage.steps)
            .filter_map(StepSpec::planned);
        plans
            .filter(|(id, _)| *id == provisioner)
            .filter_map(|(_, inputs)| inputs.apply.role.as_deref())
            .collect()
    }
}

impl StageSpec {
    /// The same as [`RunSpec::gates_before`], within the stage.
    pub fn gates_before(&self, plan: &StepId) -> Vec<Gate> {
        let is_its_apply = |step: &StepSpec| {
            step.action
                .applies()
                .is_some_and(|(_, applied)| applied == plan)
        };
        let approvals = self
            .steps
            .iter()
            .take_while(|step| !is_its_apply(step))
            .filter_map(StepSpec::ordinary_approval);
        let existing =
            approvals.filter(|approval| approval.plans.is_empty() || approval.plans.contains(plan));
        gate::combined(existing.flat_map(ApprovalSpec::equivalent_gates))
    }

    fn require(
        &mut self,
        provisioner: &ProvisionerId,
        apply: &StepId,
        plan: &StepId,
        gates: &[Gate],
    ) {
        // An approval with a `when` may be skipped, and an automatic one needs nobody, so neither can stand for the gate.
        let mut existing = self
            .steps
            .iter_mut()
            .filter(|step| step.when.is_none())
            .filter_map(|step| match &mut step.action {
                Action::Approval(approval)
                    if approval.plans.contains(plan) && !approval.is_automatic() =>
                {
                    Some(approval)
                }
                _ => None,
            });
        if let Some(approval) = existing.next_back() {
            approval.gates = gate::combined(approval.gates.iter().chain(gates).cloned());
            approval.takes_demands = true;
            return;
        }
        let Some(index) = self.steps.iter().position(|step| step.id == *apply) else {
            return;
        };
        let approval = ApprovalSpec::new(
            format!("Apply the changes to {provisioner}?"),
            vec![plan.clone()],
            gates.to_vec(),
        );
        self.ask_before(
            index,
            ApprovalSpec {
                only_if_unsafe: gates.is_empty(),
                takes_demands: true,
                ..approval
            },
        );
    }

    /// Puts an approval before each script whose role has gates.
    pub fn gate_scripts(&mut self, gates_of_role: &dyn Fn(&str) -> Vec<Gate>) {
        for index in (0..self.steps.len()).rev() {
            let step = &self.steps[index];
            let Action::Script(script) = &step.action else {
                continue;
            };
            let Some(role) = &script.role else { continue };
            let gates = gates_of_role(role);
            if !gates.is_empty() {
                let message = format!("Run the script `{}` as {role}?\n{}", step.id, script.text);
                let script = Some(step.id.clone());
                let approval = ApprovalSpec {
                    script,
                    ..ApprovalSpec::new(message, Vec::new(), gates)
                };
                // Under the script's own condition, so that both run or neither does.
                let when = step.when.clone();
                self.ask_before(index, approval).when = when;
            }
        }
    }

    fn ask_before(&mut self, index: usize, approval: ApprovalSpec) -> &mut StepSpec {
        let id = StepId::numbered("approval", |id| self.step(id).is_some());
        let on_failure = self.steps[index].on_failure;
        let failure_policy = FailurePolicy {
            after_failure_of: self.steps[index].failure_policy.after_failure_of.clone(),
            ..FailurePolicy::default()
        };
        self.steps.insert(
            index,
            StepSpec {
                on_failure,
                failure_policy,
                ..StepSpec::new(id, Kind::Approval, Action::Approval(approval))
            },
        );
        &mut self.steps[index]
    }
}
