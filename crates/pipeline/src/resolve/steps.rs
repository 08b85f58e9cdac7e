//! A stage's steps: what each refers to, and the plans and approvals that they imply.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, Span, StepId};
use plangate_expression::Condition;
use plangate_plan::gate::Gate;
use plangate_spec::{Action, ApprovalSpec, Kind, Origin, PlanSpec, StageSpec, StepSpec};

use super::{
    Draft, actions, approvals, declared::Declared, failure_policy::Failing, scope::Scope, watch,
};
use crate::{
    syntax::{Destroy, Step},
    yaml::Place,
};

/// A stage joins all its queues in one transaction.
const MOST_STEPS: usize = 100;
const MOST_PROVISIONERS: usize = 20;

/// The gates that each provisioner's last change passed. An unsafe rollback of it waits for the same.
pub type Passed = BTreeMap<ProvisionerId, Vec<Gate>>;

pub fn stage(
    draft: &Draft,
    declared: &Declared<'_>,
    passed: &mut Passed,
    scope: &Scope<'_>,
) -> StageSpec {
    let spec = StageSpec {
        skipped: actions::stage_skipped(draft, scope),
        role: draft.role.clone(),
        ..StageSpec::new(draft.id.clone(), Vec::new())
    };
    let named = draft
        .steps
        .iter()
        .chain(&draft.on_failure)
        .filter_map(|step| step.from.clone())
        .collect();
    let mut builder = Builder {
        declared,
        scope,
        passed,
        spec,
        taken: BTreeSet::new(),
        unapplied: Vec::new(),
        named,
    };
    let lists = [
        (draft.place_of_steps(), &draft.steps, false),
        (draft.place.at("on_failure"), &draft.on_failure, true),
    ];
    for (place, steps, _) in &lists {
        for (index, step) in steps.iter().enumerate() {
            if let Some(id) = step
                .id
                .as_ref()
                .filter(|id| !builder.taken.insert((*id).clone()))
            {
                scope.fault(
                    &place.at(index).at("id"),
                    format!("two steps have the id `{id}`"),
                    "give each step its own id",
                );
            }
        }
    }
    for (place, steps, on_failure) in &lists {
        builder.unapplied.clear();
        for (index, step) in steps.iter().enumerate().take(MOST_STEPS + 1) {
            let place = place.at(index);
            let timeout = step
                .timeout
                .as_ref()
                .and_then(|text| scope.parsed(&place.at("timeout"), text));
            let when = step.when.as_ref().and_then(|text| {
                scope.read(&place.at("when"), |names| Condition::parse(text, names))
            });
            let first = builder.spec.steps.len();
            let written = Written {
                step,
                place,
                timeout,
                when,
                on_failure: *on_failure,
            };
            if builder.add(&written).is_some() {
                let failing = Failing {
                    stage: &mut builder.spec,
                    taken: &mut builder.taken,
                    scope,
                    place: &written.place,
                };
                failing.add(step, first);
            }
        }
    }
    let steps = &builder.spec.steps;
    let provisioners: BTreeSet<_> = steps
        .iter()
        .filter_map(|step| step.action.provisioner())
        .collect();
    if draft.steps.is_empty() && !builder.spec.is_undo() {
        scope.fault(
            &lists[0].0,
            "the stage has no steps",
            "add a step, such as `- apply: ID`",
        );
    } else if steps.len() > MOST_STEPS || provisioners.len() > MOST_PROVISIONERS {
        let message = format!(
            "a stage holds at most {MOST_STEPS} steps and {MOST_PROVISIONERS} provisioners"
        );
        scope.fault(&lists[0].0, message, "split the stage");
    }
    builder.spec
}

/// One step of the file. It may become several.
struct Written<'a> {
    step: &'a Step,
    place: Place,
    timeout: Option<Span>,
    when: Option<Condition>,
    on_failure: bool,
}

struct Unapplied {
    provisioner: ProvisionerId,
    id: StepId,
    destroy: bool,
    undoes: bool,
}

