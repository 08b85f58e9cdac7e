//! `rollout`: a wave for each phase, with a stage for each provisioner and one after each batch, and a last wave that can undo them.

use std::collections::{BTreeMap, BTreeSet};

use plangate_base::{ProvisionerId, StageId, StepId, pattern::fits, text::list};
use plangate_plan::gate::Gate;
use plangate_spec::{
    StageSpec, order,
    rollout::{Role, RolloutPhase, Undo},
};

use super::{
    Draft, approvals::check_gate, declared::Declared, default_stage, dependencies::Placed,
    scope::Scope,
};
use crate::{
    syntax::{self, PhaseApproval, Step},
    yaml::{Place, TextOr},
};

const MOST_PHASES: usize = 20;
/// Of all the phases that have steps to pass. Each is a stage.
const MOST_BATCHES: usize = 500;

/// A provisioner, with where it stands in the rollout.
struct Member {
    phase: usize,
    /// The first of the phase's patterns that its environment fits.
    pattern: usize,
    environment: String,
    placed: Placed,
}

fn place_of(phase: usize) -> Place {
    Place::default().at("rollout").at(phase)
}

pub fn phases(written: &[syntax::Phase], scope: &Scope<'_>) -> Vec<RolloutPhase> {
    if !(1..=MOST_PHASES).contains(&written.len()) {
        scope.fault(
            &Place::default().at("rollout"),
            format!("a rollout has from 1 to {MOST_PHASES} phases"),
            "write one as `- environments: [dev]`",
        );
    }
    let read = |(index, phase): (usize, &syntax::Phase)| {
        let place = place_of(index).at("batches");
        let sizes = phase.batches.iter().enumerate();
        RolloutPhase {
            environments: phase.environments.0.clone(),
            // Whoever may only start a run may not do away with the canary.
            batches: scope.fixed(|| {
                sizes
                    .filter_map(|(index, size)| scope.parsed(&place.at(index), size))
                    .collect()
            }),
            undo: phase.undo,
        }
    };
    written
        .iter()
        .take(MOST_PHASES)
        .enumerate()
        .map(read)
        .collect()
}

/// In the order of the phases, of their patterns, and of the environments' names.
fn members(
    phases: &[RolloutPhase],
    all: Vec<Placed>,
    declared: &Declared<'_>,
    scope: &Scope<'_>,
) -> Vec<Member> {
    let (mut members, mut unplaced) = (Vec::new(), Vec::new());
    for placed in all {
        let environment = declared.environment(&placed.id).unwrap_or_default();
        let found = phases.iter().enumerate().find_map(|(index, phase)| {
            let mut patterns = phase.environments.iter();
            Some((
                index,
                patterns.position(|pattern| fits(pattern, environment))?,
            ))
        });
        match found {
            Some((phase, pattern)) => members.push(Member {
                phase,
                pattern,
                environment: environment.to_owned(),
                placed,
            }),
            None if environment.is_empty() => {
                unplaced.push(format!("`{}`, which has no environment", placed.id))
            }
            None => unplaced.push(format!(
                "`{}`, of the environment `{environment}`",
                placed.id
            )),
        }
    }
    if let Some(first) = unplaced.first() {
        let more = match unplaced.len() - 1 {
            0 => String::new(),
            count => format!(", nor {count} more"),
        };
        scope.fault(
            &Place::default().at("rollout"),
            format!("no phase fits {first}{more}"),
            "add its environment to a phase, or give it an `environment`; \"*\" fits all that are left",
        );
    }
    members.sort_by(|one, other| {
        (one.phase, one.pattern, &one.environment).cmp(&(
            other.phase,
            other.pattern,
            &other.environment,
        ))
    });
    members
}

fn check_dependencies(members: &[Member], scope: &Scope<'_>) {
    let phases: BTreeMap<&ProvisionerId, usize> = members
        .iter()
        .map(|member| (&member.placed.id, member.phase))
        .collect();
    for Member { phase, placed, .. } in members {
        let later: Vec<&ProvisionerId> = placed
            .needs
            .iter()
            .filter(|id| phases.get(id) > Some(phase))
            .collect();
        if !later.is_empty() {
            scope.fault(
                &place_of(*phase),
                format!(
                    "`{}` depends on {}, of a later phase",
                    placed.id,
                    list(later)
                ),
                "put what others depend on in their phase or an earlier one",
            );
        }
    }
}

/// The gate of a phase's plans. `None` if it has none.
fn gate_of(index: usize, phase: &syntax::Phase, scope: &Scope<'_>) -> Option<Gate> {
    let place = place_of(index).at("approval");
    match &phase.approval {
        None => Some(Gate::default()),
        Some(TextOr(PhaseApproval::Gate(gate))) => {
            check_gate(gate, &place, scope);
            // A fault in it is reported once, and not for each provisioner.
            Some(gate.clone()).filter(|gate| gate.check().is_ok())
        }
        Some(TextOr(PhaseApproval::Word(word))) => {
            if word != "none" {
                let hint = "write `none`, or a gate's keys, such as {groups: [platform]}";
                scope.fault(&place, format!("{word:?} is not an approval"), hint);
            }
            None
        }
    }
}

