//! The commands that start or follow a run.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use plangate_api::{
    AdoptRequest, DestroyRequest, Question, RollbackRequest, RunView, StartRun, VariablesRequest,
};
use plangate_base::{PipelineName, ProvisionerId, RunId};
use plangate_pipeline::definition::Definition;
use plangate_run::records::{drift::DriftStatus, status::Status};
use plangate_spec::adjust::Options;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Session, input_sets, pipelines};
use crate::{
    arguments::{Adopt, Run, Start},
    follow::{AtApproval, Detail, Follower},
    local::NOTHING_IS_REAL,
    render,
    terminal::{self, Exit, progress},
};

pub async fn run(session: &Session, options: Run) -> Result<Exit> {
    let file = Path::new(&options.pipeline);
    let name = options.pipeline.parse::<PipelineName>().ok();
    let name = name.filter(|_| !file.is_file());
    let mut variables = Vec::new();
    if !options.input_sets.is_empty() {
        let text = match &name {
            Some(name) => {
                session
                    .client
                    .get::<Definition>(&format!("/pipelines/{name}"), &[])
                    .await?
                    .text
            }
            None => pipelines::read_pipeline(file)?,
        };
        variables = input_sets::variables(&options.input_sets, &text)?;
    }
    variables.extend(options.variables);
    let (pipeline, definition) = match name {
        Some(name) => (name, None),
        _ if options.preview => {
            pipelines::upload(&session.client, file, pipelines::read_pipeline(file)?, true)
                .await
                .map(|(name, definition)| (name, Some(definition)))?
        }
        _ => (pipelines::send(&session.client, file).await?.name, None),
    };
    let Run {
        stages,
        only,
        targets,
        replace,
        supersede,
        preview,
        downstream,
        destroy,
        r#ref,
        ..
    } = options;
    let request = StartRun {
        pipeline,
        variables: values(variables),
        options: Options {
            stages,
            only,
            targets,
            replace,
            supersede,
            preview,
            downstream,
            destroy,
            r#ref,
        },
        definition,
        working_tree: None,
    };
    start(session, "/runs", &request, &options.start).await
}

pub async fn destroy(
    session: &Session,
    provisioners: Vec<ProvisionerId>,
    options: &Start,
) -> Result<Exit> {
    match &provisioners[..] {
        [id] => {
            start(
                session,
                &format!("/provisioners/{id}/destroy"),
                &json!({}),
                options,
            )
            .await
        }
        _ => {
            start(
                session,
                "/destroy",
                &DestroyRequest { provisioners },
                options,
            )
            .await
        }
    }
}

pub async fn adopt(session: &Session, options: Adopt) -> Result<Exit> {
    let id = match (&options.id, &options.all) {
        (Some(id), _) => id,
        (None, pipeline) => {
            let request = VariablesRequest {
                variables: values(options.variables),
            };
            let pipeline = pipeline
                .as_ref()
                .context("neither an identifier nor --all")?;
            return start(
                session,
                &format!("/pipelines/{pipeline}/adopt"),
                &request,
                &options.start,
            )
            .await;
        }
    };
    let request = AdoptRequest {
        pipeline: options.pipeline,
        variables: values(options.variables),
    };
    start(
        session,
        &format!("/provisioners/{id}/adopt"),
        &request,
        &options.start,
    )
    .await
}

pub async fn rollback(
    session: &Session,
    id: Option<ProvisionerId>,
    run: Option<RunId>,
    to: Option<u32>,
    options: &Start,
) -> Result<Exit> {
    if let Some(run) = run {
        return start(
            session,
            &format!("/runs/{run}/rollback"),
            &json!({}),
            options,
        )
        .await;
    }
    let id = id.context("neither an identifier nor --run")?;
    start(
        session,
        &format!("/provisioners/{id}/rollback"),
        &RollbackRequest { to },
        options,
    )
    .await
}

