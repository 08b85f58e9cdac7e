//! `retry_after` and `on_error`: the further tries of a step, and the question that follows the last.

use std::collections::BTreeSet;

use plangate_base::{Span, StepId};
use plangate_expression::{Expression, Producer};
use plangate_plan::gate::Gate;
use plangate_spec::{
    Action, ApprovalSpec, Kind, StageSpec, StepSpec,
    failure_policy::{FailurePolicy, MOST_RETRIES},
};

use super::scope::Scope;
use crate::{
    syntax::{OnError, Step},
    yaml::Place,
};

/// A stage whose last steps come from one step of the file.
pub struct Failing<'a, 's> {
    pub stage: &'a mut StageSpec,
    pub taken: &'a mut BTreeSet<StepId>,
    pub scope: &'a Scope<'s>,
    pub place: &'a Place,
}

impl Failing<'_, '_> {
    /// `first` is the index of the first step that `written` has become.
    pub fn add(mut self, written: &Step, first: usize) -> Option<()> {
        let last = self.stage.steps.get(first..)?.last()?.clone();
        let (pauses, on_error) = (
            self.read_pauses(written),
            written.on_error.unwrap_or_default(),
        );
        if written.ask_timeout.is_some() && on_error != OnError::Ask {
            self.scope.fault(
                &self.place.at("ask_timeout"),
                "`ask_timeout` goes with `on_error: ask`",
                "remove it",
            );
        }
        if pauses.is_empty() && on_error == OnError::Fail {
            return None;
        }
        if last.on_failure {
            self.scope.fault(
                self.place,
                "an `on_failure` step takes neither `retry_after` nor `on_error`",
                "remove them",
            );
        } else if on_error == OnError::Ask && last.kind == Kind::Plan {
            let message =
                "`ask` has no use on a plan: with no plan, there is nothing to go on with";
            self.scope
                .fault(&self.place.at("on_error"), message, "use `retry_after`");
        }
        for step in &mut self.stage.steps[first..] {
            if matches!(step.action, Action::Plan(_) | Action::Script(_)) {
                step.failure_policy.retry_after = pauses.clone();
                step.failure_policy.goes_on = on_error == OnError::Continue;
            }
        }
        let mut last_try = vec![last.id.clone()];
        if last.action.applies().is_some() {
            for (index, pause) in pauses.iter().enumerate() {
                self.go_on_after(&last_try);
                last_try = self.add_try(&last, index + 2, *pause, &last_try)?;
            }
        }
        if on_error != OnError::Fail {
            self.go_on_after(&last_try);
        }
        if on_error == OnError::Ask {
            self.add_question(written, &last.id, last_try);
        }
        Some(())
    }

    fn read_pauses(&self, written: &Step) -> Vec<Span> {
        let (place, texts) = (
            self.place.at("retry_after"),
            written.retry_after.as_deref().unwrap_or_default(),
        );
        if texts.len() > MOST_RETRIES {
            self.scope.fault(
                &place,
                format!("a step is retried at most {MOST_RETRIES} times"),
                "make the pauses longer",
            );
        }
        let texts = texts.iter().take(MOST_RETRIES).enumerate();
        texts
            .filter_map(|(index, text)| self.scope.parsed(&place.at(index), text))
            .collect()
    }

    fn go_on_after(&mut self, ids: &[StepId]) {
        for step in self
            .stage
            .steps
            .iter_mut()
            .filter(|step| ids.contains(&step.id))
        {
            step.failure_policy.goes_on = true;
        }
    }

    fn name(&mut self, base: &StepId, suffix: &str) -> StepId {
        let base = StepId::derived(base.as_str(), suffix);
        let id = StepId::numbered(base.as_str(), |id| self.taken.contains(id));
        self.taken.insert(id.clone());
        id
    }