fn apply_stage(member: &Member, gate: Option<&Gate>, undo: Undo, declared: &Declared<'_>) -> Draft {
    let Placed { id, needs } = &member.placed;
    let mut draft = default_stage(id, &declared.place(id), gate);
    draft.needs = Some(needs.iter().map(StageId::from).collect());
    draft.role = Some(Role::Apply {
        phase: member.phase,
    });
    if undo == Undo::Nothing {
        draft.on_failure.clear();
    }
    draft
}

fn check_steps(index: usize, steps: &[Step], scope: &Scope<'_>) {
    for (number, step) in steps.iter().enumerate() {
        let changes = [&step.plan, &step.apply, &step.rollback]
            .into_iter()
            .any(Option::is_some);
        if changes || step.destroy.is_some() {
            scope.fault(
                &place_of(index).at("then").at(number),
                "the steps of `then` test a change, and cannot make one",
                "use `script`, `watch`, `deploy`, `policy` or `approval`",
            );
        }
    }
}

/// Gives stages names that no provisioner has.
struct StageNames(BTreeSet<StageId>);

impl StageNames {
    fn take(&mut self, wanted: &str) -> StageId {
        let as_stage = |id: &StepId| -> StageId {
            id.as_str().parse().expect("a step's id is fit for a stage")
        };
        let id = as_stage(&StepId::numbered(wanted, |id| {
            self.0.contains(&as_stage(id))
        }));
        self.0.insert(id.clone());
        id
    }
}

/// Each phase's stages that apply, and then those that follow its batches. Those that undo come last.
pub fn drafts(
    written: &[syntax::Phase],
    phases: &[RolloutPhase],
    all: Vec<Placed>,
    declared: &Declared<'_>,
    scope: &Scope<'_>,
) -> Vec<Draft> {
    let mut names = StageNames(all.iter().map(|placed| StageId::from(&placed.id)).collect());
    let count = all.len();
    let members = members(phases, all, declared, scope);
    if members.len() < count {
        return Vec::new();
    }
    check_dependencies(&members, scope);

    let mut drafts = Vec::new();
    let mut room = MOST_BATCHES;
    for (index, (written, phase)) in written.iter().zip(phases).enumerate() {
        let gate = gate_of(index, written, scope);
        let own: Vec<&Member> = members
            .iter()
            .filter(|member| member.phase == index)
            .collect();
        drafts.extend(
            own.iter()
                .map(|member| apply_stage(member, gate.as_ref(), phase.undo, declared)),
        );

        check_steps(index, &written.then, scope);
        let batches = if written.then.is_empty() {
            0
        } else {
            phase.most_batches(own.len())
        };
        let Some(left) = room.checked_sub(batches) else {
            let message = format!("`then` would follow more than {MOST_BATCHES} batches");
            scope.fault(
                &place_of(index).at("batches"),
                message,
                "make the batches larger",
            );
            continue;
        };
        room = left;
        for batch in 0..batches {
            let name = match phase.batches.is_empty() {
                true => format!("after-phase-{}", index + 1),
                false => format!("after-phase-{}-batch-{}", index + 1, batch + 1),
            };
            drafts.push(Draft {
                steps: written.then.clone(),
                role: Some(Role::Then {
                    phase: index,
                    batch,
                }),
                ..Draft::independent(names.take(&name), place_of(index))
            });
        }
    }
    for Member { placed, .. } in &members {
        let rollback = Step {
            rollback: Some(placed.id.to_string()),
            ..Step::default()
        };
        drafts.push(Draft {
            on_failure: vec![rollback],
            role: Some(Role::Undo {
                of: StageId::from(&placed.id),
            }),
            ..Draft::independent(
                names.take(&format!("undo-{}", placed.id)),
                declared.place(&placed.id),
            )
        });
    }
    drafts
}

/// `stages` are in the order of their drafts, as far as their needs allow.
pub fn waves(stages: Vec<StageSpec>) -> Vec<Vec<StageSpec>> {
    let mut by_phase = BTreeMap::<usize, Vec<StageSpec>>::new();
    let mut undoing = BTreeMap::<StageId, StageSpec>::new();
    for stage in stages {
        match stage.role.clone() {
            Some(Role::Apply { phase } | Role::Then { phase, .. }) => {
                by_phase.entry(phase).or_default().push(stage)
            }
            Some(Role::Undo { of }) => _ = undoing.insert(of, stage),
            None => {}
        }
    }
    let mut waves: Vec<Vec<StageSpec>> = by_phase.into_values().collect();
    // What depends on another is undone before it.
    let mirror = |stage: &StageSpec| {
        let needs = stage
            .needs
            .iter()
            .filter_map(|id| Some(undoing.get(id)?.id.clone()));
        Some(StageSpec {
            needs: needs.collect(),
            ..undoing.get(&stage.id)?.clone()
        })
    };
    let mut last = [waves
        .iter()
        .flatten()
        .filter_map(mirror)
        .collect::<Vec<_>>()];
    order::reverse(&mut last);
    waves.extend(last.into_iter().filter(|wave| !wave.is_empty()));
    waves
}
