//! The only function that runners can call. It gives a job's keys and credentials to the one runner that claims it.

use anyhow::{Context, Result};
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use futures::future::try_join_all;
use plangate_model::{
    Code, Failure, Secret, Span, Time,
    broker::{Assignment, Call, Caller, Credentials, Reply, Request, session_policy},
    job::{Job, Report},
    layout,
    queue::{Queue, Resource},
};

use crate::{control::Control, launch::refusal, now, settings::variable};

/// Allows for the clocks of two machines.
const SKEW: Span = Span::seconds(2);
/// The longest that a role may last when another role assumed it.
const SESSION_SECONDS: i32 = 3600;

pub async fn handle(control: &Control, Call { caller, request }: Call) -> Result<Reply> {
    match request {
        Request::Claim { deadline } => claim(control, &caller, deadline).await,
        Request::Heartbeat { renew_credentials } => heartbeat(control, &caller, renew_credentials).await,
        Request::Finish(report) => finish(control, &caller, report).await,
    }
}

async fn claim(control: &Control, caller: &Caller, deadline: Time) -> Result<Reply> {
    let settings = &control.settings;
    let fence = deadline.min(now() + settings.runner_timeout) + SKEW;
    let key = caller.launch.step.stage();
    let (claimed, stage) = control
        .update(&key, |stage, context| {
            stage.claim(caller, context.spec, context.now + settings.intervals.lease, fence)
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
    let grant = &job.grant;
    let input = async {
        match &grant.input {
            Some(input) => control.keys.unlock(input).await.map(Some),
            None => Ok(None),
        }
    };
    let secrets = try_join_all(grant.secrets.iter().map(|name| secret(control, name)));
    let (order, input, key, secrets, credentials, ()) = tokio::try_join!(
        control.keys.unlock(&grant.order),
        input,
        control.keys.unwrap(&grant.key),
        secrets,
        credentials(control, job),
        check_lock(control, job),
    )?;
    Ok(Assignment {
        purpose: job.purpose,
        bucket: control.settings.bucket.clone(),
        order,
        input,
        key,
        secrets: secrets.into_iter().collect(),
        credentials,
        intervals: control.settings.intervals,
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

async fn secret(control: &Control, name: &str) -> Result<(String, Secret)> {
    let id = layout::secret(&control.settings.stack, name);
    let unavailable = |reason: &str| {
        Failure::new(
            Code::SecretUnavailable,
            format!("secret `{name}` {reason}"),
            format!("store it in Secrets Manager, as text, under `{id}`"),
        )
    };
    match control.secrets.get_secret_value().secret_id(&id).send().await {
        Ok(found) => {
            Ok((name.to_owned(), Secret::new(found.secret_string.ok_or_else(|| unavailable("is not text"))?)))
        }
        Err(error) => match error.code() {
            Some("ResourceNotFoundException" | "InvalidRequestException") => {
                Err(unavailable("does not exist").into())
            }
            Some("AccessDeniedException" | "DecryptionFailure") => {
                Err(unavailable("cannot be read by the broker").into())
            }
            _ => Err(error).context("reading a secret"),
        },
    }
}

async fn credentials(control: &Control, job: &Job) -> Result<Credentials> {
    let policy = session_policy(job, &control.settings.bucket_arn(), &control.settings.key);
    let request = control
        .sts
        .assume_role()
        .role_arn(variable::<String>("PLANGATE_JOB_ROLE")?)
        .policy(policy.to_string());
    let request = request
        .role_session_name(format!("plangate-{}", job.grant.key.scope.step.run))
        .duration_seconds(SESSION_SECONDS);
    let session = request
        .send()
        .await
        .context("assuming the job role")?
        .credentials
        .context("STS gave no credentials")?;
    Ok(Credentials {
        expires: Time(jiff::Timestamp::from_second(session.expiration.secs())?),
        access_key_id: session.access_key_id,
        secret_access_key: Secret::new(session.secret_access_key),
        session_token: Secret::new(session.session_token),
    })
}

async fn heartbeat(control: &Control, caller: &Caller, renew: bool) -> Result<Reply> {
    let lease = control.settings.intervals.lease;
    let (beat, stage) = control
        .update(&caller.launch.step.stage(), |stage, context| stage.heartbeat(caller, context.now + lease))
        .await?;
    let (Ok(stop), Some(job)) = (beat, stage.job()) else { return Ok(Reply::Refused) };
    Ok(Reply::Beat { stop, credentials: if renew { Some(credentials(control, job).await?) } else { None } })
}

async fn finish(control: &Control, caller: &Caller, report: Report) -> Result<Reply> {
    let (recorded, _) =
        control.update(&caller.launch.step.stage(), |stage, _| stage.finish(caller, report.clone())).await?;
    Ok(if recorded.is_ok() { Reply::Recorded } else { Reply::Refused })
}
