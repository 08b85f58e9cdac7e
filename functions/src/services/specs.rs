//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, RunId};
use plangate_pipeline::{branch::Branch, git_host::PullRequestKey, harness, project::Right};
use plangate_run::{
    commands::{self, teardown},
    intent::{Cause, Intent},
    provisioner::Registration,
    thread::Thread,
};
use plangate_spec::{Previewed, RunSpec, StateSource, adjust::Options, layout};
use plangate_store::schema::Key;
use serde_json::Value;

use super::{
    caller::{Caller, run_start},
    register::{self, Ownership, require_upload},
};

pub async fn resolve(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let control = caller.control;
    match intent {
        Intent::Run {
            pipeline, options, ..
        } if options.destroy => {
            if *options
                != (Options {
                    destroy: true,
                    ..Options::default()
                })
            {
                return Err(Failure::new(
                    Code::InvalidRequest,
                    "--destroy goes with no other option",
                    "`plangate destroy ID` destroys one provisioner",
                )
                .into());
            }
            let (spec, mut provisioners) = (
                of_pipeline(caller, run, intent, pipeline, variables).await?,
                Vec::new(),
            );
            for id in spec.provisioners.keys() {
                provisioners.push(caller.gated(id, Right::Own).await?);
            }
            Ok(teardown(spec, &provisioners)?)
        }
        Intent::CheckDrift { provisioner } => Ok(commands::check_drift(
            &caller.provisioner(provisioner, Right::Start).await?,
        )?),
        Intent::RemedyDrift {
            provisioner,
            remedy,
        } => Ok(commands::remedy(
            &caller.gated(provisioner, Right::Start).await?,
            *remedy,
        )?),
        Intent::Run {
            pipeline,
            options,
            cause,
            ..
        } => {
            let mut spec = of_pipeline(caller, run, intent, pipeline, variables).await?;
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
                Some(Cause::PullRequest {
                    pull_request,
                    base,
                    commit,
                    provisioners,
                }) => {
                    Branch {
                        project: caller.project(),
                        repository: &pull_request.repository,
                        name: base,
                    }
                    .preview(&mut spec, commit, provisioners);
                }
                Some(Cause::Push {
                    repository,
                    commit,
                    merged: Some(merged),
                }) => {
                    let key = PullRequestKey {
                        repository: repository.clone(),
                        number: merged.number,
                    };
                    let reviewers = merged
                        .reviewers
                        .iter()
                        .map(|name| (name.clone(), caller.project().groups_of(name)))
                        .collect();
                    let people = merged
                        .reviewers
                        .iter()
                        .map(|name| (name.clone(), caller.project().person(name)))
                        .collect();
                    let changes = previewed(caller, &key, &merged.head, pipeline).await?;
                    spec.previewed = Some(Previewed {
                        number: merged.number,
                        commit: commit.clone(),
                        changes,
                        reviewers,
                        people,
                    });
                }
                _ => {}
            }
            Ok(spec)
        }
        Intent::Adopt {
            provisioner,
            pipeline,
        } => {
            let pipeline = match pipeline {
                Some(named) => named.clone(),
                None => caller
                    .provisioner(provisioner, Right::Start)
                    .await?
                    .owner()?
                    .pipeline
                    .clone(),
            };
            Ok(commands::adopt(
                of_pipeline(caller, run, intent, &pipeline, variables).await?,
                provisioner,
            )?)
        }
        Intent::Rollback { provisioner, to } => Ok(commands::rollback(
            &caller.gated(provisioner, Right::Start).await?,
            *to,
        )?),
        Intent::Destroy { provisioner } => Ok(commands::destroy(
            &caller.gated(provisioner, Right::Own).await?,
        )?),
        Intent::PushState {
            provisioner,
            upload,
            workspace,
        } => {
            let target = caller.gated(provisioner, Right::Own).await?;
            let object = layout::pushed_state(&caller.identity.person.name, upload);
            require_upload(control, &object).await?;
            let workspace = workspace
                .clone()
                .map_or_else(|| target.provisioner.workspace(), Ok)?;
            Ok(commands::replace_state(
                &target,
                StateSource {
                    object,
                    version: None,
                    workspace,
                },
            )?)
        }
        Intent::RestoreState {
            provisioner,
            version,
        } => {
            let target = caller.gated(provisioner, Right::Own).await?;
            let (object, version) = target.provisioner.state_version(version)?;
            let workspace = target.provisioner.workspace()?;
            Ok(commands::replace_state(
                &target,
                StateSource {
                    object,
                    version,
                    workspace,
                },
            )?)
        }
    }
}

async fn of_pipeline(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    name: &PipelineName,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let control = caller.control;
    let (entry, definition) = match intent {
        Intent::Run {
            definition: Some(digest),
            ..
        } => {
            let definition = control
                .objects
                .get_document(&layout::definition(name, digest))
                .await?;
            (
                register::as_registered(caller, name, &definition).await?.0,
                definition,
            )
        }
        _ => {
            let entry = register::registration(control, name).await?.into_inner();
            caller.require(entry.team.as_deref(), Right::Start)?;
            let definition = register::definition(control, &entry).await?;
            (entry, definition)
        }
    };
    let spec = harness::resolve(
        definition,
        &run_start(caller, run, variables, intent.cause().is_some()),
    )?;
    let mut spec = RunSpec {
        team: entry.team.clone(),
        ..spec
    };
    let ownership = if intent.only_looks() {
        Ownership::OnlyCheck
    } else {
        Ownership::Take
    };
    let provisioners =
        register::take_identifiers(caller, &entry, &spec.provisioners, ownership).await?;
    caller.add_gates(&mut spec, &provisioners);
    caller.project().check_spec(&spec)?;
    Ok(spec)
}

/// What a trigger would run, to see whether it should.
pub async fn with_defaults(caller: &Caller, entry: &Registration) -> Result<RunSpec> {
    let (run, variables) = (&"trigger".parse()?, &BTreeMap::new());
    let definition = register::definition(caller.control, entry).await?;
    Ok(harness::resolve(
        definition,
        &run_start(caller, run, variables, true),
    )?)
}

/// The changes that the preview of the pull request's last commit showed.
async fn previewed(
    caller: &Caller,
    key: &PullRequestKey,
    head: &str,
    pipeline: &PipelineName,
) -> Result<BTreeMap<ProvisionerId, Digest>> {
    let control = caller.control;
    let thread = control
        .records
        .get::<Thread>(Key::thread(key))
        .await?
        .filter(|thread| thread.head == head);
    let Some(run) = thread.and_then(|thread| thread.previews.get(pipeline)?.run.clone().ok()?)
    else {
        return Ok(BTreeMap::new());
    };
    let steps = control
        .stages
        .all(&run, &*control.spec(&run).await?)
        .await?
        .into_iter()
        .flat_map(|stage| stage.steps);
    Ok(steps
        .filter_map(|step| step.provisioner.clone().zip(step.planned()?.facts.effect))
        .collect())
}
