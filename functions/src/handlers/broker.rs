//! The only function that runners can call. It gives a job's keys and credentials to the one runner that claims it.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use plangate_aws::Unavailable;
use plangate_base::{Code, Digest, Failure, Secret, Span, StageKey, Time, signature};
use plangate_run::{
    machine::{
        event::{RunnerCall, StageEvent},
        stage::Stage,
        transition,
    },
    records::{
        job::Job,
        queue::{Queue, Resource},
        slots::SlotKind,
    },
    steps::Step,
};
use plangate_spec::{
    credentials::{Credentials, Sessions},
    job::Purpose,
    protocol::{Assignment, Call, Caller, Launch, Poll, Reply, Request},
    report::JobReport,
};
use serde_json::Value;

use crate::control::{Control, errors::refusal, random_hex};

/// A poll passes over the jobs that other runners are about to claim, up to this many.
const MOST_OFFERS: usize = 100;

pub async fn handle(control: &Control, event: Value) -> Result<Reply> {
    if event.get("pool").is_some() {
        return poll(control, serde_json::from_value(event)?).await;
    }
    if let Some(roles) = event.get("roles") {
        return control
            .untrusting(serde_json::from_value(roles.clone())?)
            .await
            .map(Reply::Untrusting);
    }
    let Call { caller, request } = serde_json::from_value(event)?;
    match request {
        Request::Claim { protocol, .. } if let Err(failure) = protocol.check() => {
            Ok(Reply::Incompatible(failure))
        }
        Request::Claim {
            deadline, identity, ..
        } => claim(control, &caller, deadline, identity).await,
        Request::Heartbeat { renew_credentials } => {
            heartbeat(control, &caller, renew_credentials).await
        }
        Request::Finish(report) => finish(control, &caller, *report).await,
    }
}

/// Trades a pool's token for a launch token for the first job in its line.
async fn poll(
    control: &Control,
    Poll {
        pool,
        token,
        protocol,
    }: Poll,
) -> Result<Reply> {
    if let Err(failure) = protocol.check() {
        return Ok(Reply::Incompatible(failure));
    }
    let name = control
        .configured()
        .await?
        .project
        .pools
        .get(&pool)
        .map(|pool| pool.token.clone());
    let expected = refusal(control.secret_if_any(&name).await)?.unwrap_or_default();
    if !expected.is_some_and(|expected| signature::same(token.expose(), expected.expose().trim())) {
        return Ok(Reply::Refused);
    }
    let launch_token = Secret::new(random_hex());
    let line = SlotKind::Pool(pool.clone());
    for entry in control.read_line(&line, Some(MOST_OFFERS)).await? {
        let call = RunnerCall::Poll {
            pool: pool.clone(),
            token: Digest::of(launch_token.expose()),
        };
        if let Some(step) = take(control, &entry.stage, call)
            .await?
            .as_ref()
            .and_then(Stage::current)
        {
            return Ok(Reply::Offer(Some(Launch {
                step: entry.stage.step(&step.id),
                launch_token,
            })));
        }
    }
    Ok(Reply::Offer(None))
}

async fn claim(
    control: &Control,
    caller: &Caller,
    deadline: Time,
    identity: Option<Credentials>,
) -> Result<Reply> {
    let build = match &identity {
        Some(identity) => control.build_of(&caller.launch, identity).await?,
        None => None,
    };
    let stage = take(
        control,
        &caller.launch.step.stage(),
        RunnerCall::Claim {
            caller: caller.clone(),
            deadline,
            is_the_build: build.is_some(),
        },
    )
    .await?;
    let step = stage.as_ref().and_then(Stage::current);
    let (Some(job), Some(attempt)) = (
        step.and_then(Step::job),
        step.and_then(Step::active).map(|active| &active.attempt),
    ) else {
        return Ok(Reply::Refused);
    };
    let deadline = attempt.deadline.context("a claimed job has no deadline")?;
    // The runner asks again after an error. A recovery is worth a longer wait than a job that has done nothing yet.
    let grace = if job.purpose == Purpose::Recover {
        Span::minutes(10)
    } else {
        control.settings.intervals.lease
    };
    let has_waited = control.now() + attempt.timeout >= deadline + grace;
    let build_ends = build.map(|build| build.ends);
    let failure = match refusal(assign(control, job, deadline, build_ends).await) {
        Ok(Ok(assignment)) => return Ok(Reply::Assignment(Box::new(assignment))),
        Ok(Err(failure)) => failure,
        Err(error) => match error.downcast_ref::<Unavailable>() {
            Some(cause) if has_waited => Failure::internal(format!(
                "the job could not be given its keys and credentials, because {cause}"
            )),
            _ => return Err(error),
        },
    };
    finish(
        control,
        caller,
        JobReport {
            failure: Some(failure),
            ..JobReport::default()
        },
    )
    .await
    .map(|_| Reply::Refused)
}

