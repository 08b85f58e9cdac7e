//! The spec of a run of a pipeline, before its starter's options narrow it.

use std::collections::BTreeMap;

use anyhow::Result;
use plangate_base::{PipelineName, RunId, urls::is_same_repository};
use plangate_fleet::{provisioner::Provisioner, registry::registration::Registration};
use plangate_pipeline::{definition::Definition, file, project::Right};
use plangate_run::records::intent::{Cause, Intent, WorkingTree};
use plangate_spec::{Inputs, MOST_STAGES, RunSpec, Shape, Source, layout};
use serde_json::Value;

use super::{claims, register};
use crate::access::caller::{Caller, run_start};

/// The entry and the definition that `intent` means, if the caller may start it.
async fn chosen(
    caller: &Caller,
    intent: &Intent,
    name: &PipelineName,
) -> Result<(Registration, Definition)> {
    let control = caller.control;
    let (given, is_of_registered_file) = match intent {
        Intent::Run {
            definition,
            working_tree,
            ..
        } => (
            *definition,
            working_tree
                .as_ref()
                .is_some_and(|tree| tree.registered_file),
        ),
        _ => (None, false),
    };
    let read = async |digest| {
        control
            .objects
            .get_document::<Definition>(&layout::definition(name, &digest))
            .await
    };
    if let Some(digest) = given.filter(|_| !is_of_registered_file) {
        let definition = read(digest).await?;
        return Ok((
            register::as_registered(caller, name, &definition).await?.0,
            definition,
        ));
    }
    let entry = register::registration(control, name).await?.into_inner();
    caller.require(entry.team.as_deref(), Right::Start)?;
    let definition = read(given.unwrap_or(entry.definition)).await?;
    Ok((entry, definition))
}

/// Leaves out at once what will not run, so that a run costs no more for being one of a large pipeline.
fn cut_down(spec: &mut RunSpec, intent: &Intent) {
    match intent {
        Intent::Run {
            cause: Some(cause), ..
        } if let Cause::PullRequest { provisioners, .. } = &**cause
            && spec.shape != Shape::Written =>
        {
            spec.keep_stages(
                |stage| stage.provisioners().any(|id| provisioners.contains(id)),
                "",
            );
        }
        // Where one stage may guard the next, a retry has to take them all: the source may have moved on.
        Intent::Run {
            only: Some(only),
            cause,
            ..
        } if cause.is_some() || spec.shape == Shape::ByDependency => {
            spec.keep_stages(
                |stage| only.contains(&stage.id),
                "nothing that it reads has changed",
            );
        }
        Intent::Adopt { provisioner, .. } if spec.stages().count() > MOST_STAGES => {
            spec.keep_stages(|stage| stage.provisioners().any(|id| id == provisioner), "");
        }
        _ => {}
    }
}

/// Has the sources that are a checkout's repository give that checkout.
fn use_checkout(
    caller: &Caller,
    spec: &mut RunSpec,
    WorkingTree {
        checkout, remotes, ..
    }: &WorkingTree,
) {
    for source in spec.inputs_mut().flat_map(Inputs::sources_mut) {
        let url = source
            .address()
            .and_then(|(url, connector)| caller.project().whole_url(url, connector).ok());
        let is_named = source
            .address()
            .is_some_and(|(written, _)| remotes.iter().any(|remote| remote == written));
        let is_here = is_named
            || url.is_some_and(|url| {
                remotes
                    .iter()
                    .any(|remote| is_same_repository(remote, &url))
            });
        if let Some(digest) = checkout.filter(|_| is_here && matches!(source, Source::Git { .. })) {
            *source = Source::Upload(digest);
        }
    }
}

/// With its gates, and with the records of its provisioners as they will be once the run has taken them.
pub async fn of_pipeline(
    caller: &Caller,
    run: &RunId,
    intent: &Intent,
    name: &PipelineName,
    variables: &BTreeMap<String, Value>,
) -> Result<(RunSpec, Vec<Provisioner>)> {
    let (entry, definition) = chosen(caller, intent, name).await?;
    let mut spec = file::resolve(
        definition,
        &run_start(caller, run, variables, intent.cause().is_some()),
    )?;
    spec.team = entry.team.clone();
    cut_down(&mut spec, intent);
    if let Intent::Run {
        working_tree: Some(tree),
        ..
    } = intent
    {
        use_checkout(caller, &mut spec, tree);
    }
    // A pipeline from git goes with the files of the commit that it was read at.
    let has_own_commit = intent.options().r#ref.is_some()
        || matches!(
            intent.cause(),
            Some(Cause::PullRequest { .. } | Cause::BeforeMerge { .. })
        );
    if let Some((origin, commit)) = entry
        .origin
        .as_ref()
        .zip(entry.commit.as_ref())
        .filter(|_| !has_own_commit)
    {
        let own = origin.source();
        spec.inputs_mut()
            .flat_map(Inputs::sources_mut)
            .filter(|source| **source == own)
            .for_each(|source| source.pin(commit));
    }
    let provisioners = claims::check(caller, &entry, &spec.provisioners).await?;
    caller.add_gates(&mut spec, &provisioners);
    caller.project().check_spec(&spec)?;
    Ok((spec, provisioners))
}

/// What a trigger would run, to see whether it should.
pub fn with_defaults(caller: &Caller, definition: Definition) -> Result<RunSpec> {
    Ok(file::resolve(
        definition,
        &run_start(caller, &"trigger".parse()?, &BTreeMap::new(), true),
    )?)
}
