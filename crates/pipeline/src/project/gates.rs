//! The project's gates: a floor that no pipeline file can lower.

use plangate_base::{
    Code, Failure, ProvisionerId, StepId, arn::without_path, pattern::fits, text::suggest,
};
use plangate_plan::{
    checks::{Finding, Level},
    gate::{self, Gate},
};
use plangate_spec::{Action, RunSpec, StageSpec, StepSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Project;
use crate::yaml::Place;

/// It holds for whatever fits any of its patterns. With no pattern at all, it holds for every provisioner.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectGate {
    provisioners: Vec<String>,
    teams: Vec<String>,
    roles: Vec<String>,
    groups: Vec<String>,
    minimum: Option<u32>,
    allow_starter: Option<bool>,
    allow_console: bool,
}

/// What a change is made to, and with.
pub struct Subject<'a> {
    pub provisioner: &'a ProvisionerId,
    /// The provisioner's team and the run's, which differ for one that is shared.
    pub teams: Vec<&'a str>,
    pub roles: Vec<&'a str>,
}

impl ProjectGate {
    fn gate(&self) -> Gate {
        let usual = Gate::default();
        Gate {
            groups: self.groups.clone(),
            minimum: self.minimum.unwrap_or(usual.minimum),
            allow_starter: self.allow_starter.unwrap_or(usual.allow_starter),
            allow_console: self.allow_console,
        }
    }

    /// A role can be written with any path, and in any case, and is still the same role.
    fn names_role(&self, role: &str) -> bool {
        let plain = |arn: &str| without_path(arn).unwrap_or_else(|| arn.to_owned());
        let role = role.to_lowercase();
        let fits_role =
            |pattern: String| fits(&pattern, &role) || fits(&plain(&pattern), &plain(&role));
        self.roles
            .iter()
            .map(|pattern| pattern.to_lowercase())
            .any(fits_role)
    }

    fn holds_for(
        &self,
        Subject {
            provisioner,
            teams,
            roles,
        }: &Subject<'_>,
    ) -> bool {
        let fit =
            |patterns: &[String], name: &str| patterns.iter().any(|pattern| fits(pattern, name));
        self.provisioners.is_empty() && self.teams.is_empty() && self.roles.is_empty()
            || fit(&self.provisioners, provisioner.as_str())
            || teams.iter().any(|team| fit(&self.teams, team))
            || roles.iter().any(|role| self.names_role(role))
    }
}

impl Project {
    pub fn gates_of(&self, subject: &Subject<'_>) -> Vec<Gate> {
        gate::combined(
            self.gates
                .iter()
                .filter(|gate| gate.holds_for(subject))
                .map(ProjectGate::gate),
        )
    }

    pub fn has_role_gates(&self) -> bool {
        self.gates.iter().any(|gate| !gate.roles.is_empty())
    }

    /// The gates of `subject` that the approvals of `plan` lack. A revision's role is known only once it is planned, and
    /// a gate may have been added since the run began.
    pub fn demands(&self, subject: &Subject<'_>, stage: &StageSpec, plan: &StepId) -> Vec<Finding> {
        let is_applied = |step: &StepSpec| matches!(&step.action, Action::Apply { plan: applied, .. } if applied == plan);
        if !stage.steps.iter().any(is_applied) {
            return Vec::new();
        }
        // To undo what a run did, with the same role, needs nobody if it is safe.
        let existing = stage.approvals_of(plan).filter(|(step, approval)| {
            approval.takes_demands && (step.undoes || !approval.only_if_unsafe)
        });
        let asked: Vec<&Gate> = existing.flat_map(|(_, approval)| &approval.gates).collect();
        let is_asked =
            |gate: &Gate| asked.contains(&gate) || *gate == Gate::default() && !asked.is_empty();
        let finding = |gate| Finding {
            level: Level::Approval,
            source: "gates".to_owned(),
            message: "the project file has a gate for this change".to_owned(),
            gate: Some(gate),
        };
        self.gates_of(subject)
            .into_iter()
            .filter(|gate| !is_asked(gate))
            .map(finding)
            .collect()
    }

    /// A script with a gated role could do all that an apply could, so it waits for the same people.
    pub fn gate_scripts(&self, spec: &mut RunSpec) {
        for stage in spec.waves.iter_mut().flatten() {
            stage.gate_scripts(&|role| self.gates_of_role(role));
        }
    }

    pub fn gates_of_role(&self, role: &str) -> Vec<Gate> {
        let gates = self.gates.iter().filter(|gate| gate.names_role(role));
        gate::combined(gates.map(ProjectGate::gate))
    }

