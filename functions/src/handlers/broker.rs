//! The only function that runners can call. It gives a job's keys and credentials to the one runner that claims it.

use anyhow::Result;
use futures::future::try_join_all;
use plangate_base::{Code, Failure, Secret, Span, Time, signature};
use plangate_run::{
    job::{Job, NotYours},
    queue::{Queue, Resource},
};
use plangate_runner::now;
use plangate_spec::{
    credentials::{Credentials, Sessions},
    placement::RunnerKind,
    protocol::{Assignment, Call, Caller, Launch, Poll, Reply, Request},
    report::Report,
};
use serde_json::Value;

use crate::services::{
    control::{Control, random_hex},
    credentials::SESSION_SECONDS,
    errors::refusal,
};

/// Allows for the clocks of two machines.
const SKEW: Span = Span::seconds(2);

pub async fn handle(control: &Control, event: Value) -> Result<Reply> {
    if event.get("pool").is_some() {
        return poll(control, serde_json::from_value(event)?).await;
    }
    if let Some(roles) = event.get("roles") {
        return control.untrusting(serde_json::from_value(roles.clone())?).await.map(Reply::Untrusting);
    }
    let Call { caller, request } = serde_json::from_value(event)?;
    match request {
        Request::Claim { protocol, .. } if let Err(failure) = protocol.check() => {
            Ok(Reply::Incompatible(failure))
        }
        Request::Claim { deadline, identity, .. } => claim(control, &caller, deadline, identity).await,
        Request::Heartbeat { renew_credentials } => heartbeat(control, &caller, renew_credentials).await,
        Request::Finish(report) => finish(control, &caller, *report).await,
    }
}

/// Trades a pool's token for a ticket to its oldest job.
async fn poll(control: &Control, Poll { pool, token, protocol }: Poll) -> Result<Reply> {
    if let Err(failure) = protocol.check() {
        return Ok(Reply::Incompatible(failure));
    }
    let name = control.configured().await?.project.pools.get(&pool).map(|pool| pool.token.clone());
    let expected = refusal(control.secret_if_any(&name).await)?.unwrap_or_default();
    if !expected.is_some_and(|expected| signature::same(token.expose(), expected.expose().trim())) {
        return Ok(Reply::Refused);
    }
    let (launch_token, lease) = (Secret::new(random_hex()), control.settings.intervals.lease);
    for entry in control.records.get_or(Queue::new(Resource::Pool(pool.clone()))).await?.into_inner().entries
    {
        let (offered, _) = control
            .update(&entry.stage, |stage, context| {
                stage.offer(&pool, &launch_token, context.now, context.now + lease)
            })
            .await?;
        if let Some(step) = offered {
            return Ok(Reply::Offer(Some(Launch { step, launch_token })));
        }
    }
    Ok(Reply::Offer(None))
}

/// When credentials that this call gives out will have expired. A call lasts under a minute.
fn expiry(now: Time) -> Time {
    now + Span::seconds(SESSION_SECONDS.into()) + Span::minutes(1)
}

async fn claim(
    control: &Control,
    caller: &Caller,
    deadline: Time,
    identity: Option<Credentials>,
) -> Result<Reply> {
    let is_its_build = match &identity {
        Some(identity) => control.is_build_of(&caller.launch, identity).await?,
        None => false,
    };
    let settings = &control.settings;
    let fence = deadline.min(now() + settings.runner_timeout) + SKEW;
    let key = caller.launch.step.stage();
    let (claimed, stage) = control
        .update(&key, |stage, context| {
            if stage.job().is_some_and(|job| job.placement.runner_kind == RunnerKind::CodeBuild)
                && !is_its_build
            {
                return Err(NotYours);
            }
            stage
                .claim(caller, context.spec, context.now + settings.intervals.lease, fence)
                .map(|()| stage.extend_fence(caller, expiry(context.now)))
        })
        .await?;
    let (Ok(()), Some(job), Some(deadline)) =
        (claimed, stage.job(), stage.current().and_then(|step| step.deadline))
    else {
        return Ok(Reply::Refused);
    };
    match refusal(assign(control, job, deadline).await)? {
        Ok(assignment) => Ok(Reply::Assignment(Box::new(assignment))),
        Err(failure) => finish(control, caller, Report { failure: Some(failure), ..Report::default() })
            .await
            .map(|_| Reply::Refused),
    }
}

async fn assign(control: &Control, job: &Job, deadline: Time) -> Result<Assignment> {
    let (grant, permissions) = (&job.grant, job.permissions());
    let (configured, spec) = tokio::try_join!(control.configured(), control.spec(&grant.key.scope.step.run))?;
    let (project, team) = (&configured.project, spec.team.as_deref());
    // A grant may have been taken away since the run started, or since the revision was made.
    project.grants(team, "roles", |team| &team.roles, permissions.role.as_deref())?;
    project.grants(team, "secrets", |team| &team.secrets, permissions.secrets.iter().map(String::as_str))?;
    let input = async {
        match &grant.input {
            Some(input) => control.keys.unlock(input).await.map(Some),
            None => Ok(None),
        }
    };
    let secrets = try_join_all(permissions.secrets.iter().map(|name| control.secret(name)));
    let (job_spec, input, key, secrets, sessions, network, ()) = tokio::try_join!(
        control.keys.unlock(&grant.job_spec),
        input,
        control.keys.unwrap(&grant.key),
        secrets,
        control.sessions(job),
        control.network(job, &configured, team),
        check_lock(control, job),
    )?;
    Ok(Assignment {
        purpose: job.purpose,
        bucket: control.settings.bucket.clone(),
        job_spec,
        input,
        key,
        network,
        round: job.round,
        secrets: permissions.secrets.iter().cloned().zip(secrets).collect(),
        sessions,
        intervals: control.settings.intervals,
        provider_downloads: control.settings.provider_downloads,
        deadline,
    })
}

/// The stage's record says that it holds the lock. Before handing out the means to write, ask the lock itself.
async fn check_lock(control: &Control, job: &Job) -> Result<()> {
    let scope = &job.grant.key.scope;
    let Some(id) = scope.provisioner.clone().filter(|_| job.purpose.writes()) else { return Ok(()) };
    if control.records.get_or(Queue::new(Resource::Provisioner(id))).await?.holds(&scope.step.stage()) {
        return Ok(());
    }
    Err(Failure::new(
        Code::PlanRefused,
        "the plan was not applied: the run does not hold the lock",
        "start a new run",
    )
    .into())
}

async fn heartbeat(control: &Control, caller: &Caller, renew: bool) -> Result<Reply> {
    let lease = control.settings.intervals.lease;
    let (beat, stage) = control
        .update(&caller.launch.step.stage(), |stage, context| {
            stage.heartbeat(caller, context.now + lease).inspect(|_| {
                if renew {
                    stage.extend_fence(caller, expiry(context.now))
                }
            })
        })
        .await?;
    let (Ok(stop), Some(job)) = (beat, stage.job()) else { return Ok(Reply::Refused) };
    Ok(Reply::Beat { stop, sessions: if renew { renewed(control, job).await } else { None } })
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

async fn finish(control: &Control, caller: &Caller, report: Report) -> Result<Reply> {
    let (recorded, _) =
        control.update(&caller.launch.step.stage(), |stage, _| stage.finish(caller, report.clone())).await?;
    Ok(if recorded.is_ok() { Reply::Recorded } else { Reply::Refused })
}
