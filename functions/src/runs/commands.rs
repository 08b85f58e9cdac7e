//! The run specs of the commands that change a state or an identifier.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Failure, PipelineName, ProvisionerId, RunId};
use plangate_fleet::{
    commands::{
        first_plan,
        surgery::{self, SurgeryTarget},
    },
    provisioner::Provisioner,
};
use plangate_pipeline::project::Right;
use plangate_run::records::intent::Intent;
use plangate_spec::{Origin, RunSpec, surgery::Surgery};
use serde_json::Value;

use crate::{access::caller::Caller, registry::pipelines::of_pipeline};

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
