//! The specs of the commands that act on one provisioner.

pub mod recheck;
pub mod renames;
pub mod rollback;
pub mod rollback_run;
pub mod surgery;

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{Code, Failure, PipelineName, ProvisionerId, StageId, StepId};
use plangate_pipeline::{
    git_host::PullRequestKey,
    project::{Project, Subject},
};
use plangate_plan::gate::{self, Gate};
use plangate_spec::{
    Action, ApprovalSpec, Kind, Origin, PlanSpec, RunSpec, Shape, StageSpec, StateSource, StepSpec,
    drift::{DriftPurpose, Remedy},
    order,
};

use crate::provisioner::Provisioner;

/// A provisioner, with all that a command must pass in order to change it.
pub struct Gated {
    pub provisioner: Provisioner,
    pub gates: Vec<Gate>,
}

impl Gated {
    /// `ordinary` is what its registered pipeline would run. A command needs no less than that run would.
    pub fn new(provisioner: Provisioner, ordinary: Option<&RunSpec>, project: &Project) -> Self {
        let id = &provisioner.id;
        let subject = Subject {
            provisioner: id,
            teams: provisioner.team().into_iter().collect(),
            roles: ordinary
                .map(|spec| spec.apply_roles(id))
                .unwrap_or_default(),
        };
        // A group that a variable names may be only a guess, which nobody is in.
        let is_known = |group: &String| group == gate::ADMINS || project.groups.contains_key(group);
        let passable = |gate: Gate| {
            let is_passable = gate.groups.is_empty() || gate.groups.iter().any(is_known);
            if is_passable {
                gate
            } else {
                Gate {
                    minimum: gate.minimum,
                    ..Gate::another_admin()
                }
            }
        };
        let of_pipeline = ordinary
            .into_iter()
            .flat_map(|spec| spec.ordinary_gates(id))
            .map(passable);
        let gates = gate::combined(
            provisioner
                .gates()
                .into_iter()
                .chain(of_pipeline)
                .chain(project.gates_of(&subject)),
        );
        Self { provisioner, gates }
    }
}

fn id(name: &str) -> StepId {
    StepId::derived(name, "")
}

fn single(
    pipeline: &PipelineName,
    team: Option<String>,
    provisioner: &ProvisionerId,
    steps: Vec<StepSpec>,
) -> RunSpec {
    RunSpec::new(
        pipeline.clone(),
        team,
        vec![vec![StageSpec::new(provisioner.into(), steps)]],
    )
}

/// Plan, approval, apply. A provisioner with no gate is still asked about a plan that is unsafe.
fn gated(
    Gated { provisioner, gates }: &Gated,
    message: String,
    plan: StepSpec,
    apply: StepSpec,
) -> Result<RunSpec, Failure> {
    let mut gates = gates.clone();
    let only_if_unsafe = gates.is_empty();
    gates.extend(only_if_unsafe.then(Gate::default));
    let approval = ApprovalSpec {
        only_if_unsafe,
        takes_demands: true,
        ..ApprovalSpec::new(message, vec![plan.id.clone()], gates)
    };
    let steps = vec![
        plan,
        StepSpec::new(id("approval"), Kind::Approval, Action::Approval(approval)),
        apply,
    ];
    Ok(single(
        &provisioner.owner()?.pipeline,
        provisioner.team().map(str::to_owned),
        &provisioner.id,
        steps,
    ))
}

pub fn rollback(target: &Gated, to: Option<u32>) -> Result<RunSpec, Failure> {
    let message = format!("Roll {} back?", target.provisioner.id);
    roll_back_to(
        target,
        to.map_or(Origin::Previous, Origin::Revision),
        message,
    )
}

/// Undoes a pull request that was applied and then closed. As after a failure, nobody is asked if that is safe.
pub fn undo_pull_request(
    target: &Gated,
    pull_request: &PullRequestKey,
) -> Result<RunSpec, Failure> {
    let id = &target.provisioner.id;
    if target.provisioner.hold_of(pull_request).is_none() {
        return Err(Failure::new(
            Code::Conflict,
            format!("{pull_request} no longer holds `{id}`"),
            format!("`plangate rollback {id}` goes back to any revision"),
        ));
    }
    let message = format!("Roll {id} back, since {pull_request} was closed?");
    let mut spec = roll_back_to(target, Origin::BeforePullRequest, message)?;
    spec.pull_request = Some(pull_request.name());
    for step in &mut spec.waves[0][0].steps {
        if let Action::Approval(approval) = &mut step.action {
            approval.only_if_unsafe = true;
            step.undoes = true;
        }
    }
    Ok(spec)
}

fn roll_back_to(target: &Gated, origin: Origin, message: String) -> Result<RunSpec, Failure> {
    let name = || target.provisioner.id.clone();
    let plan = PlanSpec {
        provisioner: name(),
        origin,
        destroy: false,
    };
    let plan = StepSpec {
        undoes: true,
        ..StepSpec::new(id("rollback"), Kind::Rollback, Action::Plan(plan))
    };
    let apply = StepSpec {
        undoes: true,
        ..StepSpec::new(
            id("apply"),
            Kind::Apply,
            Action::Apply {
                provisioner: name(),
                plan: id("rollback"),
            },
        )
    };
    gated(target, message, plan, apply)
}

