//! The run spec for each thing that a caller can ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{Code, Failure, PipelineName, ProvisionerId, RunId};
use plangate_fleet::{
    commands::{
        self, Gated,
        rollback_run::{changed_by, rollback_run},
        surgery, teardown,
    },
    provisioner::{Provisioner, dependents},
};
use plangate_pipeline::{branch::Branch, git_host::PullRequestKey, project::Right};
use plangate_run::{
    machine::downstream::{self, Trust},
    records::{
        drift::SCHEDULE,
        intent::{Cause, Intent, Reviews},
    },
};
use plangate_spec::{
    Action, GitReference, MOST_STAGES, Previewed, RunSpec, StateSource, adjust::Options, order,
};
use plangate_store::schema::Collection;
use serde_json::Value;

use super::{commands::Command, pull_requests::Shown};
use crate::{
    access::caller::Caller,
    registry::{claims, register::registration},
};

/// Refuses at the start what a hold or a freeze would refuse at the apply. It writes nothing, so it also tells whether a
/// run could be started. With the spec come the provisioners that it would change.
pub async fn admit(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<(RunSpec, Vec<Provisioner>)> {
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
    let changed = caller.control.provisioners(changed).await?;
    let is_repair = (intent.is_rollback_by_hand() || matches!(intent, Intent::RemedyDrift { .. }))
        && caller.identity.name != SCHEDULE;
    for record in &changed {
        if is_repair && caller.may(record.team(), Right::Own) {
            spec.under_holds
                .extend(record.hold.as_ref().map(|hold| hold.at));
        }
        record.check_open(caller.project(), &spec, caller.control.now())?;
    }
    Ok((spec, changed))
}

/// For a run that is about to start. It also refuses a destroy that would strand others.
pub async fn resolve(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
    let (mut spec, changed) = admit(caller, run, intent, variables).await?;

    // Reading the whole fleet is worth it only for a first apply and for a destroy.
    let has_newcomer = changed.iter().any(|record| record.home.is_none());
    if has_newcomer || spec.stages().any(|stage| !stage.destroyed().is_empty()) {
        let fleet: Vec<Provisioner> = caller
            .control
            .records
            .all(Collection::provisioners())
            .await?;
        dependents::check_destroys(&spec, &fleet)?;
        let left = fleet
            .into_iter()
            .filter(|record| record.was_left_by(&spec.pipeline));
        spec.left_behind = left.map(|record| record.id).collect();
    }

    // Last, so that a run that is refused takes no identifier.
    let mut taken = BTreeMap::new();
    if !intent.only_looks() && !spec.provisioners.is_empty() {
        let entry = registration(caller.control, &spec.pipeline).await?;
        taken = claims::take(caller, &entry, &spec.provisioners).await?;
    }
    for record in changed
        .iter()
        .map(|record| taken.get(&record.id).unwrap_or(record))
    {
        spec.owners
            .extend(record.owner_name().map(|owner| (record.id.clone(), owner)));
    }
    Ok(spec)
}

async fn of_intent(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    variables: &BTreeMap<String, Value>,
) -> Result<RunSpec> {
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
            let (spec, records) = command.pipeline(pipeline).await?;
            Ok(commands::adopt_all(spec, &records)?)
        }
        Intent::Run {
            pipeline, options, ..
        } if options.destroy => of_teardown(&command, pipeline, options).await,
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
        } => of_run(&command, pipeline, options, cause.as_deref()).await,
        Intent::Adopt {
            provisioner,
            pipeline,
        } => of_adoption(&command, provisioner, pipeline.as_ref()).await,
        Intent::Rollback {
            provisioner,
            to,
            pull_request,
        } => {
            let target = caller.gated(provisioner, Right::Start).await?;
            Ok(match pull_request {
                Some(closed) => commands::undo_pull_request(&target, closed)?,
                None => commands::rollback(&target, *to)?,
            })
        }
        Intent::RollbackRun { run } => of_undone_run(caller, run).await,
        Intent::Destroy { provisioner } => Ok(commands::destroy(
            &caller.gated(provisioner, Right::Own).await?,
        )?),
        Intent::DestroySeveral { provisioners } => Ok(commands::destroy_several(
            &command.all_gated(provisioners.iter()).await?,
        )?),
        Intent::PushFirstStates { uploads } => command.push_first_states(uploads).await,
        Intent::PushState {
            provisioner,
            upload,
            workspace,
        } => {
            let target = caller.gated(provisioner, Right::Own).await?;
            let file = command
                .pushed_state(&target.provisioner, upload, workspace.clone())
                .await?;
            Ok(commands::replace_state(&target, file)?)
        }
        Intent::RestoreState {
            provisioner,
            version,
        } => of_restored_state(caller, provisioner, version).await,
    }
}

