//! Finds all that a change to a provisioner must pass.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use plangate_base::{Failure, ProvisionerId, StepKey};
use plangate_fleet::{
    commands::{Gated, recheck::Pending},
    provisioner::Provisioner,
    registry::registration::Registration,
};
use plangate_pipeline::{
    file,
    project::{Project, Right},
};
use plangate_plan::gate;
use plangate_run::{machine::event::Setback, steps::Step};
use plangate_spec::{RunSpec, StepSpec};
use plangate_store::schema::Key;
use serde_json::Value;

use super::stages::Loaded;
use crate::{
    access::caller::{Caller, run_start},
    control::Control,
    registry::definitions::definition,
};

impl Control {
    /// The provisioner, with what refuses the apply if it has got a hold, a freeze or another owner since the run began.
    pub async fn check_apply(
        &self,
        loaded: &Loaded,
        step: &StepKey,
        id: &ProvisionerId,
    ) -> Result<(Provisioner, Option<Failure>)> {
        let (provisioner, configured, spec) = tokio::try_join!(
            self.provisioner(id),
            self.configured(),
            self.spec(&step.run)
        )?;
        let written = loaded
            .spec
            .step(&step.step)
            .context("the step is not in its spec")?;
        let refusal = provisioner
            .check_apply(&configured.project, &loaded.run, &spec, written, self.now())
            .err();
        Ok((provisioner, refusal))
    }

    /// The same for a change that no engine plans. A new gate refuses it too.
    pub async fn check_state_change(
        &self,
        loaded: &Loaded,
        step: &StepKey,
        plan: &Step,
        id: &ProvisionerId,
    ) -> Result<()> {
        let (provisioner, refusal) = self.check_apply(loaded, step, id).await?;
        refusal.map_or(Ok(()), Err)?;
        let (configured, spec) = tokio::try_join!(self.configured(), self.spec(&step.run))?;
        Ok(pending(loaded, &configured.project, &spec, plan, &provisioner).require_gates()?)
    }

    /// Why the apply of `plan` may not begin yet, if there is a reason.
    pub async fn setback(
        &self,
        loaded: &Loaded,
        plan: &Step,
        provisioner: &Provisioner,
    ) -> Result<Option<Setback>> {
        let planned = loaded.spec.step(&plan.id).and_then(StepSpec::planned);
        let mut upstream = BTreeSet::new();
        if let Some((_, inputs)) = planned {
            upstream.extend(inputs.reads());
            upstream.extend(inputs.upstream().into_iter().cloned());
        }
        let (configured, spec, mut upstream) = tokio::try_join!(
            self.configured(),
            self.spec(&loaded.run.id),
            self.provisioners(Vec::from_iter(upstream))
        )?;
        for record in upstream
            .iter_mut()
            .filter(|record| record.renamed_to.is_some())
        {
            *record = self.named(&record.id, &spec).await?.record;
        }
        Ok(pending(loaded, &configured.project, &spec, plan, provisioner).setback(&upstream))
    }
}

fn pending<'a>(
    Loaded { run, stage, spec }: &'a Loaded,
    project: &'a Project,
    run_spec: &'a RunSpec,
    plan: &'a Step,
    provisioner: &'a Provisioner,
) -> Pending<'a> {
    Pending {
        project,
        run,
        run_spec,
        stage,
        spec,
        plan,
        provisioner,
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

    /// The same for many. Those that one run has applied share its pipeline, which is worked out once.
    pub async fn each_with_gates(&self, provisioners: Vec<Provisioner>) -> Result<Vec<Gated>> {
        let mut ordinary_runs = BTreeMap::<_, Option<RunSpec>>::new();
        let mut all = Vec::new();
        for provisioner in provisioners {
            let key = (
                provisioner.owner()?.pipeline.clone(),
                provisioner.last_resolved_by().cloned(),
            );
            let known = ordinary_runs.get(&key).and_then(Option::as_ref);
            if !known.is_some_and(|spec| spec.provisioners.contains_key(&provisioner.id)) {
                ordinary_runs.insert(key.clone(), self.ordinary_run(&provisioner).await?);
            }
            all.push(Gated::new(
                provisioner,
                ordinary_runs[&key].as_ref(),
                self.project(),
            ));
        }
        Ok(all)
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
        let definition = definition(control, &entry).await?;
        let run = "command".parse()?;
        for variables in [&self.last_variables(provisioner).await?, &BTreeMap::new()] {
            let start = run_start(self, &run, variables, false);
            match file::resolve(definition.clone(), &start) {
                Ok(spec) if spec.provisioners.contains_key(&provisioner.id) => {
                    return Ok(Some(spec));
                }
                _ => {}
            }
        }
        Ok(Some(file::check_definition(&definition)?.sample))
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
            let written =
                (spec.provisioners.get(id)).and_then(|settings| settings.approval.clone());
            let in_force = provisioner.gates_in_force(
                self.project(),
                spec.team.as_deref(),
                spec.apply_roles(id),
            );
            let gates = gate::combined(written.into_iter().chain(in_force));
            spec.require(id, &gates);
        }
        self.project().gate_scripts(spec);
    }
}
