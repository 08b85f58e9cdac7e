//! Whether the project has, and grants, all that a run would use.

use std::collections::BTreeMap;

use plangate_base::{Code, Failure, text::suggest, urls::within};
use plangate_plan::gate::ADMINS;
use plangate_spec::{
    Action, DeployTarget, Origin, PlanSpec, RunSpec, StepSpec,
    engine::Choice,
    placement::{RunnerChoice, RunnerKind},
};

use super::{Project, connectors::Connector, hosts::Tool};

pub fn find<'a, T>(
    what: &str,
    name: &str,
    known: &'a BTreeMap<String, T>,
) -> Result<&'a T, Failure> {
    known.get(name).ok_or_else(|| {
        let hint = suggest(name, &format!("{what}s"), known.keys());
        Failure::new(
            Code::InvalidPipeline,
            format!("the project file has no {what} `{name}`"),
            hint,
        )
    })
}

impl Project {
    pub fn connector(&self, name: &str) -> Result<&Connector, Failure> {
        find("connector", name, &self.connectors)
    }

    pub fn granted_connector(&self, team: Option<&str>, name: &str) -> Result<&Connector, Failure> {
        let connector = self.connector(name)?;
        self.grants(team, "connectors", |team| &team.connectors, [name])
            .map(|()| connector)
    }

    pub fn tool(&self, name: &str) -> Result<&Tool, Failure> {
        find("tool", name, &self.tools)
    }

    /// `wish`, if the team may have it. A preview goes to the pool that is meant for previews.
    pub fn admit(
        &self,
        team: Option<&str>,
        runner_choice: &RunnerChoice,
        preview: bool,
    ) -> Result<RunnerChoice, Failure> {
        let Some(RunnerKind::Pool(name)) = &runner_choice.runner_kind else {
            return Ok(runner_choice.clone());
        };
        let pool = find("pool", name, &self.pools)?;
        self.grants(team, "pools", |team| &team.pools, [name.as_str()])?;
        let refused = || {
            Failure::new(
                Code::Forbidden,
                format!("pool `{name}` takes no previews"),
                "an admin names a pool for them under its `previews`",
            )
        };
        let name = if preview {
            pool.previews.clone().ok_or_else(refused)?
        } else {
            name.clone()
        };
        Ok(RunnerChoice {
            runner_kind: Some(RunnerKind::Pool(name)),
            image: None,
        })
    }

    /// Whether the team may still use a pool that [`Self::admit`] gave one of its jobs.
    pub fn check_pool(&self, team: Option<&str>, name: &str, preview: bool) -> Result<(), Failure> {
        let grants = |name: &str| self.grants(team, "pools", |team| &team.pools, [name]);
        let mut for_previews = self
            .pools
            .iter()
            .filter(|(_, pool)| preview && pool.previews.as_deref() == Some(name));
        if for_previews.any(|(asked_for, _)| grants(asked_for).is_ok()) {
            Ok(())
        } else {
            grants(name)
        }
    }

    /// Refuses at the start what a run could not use later. The broker checks the grants again for each job.
    pub fn check_spec(&self, spec: &RunSpec) -> Result<(), Failure> {
        self.check_plan_roles(spec)?;
        let mut steps = spec.stages().flat_map(|stage| &stage.steps);
        steps.try_for_each(|step| self.check_step(spec.team.as_deref(), step))
    }

    fn check_step(&self, team: Option<&str>, step: &StepSpec) -> Result<(), Failure> {
        let secrets = step
            .expressions()
            .into_iter()
            .flat_map(|expression| expression.secrets());
        self.grants(team, "secrets", |team| &team.secrets, secrets)?;
        match &step.action {
            Action::Plan(PlanSpec {
                origin: Origin::Inputs(inputs),
                ..
            }) => {
                let roles = [&inputs.plan.role, &inputs.apply.role]
                    .into_iter()
                    .flatten();
                self.grants(team, "roles", |team| &team.roles, roles.map(String::as_str))?;
                inputs
                    .all_connectors()
                    .try_for_each(|name| self.granted_connector(team, name).map(drop))?;
                for source in inputs.sources() {
                    if let Some((url, Some(name))) = source.address() {
                        within(&self.connector(name)?.url, url)?;
                    }
                }
                self.admit(team, &inputs.runner, false)?;
                self.check_tools(&inputs.tools)
            }
            Action::Script(script) => {
                self.grants(team, "roles", |team| &team.roles, script.role.as_deref())?;
                self.admit(team, &script.runner, false)?;
                self.check_tools(&script.tools)
            }
            Action::Deploy {
                target: DeployTarget::Function(arn) | DeployTarget::StateMachine(arn),
                ..
            } => self.grants(team, "deploy", |team| &team.deploy, [arn.as_str()]),
            Action::Policy { sets, .. } => sets
                .iter()
                .try_for_each(|set| find("policy set", set, &self.policy_sets).map(drop)),
            Action::Approval(approval) => {
                let mut groups = approval
                    .gates
                    .iter()
                    .flat_map(|gate| &gate.groups)
                    .filter(|group| *group != ADMINS);
                groups.try_for_each(|group| find("group", group, &self.groups).map(drop))?;
                approval.ticket.iter().try_for_each(|(_, ticket)| {
                    self.granted_connector(team, &ticket.connector).map(drop)
                })
            }
            _ => Ok(()),
        }
    }

    /// The engines and Terragrunt are tools too, and need no entry.
    fn check_tools(&self, names: &[String]) -> Result<(), Failure> {
        names
            .iter()
            .filter(|name| {
                name.parse::<Choice>().is_err() && *name != plangate_spec::terragrunt::NAME
            })
            .try_for_each(|name| self.tool(name).map(drop))
    }
}