    /// The job that creates a workspace runs `init` and its hooks with the apply's role, before any approval.
    pub fn check_workspace_role(&self, role: Option<&str>) -> Result<(), Failure> {
        let Some(role) = role.filter(|role| !self.gates_of_role(role).is_empty()) else {
            return Ok(());
        };
        Err(Failure::new(
            Code::Forbidden,
            format!(
                "the backend lacks the workspace, and creating it takes `{role}`, which is behind a gate of the project"
            ),
            "create it with the engine's `workspace new`, and start a new run",
        ))
    }

    /// A plan runs before any approval, so it may not have a role that a gate names in full. A pattern may well take in
    /// the roles that only read.
    pub fn check_plan_roles(&self, spec: &RunSpec) -> Result<(), Failure> {
        let is_gated = |role: &&str| {
            let in_full =
                |pattern: &&String| !pattern.rsplit('/').next().unwrap_or_default().contains('*');
            let named = self
                .gates
                .iter()
                .flat_map(|gate| &gate.roles)
                .filter(in_full)
                .cloned()
                .collect();
            ProjectGate {
                roles: named,
                ..ProjectGate::default()
            }
            .names_role(role)
        };
        let steps = spec.stages().flat_map(|stage| &stage.steps);
        let mut roles = steps.filter_map(|step| step.planned()?.1.plan.role.as_deref());
        roles.find(is_gated).map_or(Ok(()), |role| {
            let message = format!(
                "`{role}` is behind a gate of the project, and a plan runs before any approval"
            );
            Err(Failure::new(
                Code::Forbidden,
                message,
                "give `roles.plan` a role that only reads",
            ))
        })
    }

    /// A misspelt name would leave a gate that holds for nothing, or that nobody can pass.
    pub(super) fn check_gates(&self, fault: &mut impl FnMut(Place, &str, &str)) {
        for (index, gate) in self.gates.iter().enumerate() {
            let place = Place::default().at("gates").at(index);
            for group in gate
                .groups
                .iter()
                .filter(|group| !self.groups.contains_key(*group))
            {
                let hint = suggest(group, "groups", self.groups.keys());
                fault(
                    place.at("groups"),
                    &format!("there is no group `{group}`"),
                    &hint,
                );
            }
            for team in gate
                .teams
                .iter()
                .filter(|team| !team.contains('*') && !self.teams.contains_key(*team))
            {
                let hint = suggest(team, "teams", self.teams.keys());
                fault(
                    place.at("teams"),
                    &format!("there is no team `{team}`"),
                    &hint,
                );
            }
            if gate
                .roles
                .iter()
                .any(|role| !role.starts_with("arn:") && !role.starts_with('*'))
            {
                fault(
                    place.at("roles"),
                    "a role goes by its ARN",
                    "write arn:aws:iam::*:role/NAME",
                );
            }
            if gate
                .roles
                .iter()
                .any(|role| role.ends_with("/*") && !role.ends_with(":role/*"))
            {
                let message = "a gate cannot go by a role's path, since a pipeline could write it another way";
                fault(
                    place.at("roles"),
                    message,
                    "match the role's name, as in role/prod-*",
                );
            }
            if let Err(message) = gate.gate().check() {
                fault(
                    place.at("minimum"),
                    message,
                    "for no approval, leave the gate out",
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_holds_by_name_team_or_role_however_the_role_is_spelt() {
        let project = Project::read(
            "teams: {web: {}}
gates:
  - {provisioners: ['*-prod'], minimum: 2}
  - {teams: [web], minimum: 3}
  - {roles: ['arn:aws:iam::*:role/ops/write', 'arn:aws:iam::7:role/deploy/any-*'], minimum: 4}",
        )
        .unwrap();
        let minimums = |id: &str, team: &str, role: &str| {
            let role = format!("arn:aws:iam::7:role/{role}");
            let subject = Subject {
                provisioner: &id.parse().unwrap(),
                teams: vec![team],
                roles: vec![&role],
            };
            project
                .gates_of(&subject)
                .iter()
                .map(|gate| gate.minimum)
                .collect::<Vec<_>>()
        };
        assert_eq!(minimums("app-prod", "web", "any-one"), [2, 3, 4]);
        assert_eq!(
            [
                minimums("app", "data", "Write"),
                minimums("app", "data", "other/write")
            ],
            [[4], [4]]
        );
        assert!(minimums("app-prod-2", "data", "read").is_empty());
        let faults = Project::read(
            "gates:\n  - groups: [nobody]\n  - teams: [none]\n  - roles: [write]\n  - minimum: 0\n  - roles: ['*:role/ops/*']",
        )
        .unwrap_err();
        assert_eq!(
            faults
                .iter()
                .map(|problem| problem.line)
                .collect::<Vec<_>>(),
            [2, 3, 4, 5, 6]
        );
    }
}
