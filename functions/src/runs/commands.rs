//! The run specs of the commands that change a state or an identifier.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, RunId, Workspace};
use plangate_fleet::{
    commands::{
        Gated, first_plan, renames,
        surgery::{self, SurgeryTarget},
    },
    provisioner::Provisioner,
};
use plangate_pipeline::project::Right;
use plangate_run::records::intent::{Intent, MOST_NAMED};
use plangate_spec::{Origin, RunSpec, StateSource, layout, surgery::Surgery};
use serde_json::Value;

use crate::{
    access::caller::Caller,
    registry::{definitions::require_upload, pipelines::of_pipeline},
};

pub struct Command<'a> {
    pub caller: &'a Caller,
    pub run: &'a RunId,
    pub intent: &'a Intent,
    pub variables: &'a BTreeMap<String, Value>,
}

impl Command<'_> {
    /// The pipeline's whole run, and the records of its provisioners.
    pub async fn pipeline(&self, name: &PipelineName) -> Result<(RunSpec, Vec<Provisioner>)> {
        of_pipeline(self.caller, self.run, self.intent, name, self.variables).await
    }

    /// An import needs the configuration as it is now. The rest need only the way to the state.
    async fn target(&self, id: &ProvisionerId, surgery: &Surgery) -> Result<SurgeryTarget> {
        let caller = self.caller;
        let is_reader =
            *surgery == Surgery::Read && caller.provisioner(id, Right::ReadSensitive).await.is_ok();
        let right = match surgery {
            Surgery::Read if is_reader => Right::ReadSensitive,
            Surgery::Read => Right::Start,
            _ => Right::Own,
        };
        let gated = caller.gated(id, right).await?;
        let record = &gated.provisioner;
        record.check_plan(Some(surgery))?;
        if record.latest.is_some() && surgery.edits_the_file() {
            return Ok(SurgeryTarget {
                gated,
                origin: Origin::Latest,
            });
        }
        let variables = if self.variables.is_empty() {
            caller.last_variables(record).await?
        } else {
            self.variables.clone()
        };
        let spec = of_pipeline(
            caller,
            self.run,
            self.intent,
            &record.owner()?.pipeline,
            &variables,
        )
        .await?
        .0;
        Ok(SurgeryTarget {
            origin: first_plan(&spec, id)?.origin,
            gated,
        })
    }

    pub async fn surgery(&self, id: &ProvisionerId, surgery: &Surgery) -> Result<RunSpec> {
        surgery.check()?;
        let into = match surgery {
            Surgery::Move {
                into: Some(other), ..
            } if other == id => {
                return Err(Failure::new(
                    Code::InvalidRequest,
                    format!("the move is out of `{id}` and into it"),
                    "leave --into out",
                )
                .into());
            }
            Surgery::Move {
                into: Some(other), ..
            } => Some(self.target(other, surgery).await?),
            _ => None,
        };
        let spec = surgery::of_state(&self.target(id, surgery).await?, surgery, into.as_ref())?;
        Ok(RunSpec {
            variables: self.variables.clone(),
            ..spec
        })
    }

    /// Provisioners of one pipeline, which the caller must own.
    pub async fn all_gated(
        &self,
        ids: impl ExactSizeIterator<Item = &ProvisionerId>,
    ) -> Result<Vec<Gated>> {
        if !(1..=MOST_NAMED).contains(&ids.len()) {
            let message = format!("name 1 to {MOST_NAMED} provisioners");
            return Err(Failure::new(
                Code::InvalidRequest,
                message,
                "use a command for each hundred",
            )
            .into());
        }
        let mut records: Vec<Provisioner> = Vec::new();
        for id in Vec::from_iter(ids) {
            let record = self.caller.provisioner(id, Right::Own).await?;
            if let Some(first) = records
                .first()
                .filter(|first| first.owner_name() != record.owner_name())
            {
                let message = format!("`{}` and `{id}` are of different pipelines", first.id);
                return Err(Failure::new(
                    Code::InvalidRequest,
                    message,
                    "use a command for each pipeline",
                )
                .into());
            }
            records.push(record);
        }
        self.caller.each_with_gates(records).await
    }

    /// A file that the caller has uploaded, for `workspace` or else for the provisioner's own.
    pub async fn pushed_state(
        &self,
        provisioner: &Provisioner,
        upload: &Digest,
        workspace: Option<Workspace>,
    ) -> Result<StateSource> {
        let object = layout::pushed_state(&self.caller.identity.person.name, upload);
        require_upload(self.caller.control, &object).await?;
        Ok(StateSource {
            object,
            version: None,
            workspace: workspace.map_or_else(|| provisioner.workspace(), Ok)?,
        })
    }

    pub async fn push_first_states(
        &self,
        uploads: &BTreeMap<ProvisionerId, Digest>,
    ) -> Result<RunSpec> {
        let mut all = Vec::new();
        for (target, upload) in self
            .all_gated(uploads.keys())
            .await?
            .into_iter()
            .zip(uploads.values())
        {
            if target.provisioner.home.is_none() {
                let file = self.pushed_state(&target.provisioner, upload, None).await?;
                all.push((target, file));
            }
        }
        Ok(surgery::of_first_states(&all)?)
    }

    /// For each provisioner of a pipeline's run that has yet to take over the state of its earlier name.
    pub async fn add_renames(
        &self,
        spec: &mut RunSpec,
        mut records: Vec<Provisioner>,
    ) -> Result<()> {
        let caller = self.caller;
        let planned = BTreeSet::from_iter(spec.plans().map(|(id, _)| id.clone()));
        records.retain(|record| record.home.is_none() && planned.contains(&record.id));
        let mut pairs = Vec::new();
        for new in records {
            let names = spec.provisioners[&new.id]
                .earlier_names()
                .cloned()
                .collect();
            let earlier = caller.control.provisioners(names).await?;
            if let Some(old) = renames::predecessor(spec, &new, &earlier)? {
                spec.renames.insert(new.id.clone(), old.id.clone());
                pairs.push((old.clone(), Gated::new(new, Some(spec), caller.project())));
            }
        }
        if !self.intent.only_looks() {
            for (old, new) in pairs {
                // The pipeline no longer has the old name, whose record keeps the gates that it last passed.
                renames::add_stage(spec, &Gated::new(old, None, caller.project()), &new)?;
            }
        }
        Ok(())
    }

    /// A name that no pipeline has yet gets the old one's owner, and is held to its own gates as well.
    pub async fn rename(&self, from: &ProvisionerId, to: &ProvisionerId) -> Result<RunSpec> {
        let caller = self.caller;
        let old = caller.gated(from, Right::Own).await?;
        if old.provisioner.home.is_none() {
            return Err(Failure::new(
                Code::NotFound,
                format!("`{from}` has no state"),
                "change its name in the pipeline file",
            )
            .into());
        }
        let new = caller.control.provisioner(to).await?;
        new.check_vacant()?;
        let new = Provisioner {
            owner: new.owner.or(old.provisioner.owner.clone()),
            ..new
        };
        caller.require(new.team(), Right::Own)?;
        Ok(surgery::of_identifier(
            &old,
            Some(&caller.with_gates(new).await?),
        )?)
    }
}
