//! The specs of the commands that change a state or an identifier, and no infrastructure.

use plangate_base::{Code, Failure, ProvisionerId, StepId, text::list};
use plangate_plan::gate::{self, Gate};
use plangate_spec::{
    Action, ApprovalSpec, Kind, Origin, PlanSpec, RunSpec, StageSpec, StateSource, StepSpec,
    surgery::{IdentifierChange, Surgery},
};

use crate::commands::Gated;

/// The step whose plan takes the objects out of their state.
pub const FIRST_PLAN: &str = "plan";

/// A stage takes no more locks than this.
const MOST_STATES_IN_A_STAGE: usize = 20;

/// A provisioner, and what to reach its state with.
pub struct SurgeryTarget {
    pub gated: Gated,
    pub origin: Origin,
}

fn id(name: &str) -> StepId {
    StepId::derived(name, "")
}

/// One approval for all `plans`, with the gates of all `targets`. It stands before `applies`.
fn gated(
    targets: &[&Gated],
    message: String,
    plans: Vec<StepSpec>,
    applies: Vec<StepSpec>,
) -> Result<RunSpec, Failure> {
    let mut gates = gate::combined(targets.iter().flat_map(|target| target.gates.clone()));
    let only_if_unsafe = gates.is_empty();
    gates.extend(only_if_unsafe.then(Gate::default));
    let covered = plans.iter().map(|plan| plan.id.clone()).collect();
    let approval = ApprovalSpec {
        only_if_unsafe,
        takes_demands: true,
        ..ApprovalSpec::new(message, covered, gates)
    };
    let approval = StepSpec::new(id("approval"), Kind::Approval, Action::Approval(approval));
    single(targets[0], [plans, vec![approval], applies].concat())
}

fn single(Gated { provisioner, .. }: &Gated, steps: Vec<StepSpec>) -> Result<RunSpec, Failure> {
    let stage = StageSpec::new((&provisioner.id).into(), steps);
    Ok(RunSpec::new(
        provisioner.owner()?.pipeline.clone(),
        provisioner.team().map(str::to_owned),
        vec![vec![stage]],
    ))
}

impl SurgeryTarget {
    fn id(&self) -> ProvisionerId {
        self.gated.provisioner.id.clone()
    }

    fn plan(&self, name: &str, surgery: &Surgery) -> StepSpec {
        let mut origin = self.origin.clone();
        if let (Origin::Inputs(inputs), Surgery::Import { address, .. }) = (&mut origin, surgery) {
            inputs.own_targets = Some(std::mem::replace(
                &mut inputs.targets,
                vec![address.clone()],
            ));
        }
        let plan = PlanSpec {
            provisioner: self.id(),
            origin,
            destroy: false,
        };
        StepSpec {
            surgery: Some(surgery.clone()),
            ..StepSpec::new(id(name), Kind::Plan, Action::Plan(plan))
        }
    }

    fn apply(&self, name: &str, plan: &str) -> StepSpec {
        StepSpec::new(
            id(name),
            Kind::Apply,
            Action::Apply {
                provisioner: self.id(),
                plan: id(plan),
            },
        )
    }
}

