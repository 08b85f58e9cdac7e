//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Digest, Failure, PipelineName, ProvisionerId, RunId};
use plangate_pipeline::{branch::Branch, git_host::PullRequestKey, project::Right};
use plangate_run::{
    commands::{self, Gated, teardown},
    intent::{Cause, Intent},
    surgery,
    thread::Thread,
};
use plangate_runner::now;
use plangate_spec::{
    Action, MOST_STAGES, Previewed, RunSpec, StateSource, adjust::Options, layout,
};
use plangate_store::schema::Key;
use serde_json::Value;

use super::{caller::Caller, commands::Command, pipelines::of_pipeline, register::require_upload};

/// Refuses at the start what a hold or a freeze would refuse at the apply.
pub async fn resolve(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let mut spec = of_intent(caller, run, intent, variables).await?;
    spec.overrides = caller.project().overrides(&caller.identity);
    let steps = spec
        .stages()
        .filter(|stage| stage.skipped.is_none())
        .flat_map(|stage| &stage.steps);
    let changes =
        steps.filter(|step| !step.on_failure && !matches!(step.action, Action::Adopt { .. }));
    let changed = changes
        .filter_map(|step| Some(step.action.applies()?.0.clone()))
        .collect();
    for record in caller.control.provisioners(changed).await? {
        record.check_open(caller.project(), &spec, now())?;
    }
    Ok(spec)
}

async fn of_intent(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let control = caller.control;
    let command = Command {
        caller,
        run,
        intent,
        variables,
    };
    match intent {
        Intent::Surgery {
            provisioner,
            surgery,
        } => command.surgery(provisioner, surgery).await,
        Intent::Rename { provisioner, to } => command.rename(provisioner, to).await,
        Intent::Forget { provisioner } => Ok(surgery::of_identifier(
            &caller.gated(provisioner, Right::Own).await?,
            None,
        )?),
        Intent::AdoptAll { pipeline } => {
            let (spec, records) = of_pipeline(caller, run, intent, pipeline, variables).await?;
            Ok(commands::adopt_all(spec, &records)?)
        }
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
            let (spec, records) = of_pipeline(caller, run, intent, pipeline, variables).await?;
            let mut provisioners = Vec::new();
            for record in records {
                caller.require(record.team(), Right::Own)?;
                // With no variables, this spec is its ordinary run, which need not be worked out again for each.
                let is_ordinary = variables.is_empty()
                    && record.owner()?.pipeline == *pipeline
                    && spec.stages().count() > MOST_STAGES;
                provisioners.push(match is_ordinary {
                    true => Gated::new(record, Some(&spec), caller.project()),
                    false => caller.with_gates(record).await?,
                });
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
            let mut spec = of_pipeline(caller, run, intent, pipeline, variables)
                .await?
                .0;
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
            if spec.stages().count() > MOST_STAGES {
                spec.keep_stages(|stage| stage.skipped.is_none(), "");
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
                    ..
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
                of_pipeline(caller, run, intent, &pipeline, variables)
                    .await?
                    .0,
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
