//! The one way in which a stage goes back: from an apply that has not begun, to its plan or that plan's approval.

use plangate_base::{Failure, StepId};
use plangate_expression::{Expression, Producer};
use plangate_plan::{
    checks::{Finding, Level},
    gate::Gate,
};
use plangate_spec::{Action, StageSpec, StepSpec};

use super::{Situation, Stage};
use crate::{
    machine::event::Setback,
    records::{decision::Channel, directive::MachineState, status::StepStatus},
    steps::{Step, StepState, plan::Judgement},
};

impl Stage {
    pub(crate) fn go_back(
        &mut self,
        setback: &Setback,
        Situation { spec, now, .. }: Situation<'_>,
    ) {
        let apply = self.current().filter(|step| step.needs_job());
        let Some((apply, plan)) = apply.and_then(|step| {
            let (_, plan) = spec.step(&step.id)?.action.applies()?;
            Some((step.id.clone(), plan))
        }) else {
            return;
        };
        match setback {
            Setback::Held(hold) => {
                return self
                    .current_mut()
                    .into_iter()
                    .for_each(|step| step.await_release(hold, now));
            }
            Setback::NewGates(gates) => {
                self.reset(&apply);
                self.ask_again(plan, gates, spec);
            }
            Setback::Doubt(reason) => {
                self.reset(&apply);
                let decided_by = self.deciders(plan, spec);
                if let Some((step, written)) = self.step_mut(plan).zip(spec.step(plan)) {
                    step.begin_recheck(written, reason, decided_by, now);
                }
            }
        }
        // A late copy of the apply's task must not be taken for a task of the step that is now in progress.
        if let Some(cursor) = &mut self.cursor {
            cursor.directive.state = MachineState::Settle;
        }
    }

    /// Ends a plan step with the policies' verdict. If its plan has replaced another, all that judged that one begins again.
    pub(crate) fn judge_plan(
        &mut self,
        verdict: &Result<Judgement, Failure>,
        Situation { spec, now, .. }: Situation<'_>,
    ) {
        let Some(step) = self.current_mut() else {
            return;
        };
        step.judge_plan(verdict, now);
        if step.recheck().is_none() || step.status() != StepStatus::Succeeded {
            return;
        }
        let plan = step.id.clone();
        let before_apply =
            (spec.steps.iter()).take_while(|step| Some(&step.id) != spec.apply_of(&plan));
        for judge in before_apply.filter(|step| judges(step, spec, &plan)) {
            self.reset(&judge.id);
        }
    }

    /// The gates go to the plan as a policy's demand would, so the approval that takes such demands asks for them.
    fn ask_again(&mut self, plan: &StepId, gates: &[Gate], spec: &StageSpec) {
        let demand = |gate: &Gate| Finding {
            level: Level::Approval,
            source: "gates".to_owned(),
            message: "this change has got a gate since it was planned".to_owned(),
            gate: Some(gate.clone()),
        };
        if let Some(step) = self.step_mut(plan) {
            step.add_findings(gates.iter().map(demand));
        }
        let mut approvals = spec.approvals_of(plan);
        match approvals.find(|(_, approval)| approval.takes_demands) {
            Some((approval, _)) => self.reset(&approval.id),
            None => self.stop(&Failure::internal(
                "the plan has no approval that could ask for a new gate",
            )),
        }
    }

    fn deciders(&self, plan: &StepId, spec: &StageSpec) -> Vec<String> {
        let steps = spec
            .approvals_of(plan)
            .filter_map(|(written, _)| self.step(&written.id));
        let decisions = steps
            .filter_map(Step::approval)
            .flat_map(|approval| &approval.decisions);
        let of_people = decisions.filter(|decision| decision.channel != Channel::Automatic);
        of_people.map(|decision| decision.person.clone()).collect()
    }

    fn reset(&mut self, id: &StepId) {
        if let Some(step) = self.step_mut(id) {
            step.state = StepState::Pending;
        }
    }
}

/// Whether `step` lets the plan through, or is a script or a policy step that reads it.
fn judges(step: &StepSpec, stage: &StageSpec, plan: &StepId) -> bool {
    let of_plan = Producer::Step {
        stage: stage.id.clone(),
        step: plan.clone(),
    };
    match &step.action {
        Action::Approval(approval) => approval.plans.contains(plan),
        Action::Script(_) | Action::Policy { .. } => {
            let mut outputs = step.expressions().into_iter().flat_map(Expression::outputs);
            outputs.any(|output| output.producer == of_plan)
        }
        _ => false,
    }
}