pub fn values(variables: Vec<(String, String)>) -> BTreeMap<String, Value> {
    variables
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .collect()
}

pub async fn start(
    session: &Session,
    path: &str,
    request: &impl Serialize,
    options: &Start,
) -> Result<Exit> {
    let run = session.client.start(path, request, options).await?;
    go_along(session, run, options).await
}

/// Follows a run that has just been started, as far as `options` say.
pub async fn go_along(session: &Session, run: RunView, options: &Start) -> Result<Exit> {
    if options.detach {
        return session.terminal.print(&run, |run| run.line.id.to_string());
    }
    progress(format!(
        "Started run {} of {}",
        run.line.id, run.line.pipeline
    ));
    if session.client.is_of_local_stack() {
        progress(NOTHING_IS_REAL);
    }
    let at_approval = if terminal::is_interactive() {
        AtApproval::Ask
    } else {
        AtApproval::Return
    };
    let detail = if options.verbose {
        Detail::All
    } else {
        Detail::Plans
    };
    follow(
        session,
        Follower::new(&session.client, at_approval, detail),
        run,
    )
    .await
}

pub async fn wait(session: &Session, run: &RunId, until_done: bool, verbose: bool) -> Result<Exit> {
    let follower = Follower::new(
        &session.client,
        if until_done {
            AtApproval::Wait
        } else {
            AtApproval::Return
        },
        if verbose {
            Detail::All
        } else {
            Detail::Progress
        },
    );
    let run = session.client.run(run).await?;
    if run.line.reason.is_some() {
        progress(format!(
            "Run {} of {} is{}",
            run.line.id,
            run.line.pipeline,
            render::reason(&run.line)
        ));
    }
    follow(session, follower, run).await
}

/// Ctrl-C leaves the run as it is.
pub async fn follow(session: &Session, follower: Follower<'_>, run: RunView) -> Result<Exit> {
    let id = run.line.id.short().to_owned();
    tokio::select! {
    run = follower.follow(run) => conclude(session, &run?),
    Ok(()) = tokio::signal::ctrl_c() => {
    progress(format!("\nThe run goes on. `plangate wait {id}` follows it again, and `plangate cancel {id}` stops it."));
    Ok(Exit::Detached)
    }
    }
}

/// Says how the run stands, and what to do about it.
fn conclude(session: &Session, run: &RunView) -> Result<Exit> {
    let (id, exit) = (&run.line.id, Exit::from(&run.line));
    render::unrecorded(run).into_iter().for_each(progress);
    render::downstream(run).into_iter().for_each(progress);
    run.note_of_scripts().into_iter().for_each(progress);
    // The follower has shown each step's error as it came.
    run.errors()
        .iter()
        .filter(|error| error.step.is_none())
        .for_each(|error| terminal::explain(&error.failure));
    for question in run.questions() {
        // Other approvals may be waiting by the time that either command is typed.
        let (approve, reject) = match question {
            Question::Approval(approval) => {
                let step = format!("--step {}", approval.name());
                let digest = approval.digest.map(|digest| format!("--digest {digest}"));
                (digest.unwrap_or(step.clone()), step)
            }
            Question::Group { group, .. } => {
                let which = format!("--group {}", group.digest);
                (which.clone(), which)
            }
        };
        progress(format!(
            "{}\n  plangate approve {id} {approve}\n  plangate reject {id} {reject}",
            render::question(run, question)
        ));
    }
    if run.line.drift == Some(DriftStatus::Inconclusive) {
        progress(
            "A run changed the provisioner meanwhile, or the check was cancelled: check again",
        );
    }
    let mut outcome = run
        .line
        .drift
        .map_or(run.line.status.to_string(), |drift| drift.to_string());
    if run.is_of_many() && run.line.status.has_ended() && run.line.status != Status::Succeeded {
        outcome += &format!(" ({})", render::tally(run));
    }
    session
        .terminal
        .print(run, |_| format!("Run {id}: {outcome}"))?;
    Ok(exit)
}