pub fn destroy(target: &Gated) -> Result<RunSpec, Failure> {
    let name = || target.provisioner.id.clone();
    let plan = StepSpec::new(
        id("plan"),
        Kind::Plan,
        Action::Plan(PlanSpec {
            provisioner: name(),
            origin: Origin::Latest,
            destroy: true,
        }),
    );
    let apply = StepSpec::new(
        id("destroy"),
        Kind::Destroy,
        Action::Apply {
            provisioner: name(),
            plan: id("plan"),
        },
    );
    gated(
        target,
        format!("Destroy everything of {}?", name()),
        plan,
        apply,
    )
}

/// One or more of one pipeline: each after those among them that read it or come after it, and past its own gate.
pub fn destroy_several(targets: &[Gated]) -> Result<RunSpec, Failure> {
    let mut specs: Vec<RunSpec> = targets.iter().map(destroy).collect::<Result<_, _>>()?;
    let mut waiting = Vec::new();
    for (target, spec) in targets.iter().zip(&mut specs) {
        let readers = targets.iter().map(|other| &other.provisioner);
        let readers = readers.filter(|other| other.depends_on(&target.provisioner));
        waiting.push(StageSpec {
            needs: readers.map(|other| (&other.id).into()).collect(),
            ..spec.waves.remove(0).remove(0)
        });
    }
    let mut stages = Vec::new();
    while !waiting.is_empty() {
        let is_ready =
            |stage: &StageSpec| waiting.iter().all(|other| !stage.needs.contains(&other.id));
        // Those that read each other are refused later.
        let next = waiting.iter().position(is_ready).unwrap_or(0);
        stages.push(waiting.remove(next));
    }
    Ok(RunSpec {
        shape: Shape::ByDependency,
        ..with_waves(specs.remove(0), vec![stages])
    })
}

fn live_plan(provisioner: &Provisioner, drift_purpose: DriftPurpose) -> Result<StepSpec, Failure> {
    let plan = PlanSpec {
        provisioner: provisioner.id.clone(),
        origin: Origin::Live(drift_purpose),
        destroy: false,
    };
    provisioner
        .live_revision()
        .map(|_| StepSpec::new(id("plan"), Kind::Plan, Action::Plan(plan)))
}

/// It takes no lock, so it notes how the provisioner stood when it began.
pub fn check_drift(provisioner: &Provisioner) -> Result<RunSpec, Failure> {
    let (team, steps) = (
        provisioner.team().map(str::to_owned),
        vec![live_plan(provisioner, DriftPurpose::Check)?],
    );
    let mut spec = single(&provisioner.owner()?.pipeline, team, &provisioner.id, steps);
    (spec.waves[0][0].preview, spec.waves[0][0].check) = (true, Some(provisioner.fingerprint()));
    Ok(spec)
}

pub fn remedy(target: &Gated, remedy: Remedy) -> Result<RunSpec, Failure> {
    let name = target.provisioner.id.clone();
    let message = match remedy {
        Remedy::Revert => format!("Put {name} back as its live revision has it?"),
        Remedy::Accept => format!("Accept what has changed outside into the state of {name}?"),
    };
    let apply = StepSpec::new(
        id("apply"),
        Kind::Apply,
        Action::Apply {
            provisioner: name,
            plan: id("plan"),
        },
    );
    gated(
        target,
        message,
        live_plan(&target.provisioner, DriftPurpose::Remedy(remedy))?,
        apply,
    )
}

pub fn replace_state(target: &Gated, file: StateSource) -> Result<RunSpec, Failure> {
    let name = || target.provisioner.id.clone();
    let plan = StepSpec::new(
        id("plan"),
        Kind::Plan,
        Action::CompareState {
            provisioner: name(),
            file: file.clone(),
        },
    );
    let apply = StepSpec::new(
        id("apply"),
        Kind::Apply,
        Action::WriteState {
            provisioner: name(),
            plan: id("plan"),
            file,
        },
    );
    gated(
        target,
        format!("Replace the state of {}?", name()),
        plan,
        apply,
    )
}

/// A pipeline's first plan of `provisioner`.
pub fn first_plan(spec: &RunSpec, provisioner: &ProvisionerId) -> Result<PlanSpec, Failure> {
    let plan = spec
        .stages()
        .flat_map(|stage| &stage.steps)
        .find_map(|step| match &step.action {
            Action::Plan(
                plan @ PlanSpec {
                    origin: Origin::Inputs(_),
                    ..
                },
            ) if plan.provisioner == *provisioner => Some(plan),
            _ => None,
        });
    let unplanned = || {
        Failure::new(
            Code::NotFound,
            format!(
                "pipeline `{}` has no step that plans `{provisioner}`",
                spec.pipeline
            ),
            "check the identifier, and any --var that it needs",
        )
    };
    Ok(PlanSpec {
        destroy: false,
        ..plan.ok_or_else(unplanned)?.clone()
    })
}