    /// A new plan, the approvals of the first one, and an apply. Returns the ids of the plan and of the apply.
    fn add_try(
        &mut self,
        apply: &StepSpec,
        number: usize,
        pause: Span,
        before: &[StepId],
    ) -> Option<Vec<StepId>> {
        let (provisioner, first_plan) = apply.action.applies()?;
        self.require_no_other_check(first_plan, &apply.id)?;
        let follow_up = FailurePolicy {
            after_failure_of: before.to_vec(),
            ..FailurePolicy::default()
        };
        let plan = StepSpec {
            id: self.name(&apply.id, &format!("-try{number}-plan")),
            when: None,
            failure_policy: FailurePolicy {
                pause: Some(pause),
                ..follow_up.clone()
            },
            ..self.stage.step(first_plan)?.clone()
        };
        let approvals: Vec<(StepSpec, ApprovalSpec)> = self
            .stage
            .approvals_of(first_plan)
            .map(|(step, asked)| (step.clone(), asked.clone()))
            .collect();
        let plan_id = plan.id.clone();
        self.stage.steps.push(plan);
        for (step, asked) in approvals {
            let again = StepSpec {
                id: self.name(&apply.id, &format!("-try{number}-approval")),
                // What the first plan's outputs say is no reason to let this one pass.
                when: step.when.clone().filter(|when| !when.reads_outputs()),
                action: Action::Approval(ApprovalSpec {
                    plans: vec![plan_id.clone()],
                    inputs: Default::default(),
                    ..asked
                }),
                failure_policy: follow_up.clone(),
                ..step
            };
            self.stage.steps.push(again);
        }
        let id = self.name(&apply.id, &format!("-try{number}"));
        self.stage.steps.push(StepSpec {
            id: id.clone(),
            when: None,
            action: Action::Apply {
                provisioner: provisioner.clone(),
                plan: plan_id.clone(),
            },
            failure_policy: FailurePolicy {
                repeats: Some(apply.id.clone()),
                ..follow_up
            },
            ..apply.clone()
        });
        Some(vec![plan_id, id])
    }

    /// A script or a policy step that reads the first plan may be there to stop a bad one, and would not see the next.
    fn require_no_other_check(&self, plan: &StepId, apply: &StepId) -> Option<()> {
        let producer = Producer::Step {
            stage: self.stage.id.clone(),
            step: plan.clone(),
        };
        let reads_plan = |step: &&StepSpec| {
            let given: Vec<&Expression> = match &step.action {
                Action::Script(script) => script.env.values().collect(),
                Action::Policy { input, .. } => input.expressions().collect(),
                _ => Vec::new(),
            };
            given
                .into_iter()
                .flat_map(Expression::outputs)
                .any(|output| output.producer == producer)
        };
        let mut before = self.stage.steps.iter().take_while(|step| step.id != *apply);
        let Some(check) = before.find(reads_plan) else {
            return Some(());
        };
        self.scope.fault(
            &self.place.at("retry_after"),
            format!(
                "a retry would apply a new plan, which step `{}` has not seen",
                check.id
            ),
            "check plans with the project's policies or an `after_plan` hook, which see every plan",
        );
        None
    }

    fn add_question(&mut self, written: &Step, failed: &StepId, last_try: Vec<StepId>) {
        let message = format!("Step `{failed}` has failed. Go on all the same?");
        let approval = Action::Approval(ApprovalSpec::new(
            message,
            Vec::new(),
            vec![Gate::default()],
        ));
        let question = StepSpec::new(self.name(failed, "-failed"), Kind::Approval, approval);
        let timeout = written
            .ask_timeout
            .as_ref()
            .and_then(|text| self.scope.parsed(&self.place.at("ask_timeout"), text));
        self.stage.steps.push(StepSpec {
            timeout: timeout.unwrap_or(question.timeout),
            failure_policy: FailurePolicy {
                after_failure_of: last_try,
                ..FailurePolicy::default()
            },
            ..question
        });
    }
}