/// `into` is given for a move to another provisioner.
pub fn of_state(
    target: &SurgeryTarget,
    surgery: &Surgery,
    into: Option<&SurgeryTarget>,
) -> Result<RunSpec, Failure> {
    let (name, plan) = (target.id(), target.plan(FIRST_PLAN, surgery));
    let message = match (surgery, into) {
        (Surgery::Read, _) => {
            let mut spec = single(&target.gated, vec![plan])?;
            spec.waves[0][0].preview = true;
            return Ok(spec);
        }
        (Surgery::Move { from, .. }, Some(other)) => {
            if other.gated.provisioner.team() != target.gated.provisioner.team() {
                let message = format!(
                    "`{name}` and `{}` belong to different teams, and a run has one team's grants",
                    other.id()
                );
                return Err(Failure::new(
                    Code::Forbidden,
                    message,
                    "use `plangate state rm` on the one, and `plangate import` on the other",
                ));
            }
            // They arrive before they leave, so that a crash leaves them in both states and never in neither.
            let applies = vec![
                other.apply("apply-into", "plan-into"),
                target.apply("apply", FIRST_PLAN),
            ];
            let message = format!("Move {from} from {name} to {}?", other.id());
            return gated(
                &[&target.gated, &other.gated],
                message,
                vec![plan, other.plan("plan-into", surgery)],
                applies,
            );
        }
        (Surgery::Move { from, to, .. }, None) => {
            format!("Move {from} to {to} in the state of {name}?")
        }
        (Surgery::Import { address, .. }, _) => format!("Import {address} into {name}?"),
        (Surgery::Remove { .. }, _) => {
            format!("Take these out of the state of {name}, and leave them standing?")
        }
    };
    gated(
        &[&target.gated],
        message,
        vec![plan],
        vec![target.apply("apply", FIRST_PLAN)],
    )
}

/// `new` is given for a rename. Its own step has the stage take its lock.
pub fn of_identifier(old: &Gated, new: Option<&Gated>) -> Result<RunSpec, Failure> {
    let from = old.provisioner.id.clone();
    let (change, message) = match new.map(|new| new.provisioner.id.clone()) {
        Some(to) => (
            IdentifierChange::Rename {
                from: from.clone(),
                to: to.clone(),
            },
            format!("Rename {from} to {to}?"),
        ),
        None => (
            IdentifierChange::Forget(from.clone()),
            format!("Forget {from}, and leave standing all that it holds?"),
        ),
    };
    let targets: Vec<&Gated> = [old].into_iter().chain(new).collect();
    let compare = |(target, name): (&&Gated, &str)| {
        StepSpec::new(
            id(name),
            Kind::Plan,
            Action::CompareIdentifier {
                provisioner: target.provisioner.id.clone(),
                change: change.clone(),
            },
        )
    };
    let plans = targets
        .iter()
        .zip([FIRST_PLAN, "plan-into"])
        .map(compare)
        .collect();
    let apply = StepSpec::new(
        id("apply"),
        Kind::Apply,
        Action::ChangeIdentifier {
            provisioner: from,
            plan: id(FIRST_PLAN),
            change,
        },
    );
    gated(&targets, message, plans, vec![apply])
}

/// Gives each its first state. One approval covers all of a stage, and has the gates of them all.
pub fn of_first_states(all: &[(Gated, StateSource)]) -> Result<RunSpec, Failure> {
    let mut specs = Vec::new();
    for (some, number) in all.chunks(MOST_STATES_IN_A_STAGE).zip(1..) {
        let (mut plans, mut applies) = (Vec::new(), Vec::new());
        for ((target, file), index) in some.iter().zip(1..) {
            let (provisioner, plan) = (&target.provisioner.id, id(&format!("plan-{index}")));
            let compare = Action::CompareState {
                provisioner: provisioner.clone(),
                file: file.clone(),
            };
            let write = Action::WriteState {
                provisioner: provisioner.clone(),
                plan: plan.clone(),
                file: file.clone(),
            };
            plans.push(StepSpec::new(plan, Kind::Plan, compare));
            applies.push(StepSpec::new(
                id(&format!("apply-{index}")),
                Kind::Apply,
                write,
            ));
        }
        let targets: Vec<&Gated> = some.iter().map(|(target, _)| target).collect();
        let names = list(targets.iter().map(|target| &target.provisioner.id));
        let mut spec = gated(
            &targets,
            format!("Take in the states of {names}?"),
            plans,
            applies,
        )?;
        spec.waves[0][0].id = format!("states-{number}").parse().expect("a valid name");
        specs.push(spec);
    }
    let joined = specs.into_iter().reduce(|mut all, more| {
        all.waves[0].extend(more.waves.concat());
        all
    });
    joined.ok_or_else(|| {
        Failure::new(
            Code::Conflict,
            "each of these provisioners has a state already",
            "`plangate state push ID FILE` replaces one",
        )
    })
}
