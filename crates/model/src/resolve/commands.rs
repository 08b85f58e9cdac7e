//! The specs of the commands that act on one provisioner.

use std::collections::BTreeMap;

use crate::{
    Code, Failure, PipelineName, ProvisionerId, StepId,
    drift::{Errand, Remedy},
    gate::Gate,
    provisioner::Provisioner,
    spec::{Action, ApprovalSpec, Kind, Origin, PlanSpec, RunSpec, StageSpec, StateSource, StepSpec},
};

fn id(name: &str) -> StepId {
    StepId::derived(name, "")
}

fn single(
    pipeline: &PipelineName,
    team: Option<String>,
    provisioner: &ProvisionerId,
    steps: Vec<StepSpec>,
) -> RunSpec {
    RunSpec {
        pipeline: pipeline.clone(),
        team,
        variables: BTreeMap::new(),
        waves: vec![vec![StageSpec {
            id: provisioner.into(),
            skipped: None,
            preview: false,
            check: None,
            steps,
        }]],
        provisioners: BTreeMap::new(),
        allow_skip: Vec::new(),
        previewed: None,
    }
}

/// Plan, approval, apply. A provisioner with no gate is still asked about a plan that is unsafe.
fn gated(
    provisioner: &Provisioner,
    message: String,
    plan: StepSpec,
    apply: StepSpec,
) -> Result<RunSpec, Failure> {
    let mut gates = provisioner.gates();
    let only_if_unsafe = gates.is_empty();
    gates.extend(only_if_unsafe.then(Gate::default));
    let approval = ApprovalSpec {
        only_if_unsafe,
        takes_demands: true,
        ..ApprovalSpec::new(message, vec![plan.id.clone()], gates)
    };
    let steps = vec![plan, StepSpec::new(id("approval"), Kind::Approval, Action::Approval(approval)), apply];
    Ok(single(&provisioner.owner()?.pipeline, provisioner.team().map(str::to_owned), &provisioner.id, steps))
}

pub fn rollback(provisioner: &Provisioner, to: Option<u32>) -> Result<RunSpec, Failure> {
    let name = || provisioner.id.clone();
    let plan = PlanSpec {
        provisioner: name(),
        origin: to.map_or(Origin::Previous, Origin::Revision),
        destroy: false,
    };
    let plan = StepSpec { undoes: true, ..StepSpec::new(id("rollback"), Kind::Rollback, Action::Plan(plan)) };
    let apply = StepSpec {
        undoes: true,
        ..StepSpec::new(id("apply"), Kind::Apply, Action::Apply { provisioner: name(), plan: id("rollback") })
    };
    gated(provisioner, format!("Roll {} back?", name()), plan, apply)
}

pub fn destroy(provisioner: &Provisioner) -> Result<RunSpec, Failure> {
    let name = || provisioner.id.clone();
    let plan = StepSpec::new(
        id("plan"),
        Kind::Plan,
        Action::Plan(PlanSpec { provisioner: name(), origin: Origin::Latest, destroy: true }),
    );
    let apply =
        StepSpec::new(id("destroy"), Kind::Destroy, Action::Apply { provisioner: name(), plan: id("plan") });
    gated(provisioner, format!("Destroy everything of {}?", name()), plan, apply)
}

fn live_plan(provisioner: &Provisioner, errand: Errand) -> Result<StepSpec, Failure> {
    let plan = PlanSpec { provisioner: provisioner.id.clone(), origin: Origin::Live(errand), destroy: false };
    provisioner.live_revision().map(|_| StepSpec::new(id("plan"), Kind::Plan, Action::Plan(plan)))
}

/// It takes no lock, so it notes how the provisioner stood when it began.
pub fn check_drift(provisioner: &Provisioner) -> Result<RunSpec, Failure> {
    let (team, steps) = (provisioner.team().map(str::to_owned), vec![live_plan(provisioner, Errand::Check)?]);
    let mut spec = single(&provisioner.owner()?.pipeline, team, &provisioner.id, steps);
    (spec.waves[0][0].preview, spec.waves[0][0].check) = (true, Some(provisioner.fingerprint()));
    Ok(spec)
}

pub fn remedy(provisioner: &Provisioner, remedy: Remedy) -> Result<RunSpec, Failure> {
    let name = provisioner.id.clone();
    let message = match remedy {
        Remedy::Revert => format!("Put {name} back as its live revision has it?"),
        Remedy::Accept => format!("Accept what has changed outside into the state of {name}?"),
    };
    let apply =
        StepSpec::new(id("apply"), Kind::Apply, Action::Apply { provisioner: name, plan: id("plan") });
    gated(provisioner, message, live_plan(provisioner, Errand::Remedy(remedy))?, apply)
}

pub fn replace_state(provisioner: &Provisioner, file: StateSource) -> Result<RunSpec, Failure> {
    let name = || provisioner.id.clone();
    let plan = StepSpec::new(
        id("plan"),
        Kind::Plan,
        Action::CompareState { provisioner: name(), file: file.clone() },
    );
    let apply = StepSpec::new(
        id("apply"),
        Kind::Apply,
        Action::WriteState { provisioner: name(), plan: id("plan"), file },
    );
    gated(provisioner, format!("Replace the state of {}?", name()), plan, apply)
}

/// Keeps of a pipeline's spec only its first plan of `provisioner`.
pub fn adopt(spec: RunSpec, provisioner: &ProvisionerId) -> Result<RunSpec, Failure> {
    let plan = spec.stages().flat_map(|stage| &stage.steps).find_map(|step| match &step.action {
        Action::Plan(plan @ PlanSpec { origin: Origin::Inputs(_), .. })
            if plan.provisioner == *provisioner =>
        {
            Some(plan)
        }
        _ => None,
    });
    let unplanned = || {
        Failure::new(
            Code::NotFound,
            format!("pipeline `{}` has no step that plans `{provisioner}`", spec.pipeline),
            "check the identifier, and any --var that it needs",
        )
    };
    let plan = PlanSpec { destroy: false, ..plan.ok_or_else(unplanned)?.clone() };
    let steps = vec![
        StepSpec::new(id("plan"), Kind::Plan, Action::Plan(plan)),
        StepSpec::new(
            id("adopt"),
            Kind::Apply,
            Action::Adopt { provisioner: provisioner.clone(), plan: id("plan") },
        ),
    ];
    Ok(RunSpec { waves: single(&spec.pipeline, None, provisioner, steps).waves, ..spec })
}
