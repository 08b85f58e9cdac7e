//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_model::{
    Code, Failure, PipelineName, RunId,
    intent::Intent,
    layout,
    project::Right,
    provisioner::Provisioner,
    resolve::{Start, commands},
    spec::{RunSpec, StateSource},
};
use serde_json::Value;

use super::{caller::Caller, pipelines, uploads::require};

pub async fn resolve(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let control = caller.control;
    match intent {
        Intent::Run { pipeline, options } => {
            let mut spec = of_pipeline(caller, run, pipeline, variables).await?;
            if spec.narrow(options)? && !caller.identity.is_among(&spec.allow_skip) {
                let message = format!(
                    "pipeline `{pipeline}` does not allow {} to leave stages out",
                    caller.identity.name
                );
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
                None => caller.provisioner(provisioner, Right::Start).await?.owner()?.pipeline.clone(),
            };
            Ok(commands::adopt(of_pipeline(caller, run, &pipeline, variables).await?, provisioner)?)
        }
        Intent::Rollback { provisioner, to } => {
            Ok(commands::rollback(&caller.provisioner(provisioner, Right::Start).await?, *to)?)
        }
        Intent::Destroy { provisioner } => {
            Ok(commands::destroy(&caller.provisioner(provisioner, Right::Own).await?)?)
        }
        Intent::PushState { provisioner, upload, workspace } => {
            let (provisioner, object) = (
                caller.provisioner(provisioner, Right::Own).await?,
                layout::pushed_state(&caller.identity.person, upload),
            );
            require(control, &object).await?;
            let workspace = workspace.clone().map_or_else(|| provisioner.workspace(), Ok)?;
            Ok(commands::replace_state(&provisioner, StateSource { object, version: None, workspace })?)
        }
        Intent::RestoreState { provisioner, version } => {
            let provisioner = caller.provisioner(provisioner, Right::Own).await?;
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
    caller: &Caller,
    run: &RunId,
    name: &PipelineName,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let control = caller.control;
    let entry = pipelines::registration(control, name).await?;
    caller.require(entry.team.as_deref(), Right::Start)?;
    let start = Start {
        run,
        starter: &caller.identity.name,
        automatic: false,
        now: crate::now(),
        variables,
        project: caller.project(),
    };
    let spec = plangate_harness::resolve(pipelines::definition(control, &entry).await?, &start)?;
    let mut spec = RunSpec { team: entry.team.clone(), ..spec };
    for Provisioner { id, owner, .. } in pipelines::claim(caller, &entry, &spec.provisioners).await? {
        let own = spec.provisioners.get(&id).and_then(|terms| terms.approval.clone());
        let gates = own.into_iter().chain(owner.and_then(|owner| owner.terms.approval));
        gates.map(Some).chain([None]).for_each(|gate| spec.require(&id, gate.as_ref()));
    }
    caller.project().check_spec(&spec)?;
    Ok(spec)
}