/// An ordinary run of a pipeline, or its preview.
async fn of_run(
    command: &Command<'_>,
    pipeline: &PipelineName,
    options: &Options,
    cause: Option<&Cause>,
) -> Result<RunSpec> {
    let caller = command.caller;
    let (mut spec, records) = command.pipeline(pipeline).await?;
    if let Some(passed_by) = spec.narrow(options)?
        && !caller.identity.is_among(&spec.allow_skip)
    {
        let message = format!(
            "pipeline `{pipeline}` does not allow {} to leave stages out: {passed_by}",
            caller.identity.name
        );
        let hint = "name that too, or have the pipeline's owner list you under `allow_skip`";
        return Err(Failure::new(Code::Forbidden, message, hint).into());
    }
    if spec.stages().count() > MOST_STAGES {
        spec.keep_stages(|stage| stage.skipped.is_none(), "");
    }
    if let Some(cause) = cause {
        fit_to_cause(caller, &mut spec, cause).await?;
    }
    command.add_renames(&mut spec, records).await?;
    if options.preview {
        order::after_dependencies(&mut spec.waves);
    }
    if options.downstream {
        let mut sources = caller.configured.configuration.policies.values();
        let has_policies = sources.any(|text| text.contains("downstream"));
        let fleet = caller.control.fleet(&spec).await?;
        let trust = trust_in(command.intent, command.variables);
        downstream::add_stages(&mut spec, &fleet, trust, has_policies);
    }
    Ok(spec)
}

/// The rollback of all that a run has applied.
async fn of_undone_run(caller: &Caller, id: &RunId) -> Result<RunSpec> {
    let (control, run) = (caller.control, caller.run(id, Right::Start).await?);
    let spec = control.spec(id).await?;
    let changed = changed_by(&run, &control.stages.all(id, &spec).await?)?;
    let (ids, stages): (Vec<_>, Vec<_>) = changed.into_iter().unzip();
    let records = control.provisioners(ids).await?;
    for record in &records {
        caller.require(record.team(), Right::Start)?;
    }
    let gated = caller.each_with_gates(records).await?;
    Ok(rollback_run(
        &run,
        &spec,
        gated.into_iter().zip(stages).collect(),
    )?)
}

/// The destroy of all that a pipeline has.
async fn of_teardown(
    command: &Command<'_>,
    pipeline: &PipelineName,
    options: &Options,
) -> Result<RunSpec> {
    let caller = command.caller;
    let only_destroy = Options {
        destroy: true,
        ..Options::default()
    };
    if *options != only_destroy {
        return Err(Failure::new(
            Code::InvalidRequest,
            "--destroy goes with no other option",
            "`plangate destroy ID` destroys one provisioner",
        )
        .into());
    }
    let (spec, records) = command.pipeline(pipeline).await?;
    let mut provisioners = Vec::new();
    for record in records {
        caller.require(record.team(), Right::Own)?;
        // With no variables, this spec is its ordinary run, which need not be worked out again for each.
        let is_ordinary = command.variables.is_empty()
            && record.owner()?.pipeline == *pipeline
            && spec.stages().count() > MOST_STAGES;
        provisioners.push(match is_ordinary {
            true => Gated::new(record, Some(&spec), caller.project()),
            false => caller.with_gates(record).await?,
        });
    }
    Ok(teardown(spec, &provisioners)?)
}