/// The stage as the call left it, unless the call was turned away.
async fn take(control: &Control, stage: &StageKey, call: RunnerCall) -> Result<Option<Stage>> {
    let (reply, stage) = control.tell(stage, StageEvent::Runner(call)).await?;
    Ok((reply == transition::Reply::Taken).then_some(stage))
}

async fn assign(
    control: &Control,
    job: &Job,
    deadline: Time,
    build_ends: Option<Time>,
) -> Result<Assignment> {
    let (grant, permissions) = (&job.grant, job.permissions());
    let (configured, spec) = tokio::try_join!(
        control.configured(),
        control.spec(&grant.key.scope.step.run)
    )?;
    let (project, team) = (&configured.project, spec.team_of(&grant.key.scope.step));
    // A grant may have been taken away since the run started, or since the revision was made.
    project.grants(
        team,
        "roles",
        |team| &team.roles,
        permissions.role.as_deref(),
    )?;
    project.grants(
        team,
        "secrets",
        |team| &team.secrets,
        permissions.secrets.iter().map(String::as_str),
    )?;
    if job.purpose == Purpose::CreateWorkspace {
        project.check_workspace_role(permissions.role.as_deref())?;
    }
    if let Some(pool) = job.placement.runner_kind.pool() {
        project.check_pool(team, pool, job.purpose == Purpose::Preview)?;
    }
    let of_input = grant.input.as_ref().map_or(&grant.key, |input| &input.key);
    let secrets = try_join_all(permissions.secrets.iter().map(|name| control.secret(name)));
    let ([of_job_spec, of_input, key], secrets, sessions, network, ()) = tokio::try_join!(
        control
            .keys
            .unwrap_all([&grant.job_spec.key, of_input, &grant.key]),
        secrets,
        control.sessions(job),
        control.network(job, &configured, team),
        check_lock(control, job),
    )?;
    Ok(Assignment {
        purpose: job.purpose,
        bucket: control.settings.bucket.clone(),
        job_spec: grant.job_spec.with(of_job_spec),
        input: grant.input.as_ref().map(|input| input.with(of_input)),
        key,
        network,
        round: job.round,
        secrets: permissions.secrets.iter().cloned().zip(secrets).collect(),
        sessions,
        intervals: control.settings.intervals,
        provider_downloads: control.settings.provider_downloads,
        deadline,
        build_ends,
    })
}

/// The stage's record says that it holds the lock. Before handing out the means to write, ask the lock itself.
async fn check_lock(control: &Control, job: &Job) -> Result<()> {
    let scope = &job.grant.key.scope;
    let Some(id) = scope.provisioner.clone().filter(|_| job.purpose.writes()) else {
        return Ok(());
    };
    if control
        .records
        .get_or(Queue::new(Resource::Provisioner(id)))
        .await?
        .holds(&scope.step.stage())
    {
        return Ok(());
    }
    Err(Failure::new(
        Code::PlanRefused,
        "the plan was not applied: the run does not hold the lock",
        "start a new run",
    )
    .into())
}

async fn heartbeat(control: &Control, caller: &Caller, renews_credentials: bool) -> Result<Reply> {
    let stage = take(
        control,
        &caller.launch.step.stage(),
        RunnerCall::Heartbeat {
            caller: caller.clone(),
            renews_credentials,
        },
    )
    .await?;
    let step = stage.as_ref().and_then(Stage::current);
    let Some((step, job)) = step.zip(step.and_then(Step::job)) else {
        return Ok(Reply::Refused);
    };
    let sessions = if renews_credentials {
        renewed(control, job).await
    } else {
        None
    };
    Ok(Reply::Beat {
        stop: step.stop().is_some(),
        sessions,
    })
}

/// A renewal that fails must not cost the lease, or hide a request to stop. The next heartbeat asks again.
async fn renewed(control: &Control, job: &Job) -> Option<Box<Sessions>> {
    control
        .sessions(job)
        .await
        .map(Box::new)
        .map_err(|error| tracing::warn!("renewing credentials: {error:#}"))
        .ok()
}

async fn finish(control: &Control, caller: &Caller, report: JobReport) -> Result<Reply> {
    let call = RunnerCall::Finish {
        caller: caller.clone(),
        report: Box::new(report),
    };
    Ok(take(control, &caller.launch.step.stage(), call)
        .await?
        .map_or(Reply::Refused, |_| Reply::Recorded))
}
