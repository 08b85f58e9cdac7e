//! Finds all that a change to a provisioner must pass.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use plangate_base::{ProvisionerId, StepKey};
use plangate_pipeline::{
    harness,
    project::{Right, Subject},
};
use plangate_plan::gate;
use plangate_run::{commands::Gated, provisioner::Provisioner, registration::Registration};
use plangate_runner::now;
use plangate_spec::RunSpec;
use plangate_store::schema::Key;
use serde_json::Value;

use super::{
    caller::{Caller, run_start},
    control::Control,
    register,
    stages::Loaded,
};

impl Control {
    /// The provisioner, unless a hold or a freeze has begun since the run did.
    pub async fn check_apply(
        &self,
        loaded: &Loaded,
        step: &StepKey,
        id: &ProvisionerId,
    ) -> Result<Provisioner> {
        let (provisioner, configured, spec) = tokio::try_join!(
            self.provisioner(id),
            self.configured(),
            self.spec(&step.run)
        )?;
        let written = loaded
            .spec
            .step(&step.step)
            .context("the step is not in its spec")?;
        provisioner.check_apply(&configured.project, &loaded.run, &spec, written, now())?;
        Ok(provisioner)
    }
}

impl Caller {
    /// The provisioner, if the caller has `right` over it, with the gates of a command on it.
    pub async fn gated(&self, id: &ProvisionerId, right: Right) -> Result<Gated> {
        let provisioner = self.provisioner(id, right).await?;
        self.with_gates(provisioner).await
    }

    pub async fn with_gates(&self, provisioner: Provisioner) -> Result<Gated> {
        let ordinary = self.ordinary_run(&provisioner).await?;
        Ok(Gated::new(provisioner, ordinary.as_ref(), self.project()))
    }

    /// What its owner's registered pipeline would run, with the variables of its last apply if they still do.
    pub async fn ordinary_run(&self, provisioner: &Provisioner) -> Result<Option<RunSpec>> {
        let control = self.control;
        let Some(entry) = control
            .records
            .get::<Registration>(Key::pipeline(&provisioner.owner()?.pipeline))
            .await?
        else {
            return Ok(None);
        };
        let definition = register::definition(control, &entry).await?;
        let run = "command".parse()?;
        for variables in [&self.last_variables(provisioner).await?, &BTreeMap::new()] {
            let start = run_start(self, &run, variables, false);
            match harness::resolve(definition.clone(), &start) {
                Ok(spec) if spec.provisioners.contains_key(&provisioner.id) => {
                    return Ok(Some(spec));
                }
                _ => {}
            }
        }
        Ok(Some(harness::check_definition(&definition)?.sample))
    }

    pub async fn last_variables(
        &self,
        provisioner: &Provisioner,
    ) -> Result<BTreeMap<String, Value>> {
        let Some(run) = provisioner.last_resolved_by() else {
            return Ok(BTreeMap::new());
        };
        Ok(self.control.spec(run).await?.variables.clone())
    }

    /// Adds to a pipeline's spec the gates from outside its steps. A provisioner's own is its owner's, also in a
    /// pipeline that only shares it.
    pub fn add_gates(&self, spec: &mut RunSpec, provisioners: &[Provisioner]) {
        for provisioner in provisioners {
            let id = &provisioner.id;
            let teams = provisioner
                .team()
                .into_iter()
                .chain(spec.team.as_deref())
                .collect();
            let of_project = self.project().gates_of(&Subject {
                provisioner: id,
                teams,
                roles: spec.apply_roles(id),
            });
            let settings = spec
                .provisioners
                .get(id)
                .into_iter()
                .chain(provisioner.owner.as_ref().map(|owner| &owner.settings));
            let gates = gate::combined(
                settings
                    .filter_map(|settings| settings.approval.clone())
                    .chain(of_project),
            );
            spec.require(id, &gates);
        }
        self.project().gate_scripts(spec);
    }
}
