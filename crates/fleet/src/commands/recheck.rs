//! Whether an approval still stands when its plan is about to be applied.

use plangate_base::{Code, Failure, Span, StepId, Time};
use plangate_pipeline::project::{Project, Subject};
use plangate_plan::gate::{self, Gate};
use plangate_run::{
    machine::{event::Setback, stage::Stage},
    records::{decision::is_met, drift::DriftStatus, run::Run, status::StepStatus},
    steps::Step,
};
use plangate_spec::{Action, OwnerName, RunSpec, StageSpec};

use crate::provisioner::Provisioner;

const USUAL_RECHECK_AFTER: Span = Span::minutes(5);

/// An apply that is about to begin, with all that is true of it now.
pub struct Pending<'a> {
    pub project: &'a Project,
    pub run: &'a Run,
    pub run_spec: &'a RunSpec,
    pub stage: &'a Stage,
    pub spec: &'a StageSpec,
    pub plan: &'a Step,
    pub provisioner: &'a Provisioner,
}

impl Pending<'_> {
    /// `upstream` are the provisioners that the plan reads or comes after.
    pub fn setback(&self, upstream: &[Provisioner]) -> Option<Setback> {
        let gates = self.unmet_gates();
        if !gates.is_empty() {
            return Some(Setback::NewGates(gates));
        }
        self.doubt(upstream).map(Setback::Doubt)
    }

    /// For a change that no engine plans, and that has no way back to its approval.
    pub fn require_gates(&self) -> Result<(), Failure> {
        if self.unmet_gates().is_empty() {
            return Ok(());
        }
        Err(new_gate(&format!("`{}`", self.provisioner.id)))
    }

    /// The gates in force that the plan's approvals have not met.
    fn unmet_gates(&self) -> Vec<Gate> {
        let mut passed = Vec::new();
        for (written, _) in self.spec.approvals_of(&self.plan.id) {
            match self.stage.step(&written.id) {
                // To undo what a run did needs nobody if it is safe.
                Some(step) if step.undoes && step.is_waived() => return Vec::new(),
                Some(step) if step.status() == StepStatus::Succeeded => {
                    passed.extend(step.approval())
                }
                _ => {}
            }
        }
        let starter = self.run.started_by();
        let mut gates = self.gates_in_force();
        gates.retain(|gate| {
            !passed.iter().any(|approval| {
                approval.gates.contains(gate) || is_met(gate, &approval.decisions, &starter)
            })
        });
        gates
    }

    fn gates_in_force(&self) -> Vec<Gate> {
        let role = (self.plan.job()).and_then(|job| job.grant.apply_permissions.role.as_deref());
        let (team, roles) = (self.run.team.as_deref(), Vec::from_iter(role));
        gate::combined(self.provisioner.gates_in_force(self.project, team, roles))
    }

    /// Why the plan may no longer be what the same files would give, if there is a reason.
    fn doubt(&self, upstream: &[Provisioner]) -> Option<String> {
        let surgery = self.spec.step(&self.plan.id)?.surgery.as_ref();
        // Such a plan is a state file, and its apply refuses a state that has changed.
        if surgery.is_some_and(|surgery| surgery.edits_the_file()) {
            return None;
        }
        let began = self.plan.started_at()?;
        let is_since = |at: Option<Time>| at.is_some_and(|at| at > began);
        if let Some(other) = upstream.iter().find(|other| is_since(other.published_at)) {
            return Some(format!("`{}` has been applied since", other.id));
        }
        let drift = self.provisioner.drift.as_ref();
        let drifted = drift.filter(|check| check.status == DriftStatus::Drifted);
        if is_since(drifted.map(|check| check.at)) {
            return Some("a check has found drift since".to_owned());
        }
        // An apply that follows a recheck begins at the moment that it ends, so this cannot go round.
        let limit = self.recheck_after();
        let has_waited = self.stage.current()?.started_at()? > self.plan.ended_at()? + limit;
        has_waited.then(|| format!("it had waited for over {limit}"))
    }

    fn recheck_after(&self) -> Span {
        let of_owner = self.provisioner.owner.as_ref().map(|owner| &owner.settings);
        let settings = self
            .run_spec
            .provisioners
            .get(&self.provisioner.id)
            .or(of_owner);
        (settings.and_then(|settings| settings.recheck_after)).unwrap_or(USUAL_RECHECK_AFTER)
    }
}

/// Refuses a script whose role has got a gate since its run began.
pub fn require_script_gates(
    project: &Project,
    spec: &StageSpec,
    script: &StepId,
    role: &str,
) -> Result<(), Failure> {
    let is_asked = |gate: &Gate| {
        spec.steps.iter().any(|step| {
            matches!(&step.action, Action::Approval(approval)
                if approval.script.as_ref() == Some(script)
                    && (approval.gates.contains(gate) || *gate == Gate::default()))
        })
    };
    if project.gates_of_role(role).iter().all(is_asked) {
        return Ok(());
    }
    Err(new_gate(role))
}

fn new_gate(subject: &str) -> Failure {
    Failure::new(
        Code::PlanRefused,
        format!("{subject} has a gate that it did not have when the run started"),
        "`plangate retry` starts a run that asks for it",
    )
}

impl Provisioner {
    /// Its owner's gate and the project's, for a run of `run_team` that applies it with `roles`.
    pub fn gates_in_force(
        &self,
        project: &Project,
        run_team: Option<&str>,
        roles: Vec<&str>,
    ) -> Vec<Gate> {
        let own = (self.owner.as_ref()).and_then(|owner| owner.settings.approval.clone());
        let of_project = project.gates_of(&Subject {
            provisioner: &self.id,
            teams: self.team().into_iter().chain(run_team).collect(),
            roles,
        });
        own.into_iter().chain(of_project).collect()
    }

    pub fn owner_name(&self) -> Option<OwnerName> {
        self.owner.as_ref().map(|owner| OwnerName {
            pipeline: owner.pipeline.clone(),
            team: owner.team.clone(),
        })
    }

    /// A run's starter and approvers had their rights from whoever owned the identifier then.
    pub(crate) fn check_owner(&self, spec: &RunSpec) -> Result<(), Failure> {
        match (spec.owners.get(&self.id), self.owner_name()) {
            (Some(then), now) if now.as_ref() != Some(then) => {
                let team = now.as_ref().and_then(|now| now.team.as_ref());
                let team = team.map(|team| format!(" of team `{team}`"));
                let owner = now.as_ref().map_or("nobody".to_owned(), |now| {
                    format!("pipeline `{}`{}", now.pipeline, team.unwrap_or_default())
                });
                Err(Failure::new(
                    Code::ProvisionerTaken,
                    format!("`{}` has gone to {owner} since the run started", self.id),
                    "its new owner starts a run",
                ))
            }
            _ => Ok(()),
        }
    }
}
