//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_model::{
    Code, Failure, PipelineName, RunId, identity,
    intent::Intent,
    layout,
    provisioner::Provisioner,
    resolve::{self, commands},
    spec::{RunSpec, StateSource},
};
use serde_json::Value;

use super::{caller::Caller, pipelines, provisioners::find, uploads::require};
use crate::control::Control;

pub async fn resolve(
    control: &Control,
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    match intent {
        Intent::Run { pipeline, options } => {
            let mut spec = of_pipeline(control, run, pipeline, variables).await?;
            if spec.narrow(options)?
                && !spec.allow_skip.iter().any(|pattern| identity::matches(pattern, &caller.arn))
            {
                let message =
                    format!("pipeline `{pipeline}` does not allow {} to leave stages out", caller.arn);
                return Err(Failure::new(
                    Code::Forbidden,
                    message,
                    "its owner lists who may under `allow_skip`",
                )
                .into());
            }
            Ok(spec)
        }
        Intent::Adopt { provisioner, pipeline } => {
            let pipeline = match pipeline {
                Some(named) => named.clone(),
                None => find(control, provisioner).await?.owner()?.pipeline.clone(),
            };
            Ok(commands::adopt(of_pipeline(control, run, &pipeline, variables).await?, provisioner)?)
        }
        Intent::Rollback { provisioner, to } => {
            Ok(commands::rollback(&find(control, provisioner).await?, *to)?)
        }
        Intent::Destroy { provisioner } => Ok(commands::destroy(&find(control, provisioner).await?)?),
        Intent::PushState { provisioner, upload, workspace } => {
            let (provisioner, object) = (find(control, provisioner).await?, layout::pushed_state(upload));
            require(control, &object).await?;
            let workspace = workspace.clone().map_or_else(|| provisioner.workspace(), Ok)?;
            Ok(commands::replace_state(&provisioner, StateSource { object, version: None, workspace })?)
        }
        Intent::RestoreState { provisioner, version } => {
            let provisioner = find(control, provisioner).await?;
            let (object, version) = provisioner.state_version(version)?;
            Ok(commands::replace_state(
                &provisioner,
                StateSource { object, version, workspace: provisioner.workspace()? },
            )?)
        }
    }
}

/// The gate of each provisioner is its owner's, also in a pipeline that only shares it.
async fn of_pipeline(
    control: &Control,
    run: &RunId,
    name: &PipelineName,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let entry = pipelines::registration(control, name).await?;
    let mut spec = resolve::resolve(&pipelines::definition(control, &entry).await?, run, variables)?;
    for Provisioner { id, owner, .. } in pipelines::claim(control, &entry, &spec.provisioners).await? {
        let own = spec.provisioners.get(&id).and_then(|terms| terms.approval.clone());
        own.into_iter()
            .chain(owner.and_then(|owner| owner.terms.approval))
            .for_each(|gate| spec.require(&id, &gate));
    }
    Ok(spec)
}