/// A run of other stages for the same pipeline.
fn with_waves(spec: RunSpec, waves: Vec<Vec<StageSpec>>) -> RunSpec {
    RunSpec {
        waves,
        rollout: Vec::new(),
        ..spec
    }
}

pub fn adopt(spec: RunSpec, provisioner: &ProvisionerId) -> Result<RunSpec, Failure> {
    let waves = vec![vec![adoption(&spec, provisioner)?]];
    Ok(with_waves(spec, waves))
}

/// Adopts those that the pipeline plans and that have no live revision, each after those that it reads.
pub fn adopt_all(spec: RunSpec, records: &[Provisioner]) -> Result<RunSpec, Failure> {
    let waiting: BTreeSet<&ProvisionerId> = records
        .iter()
        .filter(|record| record.live.is_none())
        .map(|record| &record.id)
        .collect();
    let mut seen = BTreeSet::new();
    let mut stages = Vec::new();
    for (id, inputs) in spec.plans().filter(|(id, _)| seen.insert(*id)) {
        stages.push(StageSpec {
            needs: inputs.upstream().into_iter().map(StageId::from).collect(),
            ..adoption(&spec, id)?
        });
    }
    let mut waves = vec![stages];
    order::retain(&mut waves, |stage| {
        stage.provisioners().any(|id| waiting.contains(id))
    });
    if waves.is_empty() {
        let message = format!(
            "every provisioner of `{}` has a live revision",
            spec.pipeline
        );
        return Err(Failure::new(
            Code::Conflict,
            message,
            "there is nothing to adopt",
        ));
    }
    Ok(with_waves(spec, waves))
}

fn adoption(spec: &RunSpec, provisioner: &ProvisionerId) -> Result<StageSpec, Failure> {
    let plan = first_plan(spec, provisioner)?;
    let steps = vec![
        StepSpec::new(id("plan"), Kind::Plan, Action::Plan(plan)),
        StepSpec::new(
            id("adopt"),
            Kind::Apply,
            Action::Adopt {
                provisioner: provisioner.clone(),
                plan: id("plan"),
            },
        ),
    ];
    Ok(StageSpec::new(provisioner.into(), steps))
}

/// Destroys what the pipeline applies, last first, each past its own gate. Those that hold nothing are passed over.
pub fn teardown(spec: RunSpec, provisioners: &[Gated]) -> Result<RunSpec, Failure> {
    let holding: BTreeMap<&ProvisionerId, &Gated> = (provisioners.iter())
        .filter(|record| record.provisioner.latest.is_some())
        .map(|record| (&record.provisioner.id, record))
        .collect();
    let mut waves = match spec.shape {
        Shape::Written => destroys_of_written_stages(&spec, holding)?,
        _ => destroys_by_dependency(&spec, &holding)?,
    };
    if waves.is_empty() {
        return Err(Failure::new(
            Code::NoRevision,
            "the pipeline has applied nothing",
            "there is nothing to destroy",
        ));
    }
    order::reverse(&mut waves);
    Ok(with_waves(spec, waves))
}

/// In the order of the applies. Those of one stage each go in a wave of their own.
fn destroys_of_written_stages(
    spec: &RunSpec,
    mut holding: BTreeMap<&ProvisionerId, &Gated>,
) -> Result<Vec<Vec<StageSpec>>, Failure> {
    let mut waves: Vec<Vec<StageSpec>> = Vec::new();
    for wave in &spec.waves {
        let first = waves.len();
        for stage in wave.iter().filter(|stage| stage.skipped.is_none()) {
            let steps = stage.steps.iter().filter(|step| !step.on_failure);
            let applied = steps.filter_map(|step| step.action.applies());
            for (index, record) in applied.filter_map(|(id, _)| holding.remove(id)).enumerate() {
                waves.resize(waves.len().max(first + index + 1), Vec::new());
                waves[first + index].extend(destroy(record)?.waves.into_iter().flatten());
            }
        }
    }
    Ok(waves)
}

/// In the order of the applies. Each also needs what its live revision reads, which its files may no longer say.
fn destroys_by_dependency(
    spec: &RunSpec,
    holding: &BTreeMap<&ProvisionerId, &Gated>,
) -> Result<Vec<Vec<StageSpec>>, Failure> {
    let record_of = |stage: &StageSpec| stage.provisioners().next().and_then(|id| holding.get(id));
    let mut waves = spec.waves.clone();
    order::retain(&mut waves, |stage| record_of(stage).is_some());
    for stage in waves.iter_mut().flatten() {
        let Some(record) = record_of(stage) else {
            continue;
        };
        stage
            .needs
            .extend(record.provisioner.dependencies().map(StageId::from));
        stage.steps = destroy(record)?
            .waves
            .into_iter()
            .flatten()
            .flat_map(|stage| stage.steps)
            .collect();
        stage.role = None;
    }
    Ok(waves)
}