struct Builder<'a> {
    declared: &'a Declared<'a>,
    scope: &'a Scope<'a>,
    passed: &'a mut Passed,
    spec: StageSpec,
    taken: BTreeSet<StepId>,
    /// Each provisioner's latest plan, and those that are `named`, until a step applies them.
    unapplied: Vec<Unapplied>,
    /// The plans that some step's `from` names.
    named: BTreeSet<StepId>,
}

impl Builder<'_> {
    fn add(&mut self, written: &Written<'_>) -> Option<()> {
        let Written { step, place, .. } = written;
        let (kind, text) = actions::kind_of(step, place, self.scope)?;
        let (at, id) = (place.at(kind), step.id.clone());
        let action = match kind {
            Kind::Plan => {
                return self.plan(
                    written,
                    &at,
                    text,
                    id,
                    step.destroy == Some(Destroy::Flag(true)),
                );
            }
            Kind::Rollback => return self.rollback(written, &at, text),
            Kind::Apply | Kind::Destroy => {
                let (provisioner, _) = self.declared.find(&at, text, self.scope)?;
                let usable = |plan: &Unapplied| kind == Kind::Apply || plan.destroy;
                let latest = self.unapplied.iter().rfind(|plan| {
                    plan.provisioner == provisioner
                        && step.from.as_ref().is_none_or(|from| *from == plan.id)
                });
                if let Some(from) = step.from.as_ref().filter(|_| !latest.is_some_and(usable)) {
                    let message = format!(
                        "`{from}` is not an earlier, unapplied plan of `{provisioner}` that this step can apply"
                    );
                    self.scope.fault(
                        &place.at("from"),
                        message,
                        "name a plan step of the same stage",
                    );
                    return None;
                } else if step.last_revision == Some(true)
                    && step.from.is_none()
                    && step.with.is_none()
                {
                    let plan = PlanSpec {
                        provisioner: provisioner.clone(),
                        origin: Origin::Latest,
                        destroy: true,
                    };
                    let id = id
                        .as_ref()
                        .map(|id| self.name(StepId::derived(id.as_str(), "-plan").as_str()));
                    self.push_plan(written, id, Kind::Plan, plan);
                } else if step.last_revision == Some(true) {
                    self.scope.fault(
                        place,
                        "`last_revision` goes with neither `from` nor `with`",
                        "keep one",
                    );
                } else if !latest.is_some_and(usable) {
                    self.plan(written, &at, text, None, kind == Kind::Destroy)?;
                } else if step.with.is_some() {
                    self.scope.fault(
                        &place.at("with"),
                        "`with` has no effect: this step applies a plan that is already made",
                        "move it to the plan step",
                    );
                }
                let id = id.unwrap_or_else(|| self.name(&kind.to_string()));
                return self.apply(written, provisioner, id, kind, written.when.clone());
            }
            Kind::Approval => {
                let plans = self.unapplied.iter().map(|plan| plan.id.clone()).collect();
                Action::Approval(ApprovalSpec {
                    plans,
                    ..approvals::read(step, place, text, self.scope)?
                })
            }
            Kind::Script => actions::script(step, place, text, self.scope)?,
            Kind::Deploy => actions::deploy(step, place, self.scope)?,
            Kind::Policy => actions::policy(step, place, self.scope)?,
            Kind::Watch => Action::Watch(watch::read(step.watch.as_ref()?, &at, self.scope)?),
            Kind::Infrastructure => Action::Target(
                self.scope
                    .map_target(&at, &step.infrastructure.as_ref()?.0)?,
            ),
        };
        self.push(written, id, kind, action);
        Some(())
    }

    fn plan(
        &mut self,
        written: &Written<'_>,
        at: &Place,
        name: &str,
        id: Option<StepId>,
        destroy: bool,
    ) -> Option<()> {
        let (provisioner, layers) = self.declared.find(at, name, self.scope)?;
        let inputs = match &written.step.with {
            Some(keys) => layers
                .with(written.place.at("with"), keys, self.scope)
                .inputs(self.scope)?,
            None => layers.inputs(self.scope)?,
        };
        let plan = PlanSpec {
            provisioner: provisioner.clone(),
            origin: Origin::Inputs(Box::new(inputs)),
            destroy,
        };
        self.push_plan(written, id, Kind::Plan, plan);
        Some(())
    }

    fn push_plan(
        &mut self,
        written: &Written<'_>,
        id: Option<StepId>,
        kind: Kind,
        plan: PlanSpec,
    ) -> StepId {
        let (provisioner, destroy) = (plan.provisioner.clone(), plan.destroy);
        let step = self.push(written, id, kind, Action::Plan(plan));
        step.undoes = kind == Kind::Rollback || destroy && written.on_failure;
        let (id, undoes) = (step.id.clone(), step.undoes);
        self.unapplied
            .retain(|older| older.provisioner != provisioner || self.named.contains(&older.id));
        self.unapplied.push(Unapplied {
            provisioner,
            id: id.clone(),
            destroy,
            undoes,
        });
        id
    }

    fn rollback(&mut self, written: &Written<'_>, at: &Place, name: &str) -> Option<()> {
        let (provisioner, _) = self.declared.find(at, name, self.scope)?;
        let plan = PlanSpec {
            provisioner: provisioner.clone(),
            origin: Origin::BeforeRun,
            destroy: false,
        };
        let id = self.push_plan(written, written.step.id.clone(), Kind::Rollback, plan);
        let apply = self.name(StepId::derived(id.as_str(), "-apply").as_str());

        self.apply(written, provisioner, apply, Kind::Apply, None)
    }

    fn apply(
        &mut self,
        written: &Written<'_>,
        provisioner: ProvisionerId,
        id: StepId,
        kind: Kind,
        when: Option<Condition>,
    ) -> Option<()> {
        let wanted = |plan: &Unapplied| {
            plan.provisioner == provisioner
                && written
                    .step
                    .from
                    .as_ref()
                    .is_none_or(|from| *from == plan.id)
        };
        let Unapplied {
            id: plan, undoes, ..
        } = self
            .unapplied
            .remove(self.unapplied.iter().rposition(wanted)?);
        self.scope.provisioner.replace(Some(provisioner.clone()));
        if undoes {
            let gates = self
                .passed
                .get(&provisioner)
                .filter(|gates| !gates.is_empty())
                .cloned()
                .unwrap_or(vec![Gate::default()]);
            let message = format!(
                "Undoing this run's changes to {provisioner} is not safe to do unattended. Go ahead?"
            );
            let approval = ApprovalSpec {
                only_if_unsafe: true,
                ..ApprovalSpec::new(message, vec![plan.clone()], gates)
            };
            let id = self.name(StepId::derived(plan.as_str(), "-approval").as_str());
            self.spec.steps.push(StepSpec {
                on_failure: written.on_failure,
                undoes,
                ..StepSpec::new(id, Kind::Approval, Action::Approval(approval))
            });
        } else {
            self.passed
                .insert(provisioner.clone(), self.spec.gates_before(&plan));
        }
        let step = self.push(written, Some(id), kind, Action::Apply { provisioner, plan });
        (step.undoes, step.when) = (undoes, when);
        Some(())
    }

    /// `base`, numbered if that is taken.
    fn name(&mut self, base: &str) -> StepId {
        let id = StepId::numbered(base, |id| self.taken.contains(id));
        self.taken.insert(id.clone());
        id
    }

    /// A step with no id is named after its kind.
    fn push(
        &mut self,
        written: &Written<'_>,
        id: Option<StepId>,
        kind: Kind,
        action: Action,
    ) -> &mut StepSpec {
        let step = StepSpec::new(
            id.unwrap_or_else(|| self.name(&kind.to_string())),
            kind,
            action,
        );
        let mut timeout = written.timeout.unwrap_or(step.timeout);
        // Its clock starts when its time is up.
        if let Action::Watch(watch) = &step.action {
            timeout = Span::seconds((timeout.duration() + watch.duration.duration()).as_secs());
        }
        self.spec.steps.push_mut(StepSpec {
            timeout,
            when: written.when.clone(),
            on_failure: written.on_failure,
            ..step
        })
    }
}