/// The adoption of one provisioner, as `pipeline` defines it, or else as its owner does.
async fn of_adoption(
    command: &Command<'_>,
    provisioner: &ProvisionerId,
    pipeline: Option<&PipelineName>,
) -> Result<RunSpec> {
    let caller = command.caller;
    let pipeline = match pipeline {
        Some(named) => named.clone(),
        None => {
            let record = caller.provisioner(provisioner, Right::Start).await?;
            record.owner()?.pipeline.clone()
        }
    };
    let (spec, _) = command.pipeline(&pipeline).await?;
    Ok(commands::adopt(spec, provisioner)?)
}

async fn of_restored_state(
    caller: &Caller,
    provisioner: &ProvisionerId,
    version: &str,
) -> Result<RunSpec> {
    let target = caller.gated(provisioner, Right::Own).await?;
    let (object, version) = target.provisioner.state_version(version)?;
    let source = StateSource {
        object,
        version,
        workspace: target.provisioner.workspace()?,
    };
    Ok(commands::replace_state(&target, source)?)
}

/// A source is protected if the preview plans nothing but what is registered.
fn trust_in(intent: &Intent, variables: &BTreeMap<String, Value>) -> Trust {
    match intent {
        _ if matches!(intent.cause(), Some(Cause::PullRequest { fork: true, .. })) => {
            Trust::OwnPipeline
        }
        Intent::Run {
            cause: None,
            definition: None,
            working_tree: None,
            options,
            ..
        } if options.r#ref.is_none() && variables.is_empty() => Trust::AnyTeam,
        _ => Trust::OwnTeam,
    }
}

/// Gives the spec of a pull request's run its commit, its reviews, and what its preview showed.
async fn fit_to_cause(caller: &Caller, spec: &mut RunSpec, cause: &Cause) -> Result<()> {
    match cause {
        Cause::PullRequest {
            pull_request,
            base,
            commit,
            provisioners,
            merged_with,
            ..
        } => {
            let reference = match merged_with.clone() {
                Some(base) => GitReference::Merge {
                    base,
                    head: commit.clone(),
                },
                None => GitReference::Commit(commit.clone()),
            };
            branch(caller, pull_request, base).preview(spec, &reference, provisioners);
        }
        Cause::BeforeMerge {
            pull_request,
            base,
            commit,
            reviews,
        } => {
            branch(caller, pull_request, base).replace(spec, &GitReference::Commit(commit.clone()));
            spec.pull_request = Some(pull_request.name());
            let shown = caller
                .control
                .shown(pull_request, commit, &spec.pipeline)
                .await?;
            spec.previewed = Some(previewed(
                caller,
                pull_request.number,
                commit,
                shown,
                reviews,
            ));
        }
        Cause::Push {
            repository,
            commit,
            merged,
            branch,
            pinned,
            ..
        } => {
            if let Some(name) = branch.as_ref().filter(|_| *pinned) {
                let branch = Branch {
                    project: caller.project(),
                    repository,
                    name,
                };
                branch.replace(spec, &GitReference::Commit(commit.clone()));
            }
            let Some(merged) = merged else {
                return Ok(());
            };
            let key = PullRequestKey {
                repository: repository.clone(),
                number: merged.number,
            };
            let shown = caller
                .control
                .shown(&key, &merged.head, &spec.pipeline)
                .await?;
            spec.previewed = Some(previewed(
                caller,
                merged.number,
                merged.commit.as_ref().unwrap_or(commit),
                shown,
                &merged.reviews(),
            ));
        }
        Cause::Outputs { .. } => {}
    }
    Ok(())
}

fn branch<'a>(caller: &'a Caller, pull_request: &'a PullRequestKey, name: &'a str) -> Branch<'a> {
    Branch {
        project: caller.project(),
        repository: &pull_request.repository,
        name,
    }
}

fn previewed(
    caller: &Caller,
    number: u64,
    commit: &str,
    shown: Shown,
    reviews: &Reviews,
) -> Previewed {
    let (project, names) = (caller.project(), reviews.reviewers.iter());
    Previewed {
        number,
        commit: commit.to_owned(),
        changes: shown.changes,
        reviewers: names
            .clone()
            .map(|name| (name.clone(), project.groups_of(name)))
            .collect(),
        people: names
            .map(|name| (name.clone(), project.person(name)))
            .collect(),
    }
}
