//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_model::{
    Code, Digest, Failure, PipelineName, ProvisionerId, RunId,
    forge::{PullRequestKey, Thread},
    intent::{Intent, Options},
    layout,
    project::Right,
    provisioner::{Provisioner, Registration},
    resolve::{Start, commands, teardown},
    spec::{RunSpec, StateSource},
    trigger::{Branch, Cause, Previewed},
};
use plangate_store::schema::Key;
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
        Intent::Run { pipeline, options, .. } if options.destroy => {
            if *options != (Options { destroy: true, ..Options::default() }) {
                return Err(Failure::new(
                    Code::InvalidRequest,
                    "--destroy goes with no other option",
                    "`plangate destroy ID` destroys one provisioner",
                )
                .into());
            }
            let (spec, mut provisioners) =
                (of_pipeline(caller, run, pipeline, variables, false).await?, Vec::new());
            for id in spec.provisioners.keys() {
                provisioners.push(caller.provisioner(id, Right::Own).await?);
            }
            Ok(teardown(spec, &provisioners)?)
        }
        Intent::CheckDrift { provisioner } => {
            Ok(commands::check_drift(&caller.provisioner(provisioner, Right::Start).await?)?)
        }
        Intent::RemedyDrift { provisioner, remedy } => {
            Ok(commands::remedy(&caller.provisioner(provisioner, Right::Start).await?, *remedy)?)
        }
        Intent::Run { pipeline, options, cause } => {
            let mut spec = of_pipeline(caller, run, pipeline, variables, cause.is_some()).await?;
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
            match cause.as_deref() {
                Some(Cause::PullRequest { pull_request, base, commit, provisioners }) => {
                    Branch { project: caller.project(), repository: &pull_request.repository, name: base }
                        .preview(&mut spec, commit, provisioners);
                }
                Some(Cause::Push { repository, commit, merged: Some(merged) }) => {
                    let key = PullRequestKey { repository: repository.clone(), number: merged.number };
                    let reviewers = merged
                        .reviewers
                        .iter()
                        .map(|name| (name.clone(), caller.project().groups_of(name)))
                        .collect();
                    let changes = previewed(caller, &key, &merged.head, pipeline).await?;
                    spec.previewed =
                        Some(Previewed { number: merged.number, commit: commit.clone(), changes, reviewers });
                }
                _ => {}
            }
            Ok(spec)
        }
        Intent::Adopt { provisioner, pipeline } => {
            let pipeline = match pipeline {
                Some(named) => named.clone(),
                None => caller.provisioner(provisioner, Right::Start).await?.owner()?.pipeline.clone(),
            };
            Ok(commands::adopt(of_pipeline(caller, run, &pipeline, variables, false).await?, provisioner)?)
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
    automatic: bool,
) -> Result<RunSpec> {
    let control = caller.control;
    let entry = pipelines::registration(control, name).await?;
    caller.require(entry.team.as_deref(), Right::Start)?;
    let start = Start {
        run,
        starter: &caller.identity.name,
        automatic,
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

/// What a trigger would run, to see whether it should.
pub async fn with_defaults(caller: &Caller, entry: &Registration) -> Result<RunSpec> {
    let (run, variables) = (&"trigger".parse()?, &BTreeMap::new());
    let start = Start {
        run,
        starter: &caller.identity.name,
        automatic: true,
        now: crate::now(),
        variables,
        project: caller.project(),
    };
    Ok(plangate_harness::resolve(pipelines::definition(caller.control, entry).await?, &start)?)
}

/// The changes that the preview of the pull request's last commit showed.
async fn previewed(
    caller: &Caller,
    key: &PullRequestKey,
    head: &str,
    pipeline: &PipelineName,
) -> Result<BTreeMap<ProvisionerId, Digest>> {
    let control = caller.control;
    let thread = control.records.get::<Thread>(Key::thread(key)).await?.filter(|thread| thread.head == head);
    let Some(run) = thread.and_then(|thread| thread.previews.get(pipeline)?.run.clone().ok()?) else {
        return Ok(BTreeMap::new());
    };
    let steps =
        control.stages(&run, &*control.spec(&run).await?).await?.into_iter().flat_map(|stage| stage.steps);
    Ok(steps.filter_map(|step| step.provisioner.zip(step.planned?.facts.effect)).collect())
}
